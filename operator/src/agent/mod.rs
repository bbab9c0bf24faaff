//! The part of this program that runs in a node's pod.
//!
//! Apache Kafka runs from the official image. That image's entry point formats any empty volume, so it is never run. An
//! init container lends the pod this program, which guards the volume as it does for kraftd, and then becomes Kafka's
//! start script. A container of the kraftd image answers the probes.

pub mod backup;
mod claim;
mod inspection;
mod kraftd;
pub mod launch;
mod orders;
mod plugin;
pub mod probes;
mod restore;
pub mod volume;
