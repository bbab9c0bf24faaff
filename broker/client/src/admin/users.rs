//! Users' SCRAM passwords and quotas.

use std::collections::BTreeMap;

use kraftd_auth::quota::{Kind, USER};
use kraftd_auth::scram::{ITERATIONS, Mechanism};
use kraftd_protocol::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kraftd_protocol::alter_user_scram_credentials_request::{ScramCredentialDeletion, ScramCredentialUpsertion};
use kraftd_protocol::describe_client_quotas_request::ComponentData;
use kraftd_protocol::{
    AlterClientQuotasRequest, AlterUserScramCredentialsRequest, ApiKey, DescribeClientQuotasRequest,
    DescribeUserScramCredentialsRequest,
};

use crate::{Connection, Error};

const ANY_NAME: i8 = 2;

impl Connection {
    /// By user, the mechanisms for which it has a password.
    pub async fn scram_users(&mut self) -> Result<BTreeMap<String, Vec<Mechanism>>, Error> {
        let answer = self.call(&DescribeUserScramCredentialsRequest::default()).await?;
        self.accept(ApiKey::DescribeUserScramCredentials, answer.error_code, answer.error_message)?;
        let users = answer.results.into_iter().map(|it| {
            let mechanisms = it.credential_infos.iter().filter_map(|info| Mechanism::from_code(info.mechanism));
            (it.user, mechanisms.collect())
        });
        Ok(users.collect())
    }

    /// Only the salted password is sent. A request can change a user only once, so each mechanism takes its own.
    pub async fn set_password(
        &mut self,
        user: &str,
        mechanism: Mechanism,
        password: &str,
        salt: &[u8],
    ) -> Result<(), Error> {
        let iterations = *ITERATIONS.start();
        let upsertions = vec![ScramCredentialUpsertion {
            name: user.to_owned(),
            mechanism: mechanism as i8,
            iterations,
            salt: salt.to_vec().into(),
            salted_password: mechanism.salt_password(password.as_bytes(), salt, iterations).into(),
            ..Default::default()
        }];
        self.alter_password(AlterUserScramCredentialsRequest { upsertions, ..Default::default() }).await
    }

    /// It is refused with `RESOURCE_NOT_FOUND` if there is none.
    pub async fn delete_password(&mut self, user: &str, mechanism: Mechanism) -> Result<(), Error> {
        let deletions =
            vec![ScramCredentialDeletion { name: user.to_owned(), mechanism: mechanism as i8, ..Default::default() }];
        self.alter_password(AlterUserScramCredentialsRequest { deletions, ..Default::default() }).await
    }

    async fn alter_password(&mut self, request: AlterUserScramCredentialsRequest) -> Result<(), Error> {
        let answer = self.call(&request).await?;
        let result = self.only(answer.results)?;
        self.accept(ApiKey::AlterUserScramCredentials, result.error_code, result.error_message)
    }

    /// By user and then by key, the quotas that name a user and no client id.
    pub async fn user_quotas(&mut self) -> Result<BTreeMap<String, BTreeMap<String, f64>>, Error> {
        let users =
            ComponentData { entity_type: USER.to_owned(), match_type: ANY_NAME, r#match: None, ..Default::default() };
        let request = DescribeClientQuotasRequest { components: vec![users], strict: true, ..Default::default() };
        let answer = self.call(&request).await?;
        self.accept(ApiKey::DescribeClientQuotas, answer.error_code, answer.error_message)?;
        let quotas = answer.entries.into_iter().flatten().filter_map(|entry| {
            let user = entry.entity.into_iter().find_map(|part| part.entity_name)?;
            Some((user, entry.values.into_iter().map(|it| (it.key, it.value)).collect()))
        });
        Ok(quotas.collect())
    }

    /// Sets each quota that has a rate, and removes the others.
    pub async fn set_user_quotas(&mut self, user: &str, rates: &[(Kind, Option<f64>)]) -> Result<(), Error> {
        let ops = Vec::from_iter(rates.iter().map(|(kind, rate)| OpData {
            key: kind.key().to_owned(),
            value: rate.unwrap_or(0.0),
            remove: rate.is_none(),
            ..Default::default()
        }));
        let entity =
            vec![EntityData { entity_type: USER.to_owned(), entity_name: Some(user.to_owned()), ..Default::default() }];
        let entries = vec![EntryData { entity, ops, ..Default::default() }];
        let answer = self.call(&AlterClientQuotasRequest { entries, ..Default::default() }).await?;
        let result = self.only(answer.entries)?;
        self.accept(ApiKey::AlterClientQuotas, result.error_code, result.error_message)
    }
}
