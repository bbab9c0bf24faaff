//! Whether a token counts, and for whom.

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Validation, dangerous, decode, decode_header};
use regex::Regex;
use serde_json::{Map, Value};

use super::keys::KeySet;
use super::signatures;

type Claims = Map<String, Value>;

/// What one listener asks of a token.
#[derive(Debug)]
pub struct Rules {
    /// `None` takes any.
    pub issuer: Option<String>,
    /// The token must be for one of them, unless there are none.
    pub audiences: Vec<String>,
    pub clock_skew_ms: i64,
    /// The claim that names the user.
    pub user_claim: String,
    pub reserved_users: Option<Regex>,
}

/// Whom a token stands for, and until when.
#[derive(Debug, PartialEq, Eq)]
pub struct Bearer {
    pub user: String,
    /// The token's expiry or, if it has passed by no more than the clocks may differ, the end of that allowance.
    pub until_ms: i64,
}

/// None of them quotes the token, or anything in it that was not signed.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("the token is not a signed JWT")]
    Malformed,
    #[error("the token is signed neither by RSA nor by ECDSA")]
    Algorithm,
    #[error("none of the provider's keys has the token's key id and algorithm")]
    UnknownKey,
    #[error("the token's signature is wrong")]
    Signature,
    #[error("the token's claim {0} is missing, empty or of another type")]
    Claim(String),
    #[error("the token's issuer is {0}, and not sasl.oauthbearer.expected.issuer")]
    Issuer(Value),
    #[error("the token's audience is {0}, and none of sasl.oauthbearer.expected.audience")]
    Audience(Value),
    #[error("the token expired {0} s ago")]
    Expired(i64),
    #[error("the token counts only in {0} s")]
    Early(i64),
    #[error("the token names {0:?}, which is reserved for another kind of login")]
    Reserved(String),
}

/// For a client's own messages. It proves nothing.
pub fn unverified_subject(token: &str) -> Option<String> {
    Some(dangerous::insecure_decode::<Claims>(token).ok()?.claims.get("sub")?.as_str()?.to_owned())
}

fn signed_claims(token: &str, keys: &KeySet) -> Result<Claims, TokenError> {
    signatures::install();
    let header = decode_header(token).map_err(|_| TokenError::Malformed)?;
    if ![AlgorithmFamily::Rsa, AlgorithmFamily::Ec].contains(&header.alg.family()) {
        return Err(TokenError::Algorithm);
    }
    // The crate would read the machine's clock, and not say which value it had found.
    let mut only_the_signature = Validation::new(header.alg);
    only_the_signature.required_spec_claims.clear();
    only_the_signature.validate_exp = false;
    only_the_signature.validate_aud = false;
    let mut failure = TokenError::UnknownKey;
    for key in keys.candidates(&header) {
        match decode(token, &key, &only_the_signature) {
            Ok(signed) => return Ok(signed.claims),
            Err(error) if matches!(error.kind(), ErrorKind::InvalidSignature) => failure = TokenError::Signature,
            Err(_) => return Err(TokenError::Malformed),
        }
    }
    Err(failure)
}

fn time_ms(claims: &Claims, name: &str) -> Result<i64, TokenError> {
    let seconds = claims.get(name).and_then(Value::as_f64).filter(|seconds| *seconds >= 0.0);
    seconds.map(|seconds| (seconds * 1000.0) as i64).ok_or_else(|| TokenError::Claim(name.to_owned()))
}

impl Rules {
    pub fn check(&self, token: &str, keys: &KeySet, unix_ms: i64) -> Result<Bearer, TokenError> {
        let claims = signed_claims(token, keys)?;
        self.check_parties(&claims)?;
        let until_ms = self.check_times(&claims, unix_ms)?;
        let user = claims.get(&self.user_claim).and_then(Value::as_str).map(|name| name.trim_matches(|it| it <= ' '));
        let user = user.filter(|name| !name.is_empty()).ok_or_else(|| TokenError::Claim(self.user_claim.clone()))?;
        if self.reserved_users.as_ref().is_some_and(|reserved| reserved.is_match(user)) {
            return Err(TokenError::Reserved(user.to_owned()));
        }
        Ok(Bearer { user: user.to_owned(), until_ms })
    }

    /// Makes [`Self::reserved_users`] of a pattern for whole names.
    pub fn reserving(pattern: &str) -> Result<Regex, String> {
        Regex::new(&format!("(?s)^(?:{pattern})$")).map_err(|error| error.to_string())
    }

    fn check_parties(&self, claims: &Claims) -> Result<(), TokenError> {
        let [issuer, audience] = ["iss", "aud"].map(|name| claims.get(name).unwrap_or(&Value::Null));
        if self.issuer.as_ref().is_some_and(|expected| issuer != expected) {
            return Err(TokenError::Issuer(issuer.clone()));
        }
        let named = audience.as_array().map_or(std::slice::from_ref(audience), Vec::as_slice);
        if !self.audiences.is_empty() && !named.iter().any(|it| self.audiences.iter().any(|own| it == own)) {
            return Err(TokenError::Audience(audience.clone()));
        }
        Ok(())
    }

    fn check_times(&self, claims: &Claims, unix_ms: i64) -> Result<i64, TokenError> {
        time_ms(claims, "iat")?;
        let start_ms = if claims.contains_key("nbf") { time_ms(claims, "nbf")? } else { 0 };
        if start_ms > unix_ms.saturating_add(self.clock_skew_ms) {
            return Err(TokenError::Early(start_ms.saturating_sub(unix_ms) / 1000));
        }
        let expiry_ms = time_ms(claims, "exp")?;
        let mut ends = [expiry_ms, expiry_ms.saturating_add(self.clock_skew_ms)].into_iter();
        ends.find(|end| *end > unix_ms).ok_or(TokenError::Expired(unix_ms.saturating_sub(expiry_ms) / 1000))
    }
}
