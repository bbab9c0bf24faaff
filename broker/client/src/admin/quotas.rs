//! Client quotas.

use std::collections::BTreeMap;

use kraftd_auth::quota::{Kind, USER};
use kraftd_protocol::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kraftd_protocol::describe_client_quotas_request::ComponentData;
use kraftd_protocol::{AlterClientQuotasRequest, ApiKey, DescribeClientQuotasRequest};

use crate::{Connection, Error};

const EXACT_NAME: i8 = 0;
const DEFAULT_NAME: i8 = 1;
const ANY_NAME: i8 = 2;

/// Whom quotas apply to: for `user`, `client-id` or `ip`, a name, or `None` for the default.
pub type QuotaEntity = BTreeMap<String, Option<String>>;
/// An entity's quotas, by key.
pub type Rates = BTreeMap<String, f64>;

impl Connection {
    /// The quotas of every entity that has all of `parts`.
    pub async fn quotas(&mut self, parts: &QuotaEntity) -> Result<BTreeMap<QuotaEntity, Rates>, Error> {
        let components = parts.iter().map(|(kind, name)| ComponentData {
            entity_type: kind.clone(),
            match_type: if name.is_some() { EXACT_NAME } else { DEFAULT_NAME },
            r#match: name.clone(),
            ..Default::default()
        });
        let components = components.collect();
        self.describe_quotas(DescribeClientQuotasRequest { components, ..Default::default() }).await
    }

    /// By user, the quotas that name a user and no client id.
    pub async fn user_quotas(&mut self) -> Result<BTreeMap<String, Rates>, Error> {
        let users =
            ComponentData { entity_type: USER.to_owned(), match_type: ANY_NAME, r#match: None, ..Default::default() };
        let request = DescribeClientQuotasRequest { components: vec![users], strict: true, ..Default::default() };
        let quotas = self.describe_quotas(request).await?.into_iter();
        Ok(quotas.filter_map(|(entity, rates)| Some((entity.into_values().flatten().next()?, rates))).collect())
    }

    async fn describe_quotas(
        &mut self,
        request: DescribeClientQuotasRequest,
    ) -> Result<BTreeMap<QuotaEntity, Rates>, Error> {
        let answer = self.call(&request).await?;
        self.accept(ApiKey::DescribeClientQuotas, answer.error_code, answer.error_message)?;
        let quotas = answer.entries.into_iter().flatten().map(|entry| {
            let entity = entry.entity.into_iter().map(|part| (part.entity_type, part.entity_name));
            (entity.collect(), entry.values.into_iter().map(|it| (it.key, it.value)).collect())
        });
        Ok(quotas.collect())
    }

    /// Sets each quota that has a rate, and removes the others.
    pub async fn set_quotas(&mut self, entity: &QuotaEntity, rates: &[(&str, Option<f64>)]) -> Result<(), Error> {
        let ops = Vec::from_iter(rates.iter().map(|&(key, rate)| OpData {
            key: key.to_owned(),
            value: rate.unwrap_or(0.0),
            remove: rate.is_none(),
            ..Default::default()
        }));
        let entity = Vec::from_iter(entity.iter().map(|(kind, name)| EntityData {
            entity_type: kind.clone(),
            entity_name: name.clone(),
            ..Default::default()
        }));
        let entries = vec![EntryData { entity, ops, ..Default::default() }];
        let answer = self.call(&AlterClientQuotasRequest { entries, ..Default::default() }).await?;
        let result = self.only(answer.entries)?;
        self.accept(ApiKey::AlterClientQuotas, result.error_code, result.error_message)
    }

    /// The same for one user, whatever its client id.
    pub async fn set_user_quotas(&mut self, user: &str, rates: &[(Kind, Option<f64>)]) -> Result<(), Error> {
        let entity = QuotaEntity::from([(USER.to_owned(), Some(user.to_owned()))]);
        let rates = Vec::from_iter(rates.iter().map(|(kind, rate)| (kind.key(), *rate)));
        self.set_quotas(&entity, &rates).await
    }
}
