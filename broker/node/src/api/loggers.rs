//! The node's log levels as a config resource (KIP-412). They last until it restarts.

use kraftd_config::{Entry, Source, Type};
use kraftd_controller::ConfigEdits;
use kraftd_wire::{ApiError, ErrorCode};

use super::config_resource::check_own_id;
use crate::host::{LOG_LEVELS, ROOT_LOGGER};
use crate::shared::Shared;

pub(super) fn describe(shared: &Shared, name: &str) -> Result<Vec<Entry>, ApiError> {
    check_own_id(name, shared.id)?;
    let entries = shared.host.log_levels().into_iter().map(|(name, level)| Entry {
        name,
        value: Some(level.to_owned()),
        source: Source::Logger,
        read_only: false,
        sensitive: false,
        kind: Type::String,
        synonyms: Vec::new(),
    });
    Ok(entries.collect())
}

/// Makes all of the edits, or none.
pub(super) fn alter(shared: &Shared, edits: &ConfigEdits, validate_only: bool) -> Result<(), ApiError> {
    check_own_id(&edits.resource.name, shared.id)?;
    if edits.replaces_all || edits.edits.iter().any(|edit| !edit.sets_or_deletes()) {
        return Err(
            ErrorCode::INVALID_REQUEST.with("A logger's level can only be set or deleted, and only incrementally.")
        );
    }
    let known = shared.host.log_levels();
    let changes = edits.edits.iter().map(|edit| {
        if !known.contains_key(edit.key) {
            return Err(
                ErrorCode::INVALID_CONFIG.with(format!("There is no logger {}. Describe them for a list.", edit.key))
            );
        }
        match edit.value.filter(|_| !edit.deletes()) {
            None if edit.key == ROOT_LOGGER => {
                Err(ErrorCode::INVALID_REQUEST.with("The root logger must have a level."))
            }
            None => Ok((edit.key, None)),
            Some(text) => {
                let unknown = || ErrorCode::INVALID_CONFIG.with(format!("The level {text} is none of {LOG_LEVELS:?}."));
                Ok((edit.key, Some(LOG_LEVELS.into_iter().find(|level| *level == text).ok_or_else(unknown)?)))
            }
        }
    });
    for (logger, level) in changes.collect::<Result<Vec<_>, _>>()?.into_iter().filter(|_| !validate_only) {
        shared.host.set_log_level(logger, level);
    }
    Ok(())
}
