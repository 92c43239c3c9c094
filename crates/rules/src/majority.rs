//! Who differs from the rest.

use std::collections::BTreeMap;

/// Members parted by a value that they do not all share.
pub(crate) struct Split<V, M> {
    pub usual_value: V,
    pub usual: Vec<M>,
    /// Each with its own value. Never empty.
    pub odd: Vec<(V, M)>,
    /// Whether the usual ones outnumber the odd ones, so that the odd ones can be blamed.
    pub has_majority: bool,
}

impl<V: Ord + Clone, M> Split<V, M> {
    /// Nothing if all agree.
    pub(crate) fn of(members: impl IntoIterator<Item = (V, M)>) -> Option<Self> {
        let mut by_value = BTreeMap::<V, Vec<M>>::new();
        for (value, member) in members {
            by_value.entry(value).or_default().push(member);
        }
        let commonest = by_value.iter().rev().max_by_key(|(_, members)| members.len())?.0.clone();
        let (usual_value, usual) = by_value.remove_entry(&commonest)?;
        let odd: Vec<(V, M)> = (by_value.into_iter())
            .flat_map(|(value, members)| {
                members.into_iter().map(move |member| (value.clone(), member))
            })
            .collect();
        (!odd.is_empty()).then_some(Self {
            has_majority: usual.len() > odd.len(),
            usual_value,
            usual,
            odd,
        })
    }
}
