//! Refusing a config resource that this node cannot serve.

use kraftd_metadata::ResourceKind;
use kraftd_wire::{ApiError, ErrorCode, NodeId};

/// Only the node itself knows its file, so only it can describe or check its settings.
pub(super) fn check_own_id(name: &str, own: NodeId) -> Result<(), ApiError> {
    if name.parse() == Ok(own.0) {
        return Ok(());
    }
    Err(ErrorCode::INVALID_REQUEST
        .with(format!("This is node {own}. Send requests about another broker to that broker.")))
}

pub(super) fn unknown_kind(kind: ResourceKind) -> ApiError {
    ErrorCode::INVALID_REQUEST.with(format!("Unknown resource type {}.", kind.0))
}
