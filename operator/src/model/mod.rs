//! The cluster that is wanted: its nodes, their settings and addresses, and their Kubernetes objects. It does no I/O.

mod keys;
pub mod last_good;
pub mod layout;
pub mod listeners;
mod node_ports;
pub mod objects;
mod pools;
mod revisions;
pub mod routes;
mod storage;
pub mod tiering;
pub mod tokens;
