//! The public keys with which an identity provider signs (RFC 7517).

use jsonwebtoken::jwk::{AlgorithmParameters, CommonParameters, EllipticCurve, Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header, decode_header};
use serde::Deserialize;
use serde_json::{Value, json};

/// A token that names no key is tried against each.
const MAX_KEYS: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum KeySetError {
    #[error("it is no JSON object with a list named keys: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("it has more than {MAX_KEYS} keys")]
    TooMany,
}

/// Those of a provider's keys that are for signatures by RSA, P-256 or P-384. A shared key is never among them.
#[derive(Debug, Default, PartialEq)]
pub struct KeySet(Vec<Jwk>);

#[derive(Deserialize)]
struct Listed {
    keys: Vec<Value>,
}

fn is_for_signatures(key: &Jwk) -> bool {
    key.common.public_key_use.as_ref().is_none_or(|it| *it == PublicKeyUse::Signature)
        && key.common.key_operations.as_ref().is_none_or(|it| it.contains(&KeyOperations::Verify))
}

fn fits(key: &Jwk, algorithm: Algorithm) -> bool {
    let has_the_form = match &key.algorithm {
        AlgorithmParameters::RSA(_) => algorithm.family() == AlgorithmFamily::Rsa,
        AlgorithmParameters::EllipticCurve(key) => {
            matches!(
                (&key.curve, algorithm),
                (EllipticCurve::P256, Algorithm::ES256) | (EllipticCurve::P384, Algorithm::ES384)
            )
        }
        _ => false,
    };
    has_the_form && key.common.key_algorithm.is_none_or(|meant| json!(meant) == json!(algorithm))
}

impl KeySet {
    /// A key that cannot be read or used is left out, as the standard says.
    pub fn parse(json: &[u8]) -> Result<Self, KeySetError> {
        let listed: Listed = serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json))?;
        if listed.keys.len() > MAX_KEYS {
            return Err(KeySetError::TooMany);
        }
        let algorithms =
            || [AlgorithmFamily::Rsa, AlgorithmFamily::Ec].into_iter().flat_map(|it| it.algorithms().to_vec());
        let is_usable = |key: &Jwk| is_for_signatures(key) && algorithms().any(|algorithm| fits(key, algorithm));
        let bare = |Jwk { common: CommonParameters { key_id, key_algorithm, .. }, algorithm }| Jwk {
            common: CommonParameters { key_id, key_algorithm, ..Default::default() },
            algorithm,
        };
        let keys = listed.keys.into_iter().filter_map(|key| serde_json::from_value(key).ok());
        let mut keys = Vec::from_iter(keys.filter(is_usable).map(bare));
        keys.sort_by(|a, b| a.common.key_id.cmp(&b.common.key_id));
        Ok(Self(keys))
    }

    /// The same text for the same keys, in whichever order and with whichever certificates they were listed.
    pub fn to_json(&self) -> String {
        json!({"keys": self.0}).to_string()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|key| key.common.key_id.as_deref().unwrap_or("none"))
    }

    /// Whether a newer set might have the key that `token` names.
    pub fn lacks_key_of(&self, token: &str) -> bool {
        decode_header(token).is_ok_and(|header| self.named_by(&header).next().is_none())
    }

    fn named_by(&self, header: &Header) -> impl Iterator<Item = &Jwk> {
        self.0.iter().filter(|key| header.kid.is_none() || key.common.key_id == header.kid)
    }

    /// The keys that may have signed a token with this header.
    pub(super) fn candidates(&self, header: &Header) -> impl Iterator<Item = DecodingKey> {
        self.named_by(header).filter(|key| fits(key, header.alg)).filter_map(|key| DecodingKey::from_jwk(key).ok())
    }
}
