//! Who a client is and what it may do: SASL, ACLs and quotas.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod acl;
mod jaas;
mod mapping;
pub mod plain;
pub mod quota;
pub mod scram;

pub use jaas::{Jaas, JaasError};
pub use mapping::{MappingError, MappingRules};
