//! What a request on a controller listener can reach, and the form of a handler in the table.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;

use crate::call::{Call, Reply};
use crate::control::Control;
use crate::security::{Policies, Realms};
use crate::shared::Shared;

/// Decodes a request's body, and answers it with the parts of a role.
pub(super) type Handler<Role> = for<'a> fn(&'a Role, &'a Call, Bytes) -> BoxFuture<'a, Reply>;

/// The parts that the table can give to a handler on a controller listener.
pub(crate) struct ControllerRole {
    pub shared: Arc<Shared>,
    pub policies: Arc<Policies>,
    pub realms: Arc<Realms>,
    pub control: Arc<Control>,
}
