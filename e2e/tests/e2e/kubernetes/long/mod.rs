//! Slower scenarios, in which an operator could lose data or leave a cluster stuck.

mod certificates;
pub mod chart;
mod controls;
mod disks;
mod doctor;
mod engines;
mod gateways;
mod listeners;
mod platforms;
mod pools;
mod preview;
mod restores;
mod rolls;
mod scaling;
mod secrets;
mod several_volumes;
mod sidecars;
mod slips;
mod snapshots;
mod strays;
mod tenants;
mod tokens;
mod topics_and_users;
mod traefik;
mod traffic;
mod upgrade;
mod volumes;
