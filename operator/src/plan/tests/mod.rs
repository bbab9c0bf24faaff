//! The planner and the status, against a model of Kubernetes and Kafka.

mod chaos;
mod clients;
mod directories;
mod engines;
mod founding;
mod further;
mod gateways;
mod growth;
mod health;
mod kafka;
mod listeners;
mod opening;
mod pinned;
mod pods;
mod policies;
mod pools;
mod quorum;
mod resizes;
mod restores;
mod rolls;
mod scaling;
mod settings;
mod sidecars;
mod slips;
mod traffic;
mod volumes;
pub mod world;
