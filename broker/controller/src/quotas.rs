//! Setting and removing client quotas (KIP-546).

use std::collections::{BTreeMap, BTreeSet};

use kraftd_auth::quota::{CLIENT_ID, IP, Kind, USER};
use kraftd_protocol::alter_client_quotas_request::{EntryData, OpData};
use kraftd_protocol::{AlterClientQuotasRequest, AlterClientQuotasResponse, ClientQuotaRecord};
use kraftd_protocol::{alter_client_quotas_response as response, client_quota_record as record};
use kraftd_wire::{ApiError, ErrorCode};

use crate::controller::{Call, ControllerRequest};
use crate::draft::Draft;
use crate::repeats::first_of_each;

/// Kafka's other quotas. One that a cluster has can be removed, but none is set, since kraftd would not enforce it.
const UNENFORCED: [&str; 2] = ["controller_mutation_rate", "connection_creation_rate"];

type Entity<'a> = BTreeMap<&'a str, Option<&'a str>>;

fn entity(entry: &EntryData) -> Entity<'_> {
    entry.entity.iter().map(|part| (part.entity_type.as_str(), part.entity_name.as_deref())).collect()
}

impl ControllerRequest for AlterClientQuotasRequest {
    const ATOMIC: bool = true;

    fn refuse(&self, _: i16, error: &ApiError) -> AlterClientQuotasResponse {
        let entries = self.entries.iter().map(|entry| result(entry, error.clone()));
        AlterClientQuotasResponse { entries: entries.collect(), ..Default::default() }
    }

    fn decide(&self, draft: &mut Draft, _: Call) -> Result<AlterClientQuotasResponse, ApiError> {
        let entries = draft.unless_validating(self.validate_only, |draft| {
            let results = first_of_each(&self.entries, entity).map(|(entry, repeated)| {
                let checked =
                    if repeated { Err("The entity appears more than once.".to_owned()) } else { check(entry) };
                let outcome = checked.map(|()| entry.ops.iter().for_each(|op| draft.push(record_for(entry, op))));
                result(entry, outcome.err().map(|fault| ErrorCode::INVALID_REQUEST.with(fault)).unwrap_or_default())
            });
            results.collect()
        });
        Ok(AlterClientQuotasResponse { entries, ..Default::default() })
    }
}

fn check(entry: &EntryData) -> Result<(), String> {
    let types: Vec<_> = entity(entry).into_keys().collect();
    if ![&[USER][..], &[CLIENT_ID], &[CLIENT_ID, USER], &[IP]].contains(&&types[..]) {
        return Err(format!("An entity is a {USER}, a {CLIENT_ID}, both, or an {IP}, and this one is {types:?}."));
    }
    if entry.entity.iter().any(|part| part.entity_name.as_deref() == Some("")) {
        return Err("An entity's name is empty. The default entity has a null name.".to_owned());
    }
    let mut seen = BTreeSet::new();
    for OpData { key, value, remove, .. } in &entry.ops {
        let kind = Kind::ALL.into_iter().find(|kind| kind.key() == key && types != [IP]);
        match kind {
            _ if !seen.insert(key) => return Err(format!("The quota {key} appears more than once.")),
            None if !UNENFORCED.contains(&key.as_str()) => return Err(format!("This entity has no quota {key}.")),
            _ if *remove => {}
            None => return Err(format!("kraftd does not enforce {key}, so it cannot be set.")),
            Some(_) if !(value.is_finite() && *value > 0.0) => return Err(format!("The quota {key} must be above 0.")),
            Some(Kind::RequestTime) => {}
            Some(_) if value.fract() != 0.0 || *value > i64::MAX as f64 => {
                return Err(format!("The quota {key} must be a whole number of bytes."));
            }
            Some(_) => {}
        }
    }
    Ok(())
}

fn record_for(entry: &EntryData, op: &OpData) -> ClientQuotaRecord {
    let parts = entity(entry).into_iter().map(|(kind, name)| record::EntityData {
        entity_type: kind.to_owned(),
        entity_name: name.map(str::to_owned),
        ..Default::default()
    });
    let value = if op.remove { 0.0 } else { op.value };
    ClientQuotaRecord { entity: parts.collect(), key: op.key.clone(), value, remove: op.remove, ..Default::default() }
}

fn result(entry: &EntryData, error: ApiError) -> response::EntryData {
    let parts = entry.entity.iter().map(|part| response::EntityData {
        entity_type: part.entity_type.clone(),
        entity_name: part.entity_name.clone(),
        ..Default::default()
    });
    response::EntryData {
        error_code: error.code,
        error_message: error.message,
        entity: parts.collect(),
        ..Default::default()
    }
}
