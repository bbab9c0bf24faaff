//! Who a client is and what it may do: SASL, ACLs and quotas.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod acl;
pub mod bearer;
mod jaas;
mod mapping;
pub mod plain;
pub mod quota;
pub mod scram;
pub mod token;

pub use jaas::{Jaas, JaasError, JaasFile};
pub use mapping::{MappingError, MappingRules};
