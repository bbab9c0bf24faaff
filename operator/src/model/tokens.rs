//! The settings of a listener whose clients log in with tokens. Its nodes read the issuer's keys from a file.

use kraftd_api::ListenerAuthentication;
use kraftd_config::{Properties, TOKEN_VALIDATOR};

use crate::names::Names;
use crate::paths::files;
use crate::revision::digest;

/// The names of the nodes, of anonymous clients, and of those with certificates or ServiceAccounts. kraftd adds those with
/// passwords.
const NOT_FOR_A_PROVIDER: &str = "kraftd:.*|ANONYMOUS|CN=.*|system:serviceaccount:.*";
const NOT_FOR_A_POD: &str = "kraftd:.*|[^:]*";

/// The entry of a node's Secret with the keys. It is named for their issuer, so that no other's ever count in their place.
pub fn key_file(login: &ListenerAuthentication) -> String {
    files::keys(&login.issuer.as_ref().map_or("kubernetes".to_owned(), digest))
}

pub fn configure(listener: &str, login: &ListenerAuthentication, names: &Names, properties: &mut Properties) {
    properties.set(format!("listener.name.{listener}.sasl.enabled.mechanisms"), "OAUTHBEARER");
    let mut set =
        |key: &str, value: &str| properties.set(format!("listener.name.{listener}.oauthbearer.sasl.{key}"), value);
    let reserved = if login.issuer.is_some() { NOT_FOR_A_PROVIDER } else { NOT_FOR_A_POD };
    // Apache Kafka makes itself a token for each entry that has options, and needs a name for that.
    let options = format!(r#"unsecuredLoginStringClaim_sub="unused" reservedUsers="{reserved}""#);
    set(
        "jaas.config",
        &format!("org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required {options};"),
    );
    set("server.callback.handler.class", TOKEN_VALIDATOR);

    // With the mechanism's prefix, Apache Kafka would take the values of these for text.
    let mut set =
        |key: &str, value: &str| properties.set(format!("listener.name.{listener}.sasl.oauthbearer.{key}"), value);
    set("jwks.endpoint.url", &format!("file://{}/{}", files::DIRECTORY, key_file(login)));
    set("expected.audience", &login.audience.clone().unwrap_or_else(|| names.audience()));
    match &login.issuer {
        Some(issuer) => set("expected.issuer", issuer),
        // The keys are this Kubernetes' own, and it may give itself several names, or change them.
        None => set("allow.unverified.issuer", "true"),
    }
    if let Some(claim) = &login.username_claim {
        set("sub.claim.name", claim);
    }
}
