//! The environment variables that travel from the coordinator to the ranks.

use std::env;
use std::process::Command;

use serde::{Deserialize, Serialize};

/// NCCL itself, its network plugins, and nccl-tests.
const PREFIXES: [&str; 4] = ["NCCL_", "FI_", "OFI_NCCL_", "UCX_"];
/// Where NCCL is to be found. A remote login has not activated the user's environment.
const SEARCH_PATHS: [&str; 3] = ["LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"];
/// The same value everywhere would make NCCL take all hosts for one.
const PER_HOST: &str = "NCCL_HOSTID";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    variables: Vec<(String, String)>,
    /// Whether these win over what an agent's own environment holds.
    binding: bool,
}

impl Settings {
    /// For agents that we start: what the user set here holds everywhere.
    pub fn to_impose() -> Self {
        let wanted = |name: &str| is_setting(name) || SEARCH_PATHS.contains(&name);
        Self { variables: ours(wanted), binding: true }
    }

    /// For ranks that the user started, perhaps with settings that differ on purpose.
    pub fn to_fill_gaps() -> Self {
        Self { variables: ours(is_setting), binding: false }
    }

    /// Sets them for a child of this agent, which has no use for our secrets.
    pub fn apply(&self, child: &mut Command) {
        let applies = |name: &String| self.binding || env::var_os(name).is_none();
        child.envs(self.variables.iter().filter(|(name, _)| applies(name)).cloned());
        child.env_remove(crate::ticket::VARIABLE).env_remove(crate::secret::VARIABLE);
    }
}

fn is_setting(name: &str) -> bool {
    name != PER_HOST && PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn ours(wanted: impl Fn(&str) -> bool) -> Vec<(String, String)> {
    env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .filter(|(name, _)| wanted(name))
        .collect()
}
