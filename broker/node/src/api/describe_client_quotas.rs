//! DescribeClientQuotas, from this node's own image.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_auth::quota::{CLIENT_ID, IP, USER};
use kraftd_protocol::describe_client_quotas_request::ComponentData;
use kraftd_protocol::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use kraftd_protocol::{ClientQuotaRecord, DescribeClientQuotasRequest, DescribeClientQuotasResponse};
use kraftd_wire::{ApiError, ErrorCode};

use crate::call::Call;
use crate::shared::Shared;

const MATCH_EXACT: i8 = 0;
const MATCH_DEFAULT: i8 = 1;
const MATCH_ANY: i8 = 2;

pub(super) async fn describe_client_quotas(
    shared: &Shared,
    _: &Call,
    request: DescribeClientQuotasRequest,
) -> DescribeClientQuotasResponse {
    if let Err(ApiError { code: error_code, message: error_message }) = check_components(&request.components) {
        return DescribeClientQuotasResponse { error_code, error_message, entries: None, ..Default::default() };
    }
    let metadata = shared.metadata.get();
    let mut by_entity = BTreeMap::<BTreeSet<_>, Vec<_>>::new();
    for quota in metadata.image.quotas().filter(|quota| is_asked_for(quota, &request)) {
        let entity = quota.entity.iter().map(|part| (part.entity_type.clone(), part.entity_name.clone())).collect();
        by_entity.entry(entity).or_default().push(ValueData {
            key: quota.key.clone(),
            value: quota.value,
            ..Default::default()
        });
    }
    let entries = by_entity.into_iter().map(|(entity, values)| {
        let parts = entity.into_iter().map(|(entity_type, entity_name)| EntityData {
            entity_type,
            entity_name,
            ..Default::default()
        });
        EntryData { entity: parts.collect(), values, ..Default::default() }
    });
    DescribeClientQuotasResponse { entries: Some(entries.collect()), ..Default::default() }
}

fn check_components(components: &[ComponentData]) -> Result<(), ApiError> {
    let mut types = BTreeSet::new();
    for ComponentData { entity_type, match_type, r#match, .. } in components {
        if entity_type.is_empty() || !types.insert(entity_type.as_str()) {
            return Err(ErrorCode::INVALID_REQUEST.with("Each entity type must be named, and only once."));
        }
        if ![USER, CLIENT_ID, IP].contains(&entity_type.as_str()) {
            return Err(ErrorCode::UNSUPPORTED_VERSION.with(format!("There is no entity type {entity_type}.")));
        }
        if !(MATCH_EXACT..=MATCH_ANY).contains(match_type) || r#match.is_some() != (*match_type == MATCH_EXACT) {
            return Err(ErrorCode::INVALID_REQUEST.with("An exact match needs a name, and no other match takes one."));
        }
    }
    if types.contains(IP) && types.len() > 1 {
        return Err(ErrorCode::INVALID_REQUEST.with("An ip cannot be combined with a user or a client-id."));
    }
    Ok(())
}

fn is_asked_for(quota: &ClientQuotaRecord, request: &DescribeClientQuotasRequest) -> bool {
    let matches = |wanted: &ComponentData| {
        let part = quota.entity.iter().find(|part| part.entity_type == wanted.entity_type);
        part.is_some_and(|part| {
            ![MATCH_EXACT, MATCH_DEFAULT].contains(&wanted.match_type) || part.entity_name == wanted.r#match
        })
    };
    request.components.iter().all(matches) && (!request.strict || quota.entity.len() == request.components.len())
}
