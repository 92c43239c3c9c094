//! Picking values out of the lines of a listing.

use ringmedic_model::Name;
use ringmedic_model::text::printable;

/// No host has more devices of one kind than this.
pub(super) const MOST_DEVICES: usize = 1024;
const LONGEST_NAME: usize = 80;

pub(super) fn name(text: &str) -> Name {
    printable(text.trim(), LONGEST_NAME).into()
}

/// A rate or a speed: a positive number that arithmetic is safe with.
pub(super) fn quantity(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number| (1e-3..1e9).contains(number))
}

pub(super) fn after<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    text.split_once(marker).map(|(_, rest)| rest)
}

/// What follows `marker`, up to a space or a comma.
pub(super) fn word_after<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    after(text, marker)?.split([' ', '\t', ',']).next()
}

/// The name of an NVLink domain. A host whose NVLinks stay inside it has a cluster id of zeros.
pub(super) fn nvlink_domain(cluster: &str, clique: u64) -> Option<Name> {
    let is_set = cluster.contains(|digit: char| digit.is_ascii_hexdigit() && digit != '0');
    is_set.then(|| name(&format!("{cluster}.{clique}")))
}
