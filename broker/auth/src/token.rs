//! Delegation tokens (KIP-48). The metadata has all of a token but its HMAC, which follows from the cluster's key.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use kraftd_protocol::DelegationTokenRecord;
use ring::{digest, hmac};

use crate::scram::{Credential, ITERATIONS, Mechanism};

/// The one type of principal that can log in, and renew a token.
pub const USER_TYPE: &str = "User";

/// `delegation.token.secret.key`.
#[derive(Debug)]
pub struct TokenKey(hmac::Key);

impl TokenKey {
    /// `None` if the setting is missing or empty, which turns tokens off.
    pub fn new(secret: Option<String>) -> Option<Self> {
        secret.filter(|it| !it.is_empty()).map(|it| Self(hmac::Key::new(hmac::HMAC_SHA512, it.as_bytes())))
    }

    /// The secret that the token's holders have.
    pub fn hmac(&self, token_id: &str) -> Vec<u8> {
        hmac::sign(&self.0, token_id.as_bytes()).as_ref().to_vec()
    }

    /// What a login with the token is checked against. It is slow. The id is unique, so it serves as the salt.
    pub fn credential(&self, token_id: &str, mechanism: Mechanism) -> Credential {
        let salt = token_id.as_bytes();
        let iterations = *ITERATIONS.start();
        let salted = mechanism.salt_password(password(&self.hmac(token_id)).as_bytes(), salt, iterations);
        Credential::new(mechanism, &salted, salt, iterations)
    }
}

/// The SCRAM password of the token with this HMAC.
pub fn password(hmac: &[u8]) -> String {
    BASE64.encode(hmac)
}

/// What to look a token up by, so that the time of the search tells nothing of any HMAC.
pub fn fingerprint(hmac: &[u8]) -> Vec<u8> {
    digest::digest(&digest::SHA256, hmac).as_ref().to_vec()
}

/// The last millisecond in which the token counts, unless it is renewed.
pub fn expiry_ms(token: &DelegationTokenRecord) -> i64 {
    token.expiration_timestamp.min(token.max_timestamp)
}

/// The type and the name of a principal such as `User:ann`.
pub fn split(principal: &str) -> (&str, &str) {
    principal.split_once(':').unwrap_or(("", principal))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second case of RFC 4231.
    #[test]
    fn a_tokens_secret_is_the_sha_512_hmac_of_its_id() {
        let key = TokenKey::new(Some("Jefe".to_owned())).unwrap();
        assert!(
            key.hmac("what do ya want for nothing?").starts_with(&[0x16, 0x4b, 0x7a, 0x7b, 0xfc, 0xf8, 0x19, 0xe2])
        );
    }

    #[test]
    fn an_empty_key_is_no_key() {
        assert!(TokenKey::new(Some(String::new())).is_none());
    }
}
