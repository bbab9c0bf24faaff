//! A client for each cloud, from options and the environment.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{Attribute, Attributes, ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};

use crate::credentials_file::CredentialsFile;
use crate::trust;

const ALLOW_HTTP: ClientConfigKey = ClientConfigKey::AllowHttp;

#[derive(Clone, Copy)]
pub enum Cloud {
    Amazon,
    Google,
    Azure,
}

pub struct Client {
    pub objects: Arc<dyn ObjectStore>,
    /// For the objects that are uploaded in pieces, which are the large ones.
    pub upload_attributes: Attributes,
}

/// What one cloud is told. Options win over variables.
struct Given {
    options: BTreeMap<String, String>,
    /// With their names in lower case, which are those of options.
    variables: BTreeMap<String, String>,
}

impl Cloud {
    pub fn of(scheme: &str) -> Option<Self> {
        match scheme {
            "s3" => Some(Self::Amazon),
            "gs" => Some(Self::Google),
            "az" => Some(Self::Azure),
            _ => None,
        }
    }

    pub fn connect(
        self,
        bucket: &str,
        options: &BTreeMap<String, String>,
        variables: &[(String, String)],
    ) -> Result<Client, String> {
        let prefix = match self {
            Self::Amazon => "AWS_",
            Self::Google => "GOOGLE_",
            Self::Azure => "AZURE_",
        };
        let own = variables.iter().filter(|(name, value)| name.starts_with(prefix) && !value.is_empty());
        let own = own.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()));
        let mut given = Given { options: options.clone(), variables: own.collect() };
        let class = given.options.remove("storage_class");
        let http = trust::options(given.take("ca_bundle", "aws_ca_bundle").as_deref())?;
        let objects = match self {
            Self::Amazon => amazon(bucket, given, http),
            Self::Google => google(bucket, given, http),
            Self::Azure => azure(bucket, given, http, variables),
        };
        let upload_attributes = class.into_iter().map(|class| (Attribute::StorageClass, class)).collect();
        Ok(Client { objects: objects?, upload_attributes })
    }
}

impl Given {
    fn take(&mut self, option: &str, variable: &str) -> Option<String> {
        let from_variable = self.variables.remove(variable);
        self.options.remove(option).or(from_variable)
    }

    /// The weakest first. If an option is in one of the `families`, no variable of that family counts: half of one login
    /// must not be joined to half of another.
    fn settings<K: FromStr + PartialEq>(self, families: &[&[K]]) -> Result<Vec<(K, String)>, String> {
        let mut options = Vec::new();
        for (name, value) in self.options {
            options.push((name.parse().map_err(|_| format!("this kind of store has no {name}. Remove that"))?, value));
        }
        let is_replaced = |key: &K| {
            families.iter().any(|family| family.contains(key) && options.iter().any(|(key, _)| family.contains(key)))
        };
        let variables = self.variables.into_iter().filter_map(|(name, value)| Some((name.parse().ok()?, value)));
        let mut settings = Vec::from_iter(variables.filter(|(key, _)| !is_replaced(key)));
        settings.extend(options);
        Ok(settings)
    }
}

/// Few, since every caller tries again, and should learn soon that the store fails.
fn retries() -> RetryConfig {
    RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(20), ..RetryConfig::default() }
}

/// Whether the endpoint asks for plain HTTP.
fn is_plain(endpoint: Option<&str>) -> Result<bool, String> {
    let Some(endpoint) = endpoint else { return Ok(false) };
    let is_bare = |url: &reqwest::Url| url.username().is_empty() && url.password().is_none() && url.query().is_none();
    // The client panics at a URL that is valid only once it is escaped.
    let url = reqwest::Url::parse(endpoint).ok().filter(|_| endpoint.bytes().all(|byte| byte.is_ascii_graphic()));
    match url.filter(is_bare).as_ref().map(reqwest::Url::scheme) {
        Some("http") => Ok(true),
        Some("https") => Ok(false),
        _ => Err("its endpoint must be http://HOST[:PORT] or https://HOST[:PORT], without credentials".to_owned()),
    }
}

