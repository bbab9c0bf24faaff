//! The settings with which a listener checks the tokens of OAUTHBEARER.

use std::time::Duration;

use kraftd_wire::millis;

use crate::error::{ConfigError, excerpt};
use crate::layers::BrokerConfig;
use crate::table::{TOKEN_VALIDATOR, broker as key};

pub(crate) const MECHANISM: &str = "OAUTHBEARER";

/// One listener's. None of them can change while the node runs.
#[derive(Debug, Clone)]
pub struct TokenSettings {
    /// Where the provider's keys are: `file:`, `https:` or `http:`.
    pub keys_url: String,
    pub issuer: Option<String>,
    pub audiences: Vec<String>,
    pub clock_skew_seconds: i32,
    pub user_claim: String,
    pub refresh: Duration,
    pub first_backoff: Duration,
    pub longest_backoff: Duration,
}

/// Whether a setting is read only for this mechanism.
pub(crate) fn is_for_tokens(name: &str) -> bool {
    name.starts_with("sasl.oauthbearer.") || name == key::SASL_SERVER_CALLBACK_HANDLER_CLASS.name()
}

impl TokenSettings {
    /// Fails if they would let in a token that was not meant for this cluster, or none at all.
    pub fn of(config: &BrokerConfig, listener: &str) -> Result<Self, ConfigError> {
        macro_rules! get {
            ($key:ident) => {
                config.for_mechanism(listener, MECHANISM, key::$key)
            };
        }
        let fault = |text: String| ConfigError(format!("The listener {listener} has {MECHANISM}, {text}."));
        let filled = |value: Option<String>| value.filter(|it| !it.trim().is_empty());
        if filled(get!(SASL_SERVER_CALLBACK_HANDLER_CLASS)).is_none() {
            let name =
                format!("listener.name.{}.oauthbearer.sasl.server.callback.handler.class", listener.to_lowercase());
            return Err(fault(format!("and kraftd takes no unsigned tokens. Set {name}={TOKEN_VALIDATOR}")));
        }
        let url_name = key::SASL_OAUTHBEARER_JWKS_ENDPOINT_URL.name();
        let keys_url = filled(get!(SASL_OAUTHBEARER_JWKS_ENDPOINT_URL));
        let keys_url = keys_url.ok_or_else(|| fault(format!("which needs the provider's keys. Set {url_name}")))?;
        if !["file:", "https://", "http://"].iter().any(|scheme| keys_url.starts_with(scheme)) {
            return Err(fault(format!("and {url_name} is {:?}. Begin it with https:// or file:", excerpt(&keys_url))));
        }
        let issuer = filled(get!(SASL_OAUTHBEARER_EXPECTED_ISSUER));
        let audiences = get!(SASL_OAUTHBEARER_EXPECTED_AUDIENCE);
        for (party, is_open) in [
            ("issuer", issuer.is_none() && !get!(SASL_OAUTHBEARER_ALLOW_UNVERIFIED_ISSUER)),
            ("audience", audiences.is_empty() && !get!(SASL_OAUTHBEARER_ALLOW_UNVERIFIED_AUDIENCE)),
        ] {
            if is_open {
                return Err(fault(format!(
                    "and would take tokens with any {party}. Set sasl.oauthbearer.expected.{party}, or ask for that \
                     with sasl.oauthbearer.allow.unverified.{party}=true"
                )));
            }
        }
        Ok(Self {
            keys_url,
            issuer,
            audiences,
            clock_skew_seconds: get!(SASL_OAUTHBEARER_CLOCK_SKEW_SECONDS),
            user_claim: get!(SASL_OAUTHBEARER_SUB_CLAIM_NAME),
            refresh: millis(get!(SASL_OAUTHBEARER_JWKS_ENDPOINT_REFRESH_MS)),
            first_backoff: millis(get!(SASL_OAUTHBEARER_JWKS_ENDPOINT_RETRY_BACKOFF_MS)),
            longest_backoff: millis(get!(SASL_OAUTHBEARER_JWKS_ENDPOINT_RETRY_BACKOFF_MAX_MS)),
        })
    }
}
