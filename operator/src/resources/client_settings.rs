//! The entries from which a user's applications take their credentials and their settings.

use kraftd_config::Properties;

use super::access::Entrance;
use super::credential::{CERTIFICATE, KEY, PASSWORD, Proof};
use crate::certificates::authority::Certificate;
use crate::memory::Entries;

/// Where the manual has a pod mount its token.
const TOKEN_URL: &str = "file:///var/run/secrets/kafka/token";

pub fn of(username: &str, proof: &Proof, entrance: &Entrance) -> Entries {
    match proof {
        Proof::Password(password) => scram(username, password, entrance),
        Proof::Certificate(certificate) => tls(username, certificate, entrance),
    }
}

/// Nothing in it is secret: the token is the pod's own.
pub fn of_service_account(username: &str, audience: &str, entrance: &Entrance) -> Entries {
    let settings = [
        ("security.protocol", if entrance.tls { "SASL_SSL" } else { "SASL_PLAINTEXT" }),
        ("sasl.mechanism", "OAUTHBEARER"),
        ("sasl.jaas.config", "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;"),
        (
            "sasl.login.callback.handler.class",
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
        ),
        ("sasl.oauthbearer.token.endpoint.url", TOKEN_URL),
    ];
    entries(&[("username", username), ("audience", audience)], &settings, entrance)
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
        entries.insert("bootstrap.servers".to_owned(), servers.clone());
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
