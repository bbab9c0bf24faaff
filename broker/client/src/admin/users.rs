//! Users' SCRAM passwords.

use std::collections::BTreeMap;

use kraftd_auth::scram::{ITERATIONS, Mechanism};
use kraftd_protocol::alter_user_scram_credentials_request::{ScramCredentialDeletion, ScramCredentialUpsertion};
use kraftd_protocol::{AlterUserScramCredentialsRequest, ApiKey, DescribeUserScramCredentialsRequest};

use crate::{Connection, Error};

impl Connection {
    /// By user, the mechanisms for which it has a password.
    pub async fn scram_users(&mut self) -> Result<BTreeMap<String, Vec<Mechanism>>, Error> {
        let users = self.scram_credentials().await?.into_iter();
        Ok(users.map(|(user, all)| (user, all.into_iter().map(|(mechanism, _)| mechanism).collect())).collect())
    }

    /// The same, each with its iterations.
    pub async fn scram_credentials(&mut self) -> Result<BTreeMap<String, Vec<(Mechanism, i32)>>, Error> {
        let answer = self.call(&DescribeUserScramCredentialsRequest::default()).await?;
        self.accept(ApiKey::DescribeUserScramCredentials, answer.error_code, answer.error_message)?;
        let users = answer.results.into_iter().map(|it| {
            let infos = it.credential_infos.iter();
            (it.user, infos.filter_map(|info| Some((Mechanism::from_code(info.mechanism)?, info.iterations))).collect())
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
        self.set_password_with(user, mechanism, password, salt, *ITERATIONS.start()).await
    }

    /// The same with other than the fewest iterations.
    pub async fn set_password_with(
        &mut self,
        user: &str,
        mechanism: Mechanism,
        password: &str,
        salt: &[u8],
        iterations: i32,
    ) -> Result<(), Error> {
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
}
