//! SASL OAUTHBEARER (RFC 7628), with signed JWTs for tokens (KIP-255, KIP-768).

mod claims;
mod keys;
mod signatures;
#[cfg(test)]
mod tests;

pub use claims::{Bearer, Rules, TokenError, unverified_subject};
pub use keys::{KeySet, KeySetError};

pub const NAME: &str = "OAUTHBEARER";
/// The option of the listener's JAAS entry that keeps tokens from naming the users of other logins. It is a pattern for
/// whole names. Those with a SCRAM credential are then reserved too.
pub const RESERVED_USERS: &str = "reservedUsers";
/// What a server answers to a token that it does not take, and then fails the login with.
pub const REFUSAL: &str = r#"{"status":"invalid_token"}"#;
/// What a client answers to that.
pub const SEPARATOR: &str = "\x01";

/// The client's first message.
pub fn message(token: &str) -> Vec<u8> {
    format!("n,,{SEPARATOR}auth=Bearer {token}{SEPARATOR}{SEPARATOR}").into()
}

/// That message, taken apart. Its extensions are for Java plug-ins, and are passed over.
#[derive(Debug, PartialEq, Eq)]
pub struct Presentation<'a> {
    /// Whom the client wants to act as. Empty for the token's own user.
    pub identity: &'a str,
    pub token: &'a str,
}

impl<'a> Presentation<'a> {
    pub fn parse(message: &'a [u8]) -> Option<Self> {
        let (header, pairs) = std::str::from_utf8(message).ok()?.strip_prefix("n,")?.split_once(",\x01")?;
        let identity = if header.is_empty() { header } else { header.strip_prefix("a=")? };
        let mut pairs = pairs.strip_suffix("\x01\x01")?.split(SEPARATOR);
        let (scheme, token) = pairs.find_map(|pair| pair.strip_prefix("auth="))?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| Self { identity, token: token.trim_start_matches(' ') })
    }
}
