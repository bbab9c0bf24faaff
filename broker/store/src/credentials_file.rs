//! S3's keys from the properties file that Aiven's plug-in calls `aws.credentials.file`.

use std::path::PathBuf;
use std::sync::Arc;

use kraftd_config::Properties;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;

/// It is read for each request, since whatever renews the keys rewrites it.
#[derive(Debug)]
pub struct CredentialsFile(pub PathBuf);

impl CredentialsFile {
    pub fn read(&self) -> Result<AwsCredential, String> {
        let shown = self.0.display();
        let text = std::fs::read(&self.0).map_err(|error| format!("the credentials file {shown}: {error}"))?;
        let lines = Properties::parse(&text).map_err(|_| format!("{shown} is not a properties file"))?;
        let value = |name: &str| {
            let found = lines.get(&format!("rsm.config.storage.{name}")).or(lines.get(name));
            found.map(|value| value.trim().to_owned())
        };
        let required = |name: &str| value(name).ok_or_else(|| format!("the credentials file {shown} has no {name}"));
        Ok(AwsCredential {
            key_id: required("aws.access.key.id")?,
            secret_key: required("aws.secret.access.key")?,
            token: value("aws.session.token"),
        })
    }
}

#[async_trait::async_trait]
impl CredentialProvider for CredentialsFile {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        self.read().map(Arc::new).map_err(|cause| object_store::Error::Generic { store: "S3", source: cause.into() })
    }
}
