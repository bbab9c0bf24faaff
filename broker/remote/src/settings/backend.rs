//! The store that the settings of one of the plug-in's back ends describe.

use kraftd_config::{Broker, BrokerConfig, Key, PLUG_IN_BACKENDS, broker};

use crate::store::Location;

type Text = Key<Option<String>, Broker>;

/// The AWS SDK's providers whose sources are among those that are tried anyway.
const USUAL_PROVIDERS: [&str; 5] = [
    "ContainerCredentialsProvider",
    "DefaultCredentialsProvider",
    "EnvironmentVariableCredentialsProvider",
    "InstanceProfileCredentialsProvider",
    "WebIdentityTokenFileCredentialsProvider",
];

pub fn location(config: &BrokerConfig) -> Result<Location, String> {
    let class = config.get(broker::RSM_CONFIG_STORAGE_BACKEND_CLASS);
    match class.as_deref().and_then(|class| class.strip_prefix(PLUG_IN_BACKENDS)) {
        Some("s3.S3Storage") => s3(config),
        Some("gcs.GcsStorage") => gcs(config),
        Some("azure.AzureBlobStorage") => azure(config),
        Some("filesystem.FileSystemStorage") => directory(config),
        _ => Err(format!(
            "rsm.config.storage.backend.class is {}, but tiered storage needs {PLUG_IN_BACKENDS} followed by s3.S3Storage, \
             gcs.GcsStorage, azure.AzureBlobStorage or filesystem.FileSystemStorage.",
            class.as_deref().unwrap_or("not set")
        )),
    }
}

fn required(config: &BrokerConfig, key: Text) -> Result<String, String> {
    let name = key.name();
    config.get(key).ok_or_else(|| format!("{name} is not set, and the chosen back end needs it."))
}

fn with_options<const N: usize>(url: String, config: &BrokerConfig, options: [(&str, Text); N]) -> Location {
    let set = options.into_iter().filter_map(|(option, key)| Some((option.to_owned(), config.get(key)?)));
    Location { url, options: set.collect() }
}

fn directory(config: &BrokerConfig) -> Result<Location, String> {
    let root = required(config, broker::RSM_CONFIG_STORAGE_ROOT)?;
    // As for Java, a relative path begins at the working directory.
    let absolute =
        std::path::absolute(&root).map_err(|error| format!("rsm.config.storage.root is {root}: {error}."))?;
    Ok(Location::new(format!("file://{}", absolute.display())))
}

fn s3(config: &BrokerConfig) -> Result<Location, String> {
    let bucket = required(config, broker::RSM_CONFIG_STORAGE_S3_BUCKET_NAME)?;
    let options = [
        ("access_key_id", broker::RSM_CONFIG_STORAGE_AWS_ACCESS_KEY_ID),
        ("credentials_file", broker::RSM_CONFIG_STORAGE_AWS_CREDENTIALS_FILE),
        ("endpoint", broker::RSM_CONFIG_STORAGE_S3_ENDPOINT_URL),
        ("region", broker::RSM_CONFIG_STORAGE_S3_REGION),
        ("secret_access_key", broker::RSM_CONFIG_STORAGE_AWS_SECRET_ACCESS_KEY),
        ("session_token", broker::RSM_CONFIG_STORAGE_AWS_SESSION_TOKEN),
        ("storage_class", broker::RSM_CONFIG_STORAGE_S3_STORAGE_CLASS),
    ];
    let mut location = with_options(format!("s3://{bucket}"), config, options);
    if config.get(broker::RSM_CONFIG_STORAGE_S3_PATH_STYLE_ACCESS_ENABLED) == Some(false) {
        location = by_host_name(location, &bucket);
    }
    if !config.get(broker::RSM_CONFIG_STORAGE_AWS_CERTIFICATE_CHECK_ENABLED) {
        location = location.with("allow_invalid_certificates", "true");
    }
    if config.get(broker::RSM_CONFIG_STORAGE_AWS_CHECKSUM_CHECK_ENABLED) {
        location = location.with("checksum_algorithm", "sha256");
    }
    if let Some(ms) = config.get(broker::RSM_CONFIG_STORAGE_S3_API_CALL_ATTEMPT_TIMEOUT) {
        location = location.with("timeout", format!("{ms}ms"));
    }
    let Some(class) = config.get(broker::RSM_CONFIG_STORAGE_AWS_CREDENTIALS_PROVIDER_CLASS) else {
        return Ok(location);
    };
    match class.strip_prefix("software.amazon.awssdk.auth.credentials.") {
        Some("AnonymousCredentialsProvider") => Ok(location.with("skip_signature", "true")),
        Some(provider) if USUAL_PROVIDERS.contains(&provider) => Ok(location),
        _ => Err(format!(
            "rsm.config.storage.aws.credentials.provider.class is {class}, but kraftd cannot load Java plug-ins. Remove it: \
             kraftd tries the AWS_ variables, a web identity, the container's role and the instance's."
        )),
    }
}

/// Puts the bucket into the host's name, unless the endpoint is an address.
fn by_host_name(mut location: Location, bucket: &str) -> Location {
    if let Some(endpoint) = location.options.get_mut("endpoint") {
        let is_named = |(_, host): &(&str, &str)| !host.starts_with('[') && host.contains(char::is_alphabetic);
        let Some((scheme, host)) = endpoint.split_once("://").filter(is_named) else { return location };
        *endpoint = format!("{scheme}://{bucket}.{}", host.trim_end_matches('/'));
    }
    location.with("virtual_hosted_style_request", "true")
}

fn gcs(config: &BrokerConfig) -> Result<Location, String> {
    let bucket = required(config, broker::RSM_CONFIG_STORAGE_GCS_BUCKET_NAME)?;
    let options = [
        ("application_credentials", broker::RSM_CONFIG_STORAGE_GCS_CREDENTIALS_PATH),
        ("endpoint", broker::RSM_CONFIG_STORAGE_GCS_ENDPOINT_URL),
        ("service_account_key", broker::RSM_CONFIG_STORAGE_GCS_CREDENTIALS_JSON),
    ];
    let location = with_options(format!("gs://{bucket}"), config, options);
    let has_own =
        ["application_credentials", "service_account_key"].iter().any(|it| location.options.contains_key(*it));
    let is_anonymous = !has_own && config.get(broker::RSM_CONFIG_STORAGE_GCS_CREDENTIALS_DEFAULT) == Some(false);
    Ok(if is_anonymous { location.with("skip_signature", "true") } else { location })
}

fn azure(config: &BrokerConfig) -> Result<Location, String> {
    let container = required(config, broker::RSM_CONFIG_STORAGE_AZURE_CONTAINER_NAME)?;
    let options = [
        ("account_key", broker::RSM_CONFIG_STORAGE_AZURE_ACCOUNT_KEY),
        ("account_name", broker::RSM_CONFIG_STORAGE_AZURE_ACCOUNT_NAME),
        ("connection_string", broker::RSM_CONFIG_STORAGE_AZURE_CONNECTION_STRING),
        ("endpoint", broker::RSM_CONFIG_STORAGE_AZURE_ENDPOINT_URL),
        ("sas_token", broker::RSM_CONFIG_STORAGE_AZURE_SAS_TOKEN),
    ];
    Ok(with_options(format!("az://{container}"), config, options))
}