fn amazon(bucket: &str, mut given: Given, http: ClientOptions) -> Result<Arc<dyn ObjectStore>, String> {
    use AmazonS3ConfigKey as Key;
    let mut builder = AmazonS3Builder::new().with_client_options(http).with_retry(retries());
    // Not every S3 server has the call that deletes many.
    builder = builder.with_config(Key::DisableBulkDelete, "true");
    if let Some(path) = given.options.remove("credentials_file") {
        let file = CredentialsFile(path.into());
        file.read()?;
        builder = builder.with_credentials(Arc::new(file));
    }
    let login = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token];
    for (key, value) in given.settings(&[&login, &[Key::Endpoint, Key::S3Endpoint]])? {
        let is_for_a_header = matches!(key, Key::AccessKeyId | Key::Token | Key::Region | Key::DefaultRegion);
        if is_for_a_header && !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("its {} has a space or a character that is not ASCII", key.as_ref()));
        }
        builder = builder.with_config(key, value);
    }
    let endpoint = builder.get_config_value(&Key::S3Endpoint).or(builder.get_config_value(&Key::Endpoint));
    if is_plain(endpoint.as_deref())? {
        builder = builder.with_config(Key::Client(ALLOW_HTTP), "true");
    }
    Ok(Arc::new(builder.with_bucket_name(bucket).build().map_err(|error| error.to_string())?))
}

fn google(bucket: &str, mut given: Given, http: ClientOptions) -> Result<Arc<dyn ObjectStore>, String> {
    use GoogleConfigKey as Key;
    if let Some(endpoint) = given.options.remove("endpoint") {
        given.options.insert("base_url".to_owned(), endpoint.trim_end_matches('/').to_owned());
    }
    let mut builder = GoogleCloudStorageBuilder::new().with_client_options(http).with_retry(retries());
    builder = builder.with_config(Key::DisableBulkDelete, "true");
    let login = [Key::ServiceAccount, Key::ServiceAccountKey, Key::ApplicationCredentials, Key::BearerToken];
    for (key, value) in given.settings(&[&login])? {
        builder = builder.with_config(key, value);
    }
    if is_plain(builder.get_config_value(&Key::BaseUrl).as_deref())? {
        builder = builder.with_config(Key::Client(ALLOW_HTTP), "true");
    }
    Ok(Arc::new(builder.with_bucket_name(bucket).build().map_err(|error| error.to_string())?))
}

fn azure(
    container: &str,
    mut given: Given,
    http: ClientOptions,
    variables: &[(String, String)],
) -> Result<Arc<dyn ObjectStore>, String> {
    use AzureConfigKey as Key;
    // The names that Azure's own tools read.
    for (theirs, ours) in [("azure_storage_account", "account_name"), ("azure_storage_key", "account_key")] {
        if let Some(value) = given.variables.remove(theirs) {
            given.variables.insert(ours.to_owned(), value);
        }
    }
    if let Some((_, endpoint)) = variables.iter().find(|(name, _)| name == "IDENTITY_ENDPOINT") {
        given.variables.insert("identity_endpoint".to_owned(), endpoint.clone());
    }
    if let Some(text) = given.options.remove("connection_string") {
        given.options.extend(connection_string(&text));
    } else if let Some(text) = given.variables.remove("azure_storage_connection_string") {
        given.variables.extend(connection_string(&text));
    }
    let mut builder = MicrosoftAzureBuilder::new().with_client_options(http).with_retry(retries());
    for (key, value) in
        given.settings(&[&[Key::AccessKey, Key::SasKey, Key::Token, Key::ClientId, Key::ClientSecret]])?
    {
        builder = builder.with_config(key, value);
    }
    let endpoint = builder.get_config_value(&Key::Endpoint);
    if is_plain(endpoint.as_deref())? {
        builder = builder.with_config(Key::Client(ALLOW_HTTP), "true");
    }
    // A shared access signature needs no account, but the builder wants one.
    let host = endpoint.as_deref().and_then(|endpoint| endpoint.split_once("://")?.1.split('.').next());
    if let (None, Some(account)) = (builder.get_config_value(&Key::AccountName), host) {
        builder = builder.with_account(account);
    }
    Ok(Arc::new(builder.with_container_name(container).build().map_err(|error| error.to_string())?))
}

/// The options in Azure's `NAME=VALUE;NAME=VALUE`.
pub fn connection_string(text: &str) -> BTreeMap<String, String> {
    let field = |name: &str| {
        let mut pairs = text.split(';').filter_map(|pair| pair.trim().split_once('='));
        pairs.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_owned())
    };
    let endpoint = field("BlobEndpoint").or_else(|| {
        let protocol = field("DefaultEndpointsProtocol").unwrap_or_else(|| "https".to_owned());
        let suffix = field("EndpointSuffix").unwrap_or_else(|| "core.windows.net".to_owned());
        Some(format!("{protocol}://{}.blob.{suffix}", field("AccountName")?))
    });
    let options = [
        ("account_name", field("AccountName")),
        ("account_key", field("AccountKey")),
        ("sas_token", field("SharedAccessSignature")),
        ("use_emulator", field("UseDevelopmentStorage")),
        ("endpoint", endpoint),
    ];
    options.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}
