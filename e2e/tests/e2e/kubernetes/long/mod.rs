//! Slower scenarios, in which an operator could lose data or leave a cluster stuck.

mod certificates;
pub mod chart;
mod controls;
mod disks;
mod engines;
mod rolls;
mod scaling;
mod snapshots;
mod volumes;
