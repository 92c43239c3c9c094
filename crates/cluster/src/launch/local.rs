//! One agent on this host.

use std::sync::Arc;
use std::thread;

use serde::de::DeserializeOwned;

use super::piped::Piped;
use crate::{Hub, Secret, process};

pub(super) fn start<T: DeserializeOwned + Send + 'static>(hub: &Hub<T>, secret: Secret) {
    let mut command = process::ourselves();
    command.arg("agent");
    let (reception, children) = (hub.reception(), Arc::clone(&hub.children));
    thread::spawn(move || Piped { command, seat: 0, secret }.serve(&reception, &children, ()));
}
