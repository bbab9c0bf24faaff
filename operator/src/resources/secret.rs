//! The Secret from which a user's applications take their credentials and their settings.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kraftd_api::{KafkaUser, KafkaUserSpec, SecretKey, UserCredential};
use kraftd_config::Properties;
use kraftd_wire::Uuid;
use kube::api::{ApiResource, DynamicObject, PostParams};
use kube::{Api, Resource, ResourceExt};

use super::access::{Certificate, Cluster, Entrance};
use super::item::Obstacle;
use crate::names::{OPERATOR, label};

/// On the Secret: the KafkaUser that it is for, and the `rotatedAt` of its credential.
const USER: &str = "kraftd.io/user";
const ROTATED_AT: &str = "kraftd.io/rotated-at";
const PASSWORD: &str = "password";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";

type Entries = BTreeMap<String, String>;

/// Creates or mends the Secret `name`, and gives the user's password if it has one. That is stored here before Kafka
/// hears of it, so that Kafka never has one that nobody knows.
pub async fn ensure(
    api: &Api<Secret>,
    cluster: &Cluster,
    (user, spec): (&DynamicObject, &KafkaUserSpec),
    name: &str,
) -> Result<Option<String>, Obstacle> {
    let (username, authentication) = (user.name_any(), &spec.authentication);
    let existing = api.get_opt(name).await?;
    if existing.as_ref().is_some_and(|it| it.annotations().get(USER) != Some(&username)) {
        let message = format!("The Secret {name} exists and is not this user's. Set secretName to another name.");
        return Err(Obstacle::lasting("NameTaken", message));
    }
    let rotated_at = authentication.rotated_at.clone().unwrap_or_default();
    let current = existing.as_ref().filter(|it| it.annotations().get(ROTATED_AT) == Some(&rotated_at));
    let kept = |key: &str| text(current?, key);
    let entrance = cluster.entrance(authentication.kind);
    let entries = match (authentication.kind, &authentication.password_secret) {
        (UserCredential::Scram, Some(source)) => scram(&username, &given_password(api, source).await?, &entrance),
        (UserCredential::Scram, None) => scram(
            &username,
            &kept(PASSWORD).unwrap_or_else(|| Uuid(u128::from_ne_bytes(random())).to_string()),
            &entrance,
        ),
        (UserCredential::Tls, _) => {
            let kept = kept(CERTIFICATE).zip(kept(KEY)).map(|(chain, key)| Certificate { chain, key });
            tls(&username, &cluster.user_certificate(&username, kept)?, &entrance)
        }
    };
    let password = entries.get(PASSWORD).cloned();
    let mut secret = existing.clone().unwrap_or_default();
    secret.metadata.name = Some(name.to_owned());
    secret.labels_mut().insert(label::MANAGED_BY.to_owned(), OPERATOR.to_owned());
    secret.annotations_mut().extend([(USER.to_owned(), username), (ROTATED_AT.to_owned(), rotated_at)]);
    secret.data = Some(entries.into_iter().map(|(key, value)| (key, ByteString(value.into_bytes()))).collect());
    secret.metadata.owner_references = user.owner_ref(&ApiResource::erase::<KafkaUser>(&())).map(|owner| vec![owner]);
    match existing {
        None => drop(api.create(&PostParams::default(), &secret).await?),
        Some(existing) if existing != secret => drop(api.replace(name, &PostParams::default(), &secret).await?),
        Some(_) => {}
    }
    Ok(password)
}

pub fn random() -> [u8; 16] {
    ring::rand::generate(&ring::rand::SystemRandom::new()).expect("the kernel has a source of randomness").expose()
}

fn text(secret: &Secret, key: &str) -> Option<String> {
    String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok().filter(|text| !text.is_empty())
}

async fn given_password(api: &Api<Secret>, source: &SecretKey) -> Result<String, Obstacle> {
    let key = source.key.as_deref().unwrap_or(PASSWORD);
    let secret = api.get_opt(&source.name).await?;
    // The password is copied to the user's Secret, and a CA's key must never be.
    let is_a_clusters = secret.as_ref().is_some_and(|it| it.labels().contains_key(label::CLUSTER));
    let password = secret.and_then(|secret| text(&secret, key));
    let fault =
        |what| Obstacle::lasting("PasswordMissing", format!("The key {key} of the Secret {} {what}.", source.name));
    match password {
        _ if is_a_clusters => Err(fault("belongs to a cluster, and is no password")),
        None => Err(fault("is missing, empty or not text")),
        Some(it) if it.ends_with('\n') => {
            Err(fault("ends in a line break, as `echo` leaves one. Store it with `printf`"))
        }
        Some(password) => Ok(password),
    }
}

fn scram(username: &str, password: &str, entrance: &Entrance) -> Entries {
    let quoted = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('\r', r"\r");
    let module = "org.apache.kafka.common.security.scram.ScramLoginModule";
    let jaas = format!("{module} required username=\"{}\" password=\"{}\";", quoted(username), quoted(password));
    let protocol = if entrance.tls { "SASL_SSL" } else { "SASL_PLAINTEXT" };
    let settings = [("security.protocol", protocol), ("sasl.mechanism", "SCRAM-SHA-512"), ("sasl.jaas.config", &jaas)];
    entries(&[("username", username), (PASSWORD, password), ("sasl.jaas.config", &jaas)], &settings, entrance)
}

fn tls(username: &str, Certificate { chain, key }: &Certificate, entrance: &Entrance) -> Entries {
    let settings = [
        ("security.protocol", "SSL"),
        ("ssl.keystore.type", "PEM"),
        ("ssl.keystore.certificate.chain", chain),
        ("ssl.keystore.key", key),
    ];
    entries(&[("username", username), (CERTIFICATE, chain), (KEY, key)], &settings, entrance)
}

/// `client.properties` holds the certificates themselves, so it works wherever the Secret is mounted.
fn entries(own: &[(&str, &str)], settings: &[(&str, &str)], entrance: &Entrance) -> Entries {
    let mut properties: Properties = settings.iter().copied().collect();
    let mut entries: Entries = own.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    if let Some(servers) = &entrance.bootstrap_servers {
        properties.set("bootstrap.servers", servers);
    }
    if let Some(authority) = &entrance.authority {
        entries.insert("ca.crt".to_owned(), authority.clone());
        if entrance.tls {
            properties.set("ssl.truststore.type", "PEM");
            properties.set("ssl.truststore.certificates", authority);
        }
    }
    entries.insert("client.properties".to_owned(), properties.to_string());
    entries
}

#[cfg(test)]
mod tests {
    use kraftd_auth::Jaas;

    use super::*;

    #[test]
    fn a_password_adds_no_option_and_no_line() {
        let password = "a\" username=\"admin\";\nsecurity.protocol=PLAINTEXT\r\\";
        let entrance = Entrance { bootstrap_servers: None, tls: true, authority: None };
        let properties = Properties::parse(scram("ann", password, &entrance)["client.properties"].as_bytes()).unwrap();
        assert_eq!((properties.iter().count(), properties.get("security.protocol")), (3, Some("SASL_SSL")));
        let jaas: Jaas = properties.get("sasl.jaas.config").unwrap().parse().unwrap();
        assert_eq!((jaas.option("username"), jaas.option("password")), (Some("ann"), Some(password)));
    }
}
