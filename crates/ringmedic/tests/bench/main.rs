//! `ringmedic bench` from end to end: on this host, and on a cluster made of namespaces with real
//! launchers and real faults.
//!
//! Without root, or without the programs of `.ci/install-bed`, each test that needs the cluster
//! says that it is skipped. With `RINGMEDIC_REQUIRE_BED=1` it fails instead.

mod bed;
mod faults;
mod judging;
mod launchers;
mod local;
mod running;
