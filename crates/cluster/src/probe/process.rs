//! Another process, seen from outside.

use std::fs;

/// The letter that `ps` shows: `T` for stopped, `D` for stuck in the kernel, and so on.
pub fn state(pid: u32) -> Option<char> {
    field_after_name(pid, 0)?.chars().next()
}

/// The kernel function in which it sleeps.
pub fn waiting_in(pid: u32) -> Option<String> {
    fs::read_to_string(format!("/proc/{pid}/wchan")).ok().filter(|name| name.len() > 1)
}

pub(crate) fn parent_of(pid: u32) -> Option<u32> {
    field_after_name(pid, 1)?.parse().ok().filter(|&parent| parent != 0)
}

fn field_after_name(pid: u32, index: usize) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // The name may itself hold spaces and brackets.
    stat.rsplit_once(')')?.1.split_whitespace().nth(index).map(str::to_owned)
}
