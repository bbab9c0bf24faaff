//! Prepares Apache Kafka for Aiven's plug-in, which wants as settings what kraftd takes from the pod's variables.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use kraftd_config::Properties;

use crate::paths::TIERING_PLUGIN;
use crate::settings::TIERING_BACKEND;

/// Unlike an argument, a file shows its keys in no list of processes.
const SETTINGS_FILE: &str = "/tmp/server.properties";
const STORAGE: &str = "rsm.config.storage.";

/// Gives the file that the node is to start with.
pub fn prepare(mut properties: Properties) -> Result<PathBuf> {
    let mut entries = fs::read_dir(TIERING_PLUGIN).into_iter().flatten().flatten();
    ensure!(
        entries.any(|entry| entry.path().extension().is_some_and(|it| it == "jar")),
        "tieredStorage needs the jars of Aiven's plug-in in {TIERING_PLUGIN}. Set images.apacheKafka to an image that \
         has them, or engine: Kraftd"
    );
    add_login(&mut properties, |name| std::env::var(name).ok());
    let file = OpenOptions::new().create(true).write(true).truncate(true).mode(0o600).open(SETTINGS_FILE);
    let written = file.and_then(|mut file| file.write_all(properties.to_string().as_bytes()));
    written.with_context(|| format!("cannot write {SETTINGS_FILE}"))?;
    Ok(SETTINGS_FILE.into())
}

/// Amazon's library reads its keys from the variables by itself, and each cloud's finds a ServiceAccount's identity.
fn add_login(properties: &mut Properties, variable: impl Fn(&str) -> Option<String>) {
    let first = |names: &[&str]| names.iter().find_map(|name| variable(name));
    let has = |prefix: &str| properties.iter().any(|(key, _)| key.starts_with(&format!("{STORAGE}{prefix}")));
    let settings = match properties.get(TIERING_BACKEND).and_then(|class| class.rsplit('.').next()) {
        Some("S3Storage") => {
            vec![("s3.region", first(&["AWS_REGION", "AWS_DEFAULT_REGION"]).or(Some("us-east-1".into())))]
        }
        Some("GcsStorage") if has("gcs.credentials.") => Vec::new(),
        Some("GcsStorage") => match variable("GOOGLE_SERVICE_ACCOUNT_KEY") {
            Some(key) => vec![("gcs.credentials.json", Some(key))],
            None => vec![("gcs.credentials.default", Some(true.to_string()))],
        },
        Some("AzureBlobStorage") => vec![
            ("azure.account.name", variable("AZURE_STORAGE_ACCOUNT_NAME")),
            ("azure.account.key", first(&["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_ACCESS_KEY"])),
            ("azure.sas.token", first(&["AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY"])),
        ],
        _ => Vec::new(),
    };
    for (name, value) in settings {
        let key = format!("{STORAGE}{name}");
        if let Some(value) = value.filter(|_| properties.get(&key).is_none()) {
            properties.set(key, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The settings of a backend that has `given`, once it has its login.
    fn completed(class: &str, given: &[(&str, &str)], variables: &[(&str, &str)]) -> Vec<String> {
        let mut properties = Properties::default();
        properties.set(TIERING_BACKEND, format!("io.aiven.{class}"));
        given.iter().for_each(|(key, value)| properties.set(format!("{STORAGE}{key}"), *value));
        add_login(&mut properties, |name| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned()));
        let others = properties.iter().filter(|(key, _)| *key != TIERING_BACKEND);
        others.map(|(key, value)| format!("{}={value}", key.trim_start_matches(STORAGE))).collect()
    }

    #[test]
    fn the_specs_region_wins_over_the_pods_and_there_is_always_one() {
        let pods = [("AWS_REGION", "eu-west-1")];
        assert_eq!(completed("S3Storage", &[("s3.region", "eu-north-1")], &pods), ["s3.region=eu-north-1"]);
        assert_eq!(completed("S3Storage", &[], &pods), ["s3.region=eu-west-1"]);
        assert_eq!(completed("S3Storage", &[], &[]), ["s3.region=us-east-1"]);
    }

    #[test]
    fn google_gets_exactly_one_kind_of_login() {
        let key = [("GOOGLE_SERVICE_ACCOUNT_KEY", "{}")];
        assert_eq!(completed("GcsStorage", &[], &key), ["gcs.credentials.json={}"]);
        assert_eq!(completed("GcsStorage", &[], &[]), ["gcs.credentials.default=true"]);
        assert_eq!(completed("GcsStorage", &[("gcs.credentials.path", "/k")], &key), ["gcs.credentials.path=/k"]);
    }

    #[test]
    fn azure_gets_its_account_from_the_variables() {
        let variables = [("AZURE_STORAGE_ACCOUNT_KEY", "k"), ("AZURE_STORAGE_ACCOUNT_NAME", "shop")];
        let mut settings = completed("AzureBlobStorage", &[], &variables);
        settings.sort();
        assert_eq!(settings, ["azure.account.key=k", "azure.account.name=shop"]);
    }
}
