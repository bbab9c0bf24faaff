//! A whole Kafka node, on any host.
//!
//! This is async code over the [`Host`] trait. It drives the synchronous state machines of the other crates, and
//! reaches the clock, the network and the disk only through its host, so the simulator runs the same code.
//!
//! Its modules lie in layers, which `Cargo.toml` lists and `docs/architecture.md` explains.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod api;
mod auto_create;
mod broker;
mod broker_signals;
mod call;
mod control;
mod coordinators;
mod forwarder;
mod gauges;
mod host;
mod internal_topics;
mod keep_reserve;
mod lifecycle;
mod logdirs;
mod logdirs_upkeep;
mod node;
mod peer;
mod policing;
mod race;
mod remote;
mod replicas;
mod reserve;
mod security;
mod share_leader;
mod shared;
mod signal;
mod special_times;
mod tiering;
mod to_brokers;
mod to_controller;

pub use broker::Broker;
pub use broker_signals::{BrokerSignals, Phase};
pub use call::{Call, Reply, Response};
pub use gauges::{BrokerGauges, ClusterGauges, Gauges, ReplicaGauges, ShareProgress};
pub use host::{Host, LOG_LEVELS, Lane, Link, Pool, ROOT_LOGGER};
pub use kraftd_auth::quota::ConnectionRates;
pub use node::Node;
pub use remote::{TieringProblem, TieringReason};
pub use replicas::{ClientBytes, LogGauges, Partition, TopicCounters};
pub use reserve::RESERVE_FILE;
pub use security::{Caller, Client, Principal};
pub use share_leader::ShareGauges;
pub use shared::{Fatal, Metadata, QuorumGauges, QuorumView, Shared};
pub use signal::Signal;
pub use tiering::TieringGauges;
