//! What the whole job will run: the options, narrowed to what every process can do.

use crate::backend::Offer;
use crate::collective::Admission;
use crate::group::Group;
use crate::sweep::AUDIT_BYTES;
use crate::{DataType, Error, Op, Options, Roots, Sizes};

/// The rows that share a type, an operator and a root.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Series {
    pub datatype: DataType,
    pub op: Option<Op>,
    pub root: Option<usize>,
}

/// Every process makes the same plan from the same offers.
#[derive(Debug)]
pub(crate) struct Plan {
    pub sizes: Sizes,
    pub series: Vec<Series>,
    /// The bytes to allocate for each of a rank's two buffers.
    pub buffer_len: usize,
    pub notes: Vec<String>,
}

impl Plan {
    pub(crate) fn new(options: &Options, group: &Group, offers: &[Offer]) -> Result<Self, Error> {
        let mut notes = Vec::new();
        let mut sizes = options.sizes;
        let widest_shift = options.unalign * size_of::<u64>();
        let room = offers.iter().map(|offer| offer.max_bytes).min().unwrap_or(0);
        let too_far =
            || Error::Usage(format!("-u {}: there is not that much memory", options.unalign));
        let fits = room.checked_sub(widest_shift).ok_or_else(too_far)?;
        if sizes.max > fits {
            sizes = Sizes { min: sizes.min.min(fits), max: fits, ..sizes };
            notes.push(format!("Reducing maxBytes to {fits} due to memory limitation"));
        }
        if let Some(other) = offers.iter().find(|o| o.nccl_version != offers[0].nccl_version) {
            let (host, version) = (&other.devices[0].host, other.nccl_version.unwrap_or(0));
            notes.push(format!("NCCL differs between processes: {host} has {version}"));
        }
        let ranks = offers.len() * options.ranks_per_process();
        if let Some(plant) = options.plant.filter(|plant| plant.rank >= ranks) {
            let rank = plant.rank;
            return Err(Error::Usage(format!("--plant-wrong {rank}: there are {ranks} ranks")));
        }

        let mut series = series(options, group, offers)?;
        let fitted = Options { sizes, ..options.clone() };
        for &ranks in &group.all_sizes {
            if let Admission::Skip { why } =
                options.collective.definition().admit(&fitted, ranks)?
            {
                notes.push(why);
                series.clear();
            }
        }
        Ok(Self { sizes, series, buffer_len: sizes.max.max(AUDIT_BYTES) + widest_shift, notes })
    }
}

fn series(options: &Options, group: &Group, offers: &[Offer]) -> Result<Vec<Series>, Error> {
    let definition = options.collective.definition();
    let datatypes = choose("-d", options.datatype, offers, |offer| &offer.datatypes)?;
    let ops = if definition.takes_op() {
        choose("-o", options.op, offers, |offer| &offer.ops)?.into_iter().map(Some).collect()
    } else {
        vec![None]
    };
    // Groups run in step, so all use the roots that the smallest has.
    let ranks = group.all_sizes.first().copied().unwrap_or(1);
    let roots = match options.roots {
        _ if !definition.takes_root() => vec![None],
        Roots::All => (0..ranks).map(Some).collect(),
        Roots::One(root) if root < ranks => vec![Some(root)],
        Roots::One(root) => {
            return Err(Error::Usage(format!("-r {root}: the last rank is {}", ranks - 1)));
        }
    };
    let mut series = Vec::new();
    for &datatype in &datatypes {
        for &op in &ops {
            series.extend(roots.iter().map(|&root| Series { datatype, op, root }));
        }
    }
    Ok(series)
}

/// The one value asked for, or all that every process offers.
fn choose<T: Copy + PartialEq + std::fmt::Display>(
    flag: &str,
    asked: Option<T>,
    offers: &[Offer],
    offered: impl Fn(&Offer) -> &Vec<T>,
) -> Result<Vec<T>, Error> {
    let lacking = |value: &T| offers.iter().find(|offer| !offered(offer).contains(value));
    let Some(value) = asked else {
        return Ok(offered(&offers[0]).iter().copied().filter(|v| lacking(v).is_none()).collect());
    };
    match lacking(&value).map(|offer| &offer.devices[0].host) {
        None => Ok(vec![value]),
        Some(host) => {
            Err(Error::Usage(format!("{flag} {value} needs a newer NCCL or GPU than {host} has")))
        }
    }
}
