//! Setting and removing client quotas (KIP-546).

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use kraftd_auth::quota::{CLIENT_ID, CONNECTION_RATE, IP, Kind, USER};
use kraftd_protocol::alter_client_quotas_request::{EntryData, OpData};
use kraftd_protocol::{AlterClientQuotasRequest, AlterClientQuotasResponse, ClientQuotaRecord};
use kraftd_protocol::{alter_client_quotas_response as response, client_quota_record as record};
use kraftd_wire::{ApiError, ErrorCode};

use crate::controller::{Call, ControllerRequest};
use crate::draft::Draft;
use crate::repeats::first_of_each;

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
        if !seen.insert(key) {
            return Err(format!("The quota {key} appears more than once."));
        }
        if !remove {
            check_value(key, *value, types == [IP])?;
            check_address(entry)?;
        }
    }
    Ok(())
}

fn check_value(key: &str, value: f64, is_for_address: bool) -> Result<(), String> {
    let most_if_whole = match Kind::ALL.into_iter().find(|kind| kind.key() == key) {
        None if is_for_address && key == CONNECTION_RATE => Some(i32::MAX.into()),
        Some(Kind::ProducedBytes | Kind::FetchedBytes) if !is_for_address => Some(i64::MAX),
        Some(Kind::RequestTime | Kind::Mutations) if !is_for_address => None,
        _ => return Err(format!("This entity has no quota {key}.")),
    };
    match most_if_whole {
        _ if !(value.is_finite() && value > 0.0) => Err(format!("The quota {key} must be above 0.")),
        Some(most) if value.fract() != 0.0 || value > most as f64 => {
            Err(format!("The quota {key} must be a whole number, up to {most}."))
        }
        _ => Ok(()),
    }
}

/// The controller looks up no names, and an Apache Kafka broker fails on one that has no address.
fn check_address(entry: &EntryData) -> Result<(), String> {
    match entity(entry).get(IP).copied().flatten() {
        Some(host) if host != "localhost" && host.parse::<IpAddr>().is_err() => {
            Err(format!("An {IP} is given by its address, such as 192.0.2.1, and not by a name or a range."))
        }
        _ => Ok(()),
    }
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
