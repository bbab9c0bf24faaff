//! Other people's clients, applications and tests, unchanged. `make conformance` fetches them.

mod applications;
mod clients;
mod franz_go;
mod logins;
mod oauth;
mod streams_groups;
mod zookeeper;
