use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

use super::*;

const NOW_MS: i64 = 1_000_000;

struct Provider(EcdsaKeyPair);

impl Provider {
    fn new() -> Self {
        let key = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new()).unwrap();
        Self(EcdsaKeyPair::from_pkcs8(&ES256, key.as_ref(), &SystemRandom::new()).unwrap())
    }

    fn key(&self, id: &str) -> Value {
        let (x, y) = self.0.public_key().as_ref()[1..].split_at(32);
        json!({"kty": "EC", "crv": "P-256", "kid": id, "x": BASE64.encode(x), "y": BASE64.encode(y)})
    }

    fn sign(&self, header: &Value, changes: &Value) -> String {
        let message = unsigned(header, changes);
        format!("{message}.{}", BASE64.encode(self.0.sign(&SystemRandom::new(), message.as_bytes()).unwrap()))
    }
}

fn unsigned(header: &Value, changes: &Value) -> String {
    let mut claims = json!({"iss": "id", "aud": ["other", "kafka"], "sub": "ann", "iat": 900, "exp": 1100});
    let all = claims.as_object_mut().unwrap();
    all.extend(changes.as_object().unwrap().clone());
    all.retain(|_, value| !value.is_null());
    [header, &claims].map(|part| BASE64.encode(part.to_string())).join(".")
}

fn set(keys: &[Value]) -> KeySet {
    KeySet::parse(json!({"keys": keys}).to_string().as_bytes()).unwrap()
}

fn check(token: &str, keys: &KeySet) -> Result<i64, TokenError> {
    let rules = Rules {
        issuer: Some("id".to_owned()),
        audiences: vec!["kafka".to_owned()],
        clock_skew_ms: 30_000,
        user_claim: "sub".to_owned(),
        reserved_users: Some(Rules::reserving("node|CN=.*").unwrap()),
    };
    rules.check(token, keys, NOW_MS).map(|bearer| bearer.until_ms)
}

#[test]
fn a_token_counts_only_with_every_claim_in_order() {
    let provider = Provider::new();
    let keys = set(&[provider.key("k")]);
    let claim = |name: &str| Err(TokenError::Claim(name.to_owned()));
    let reserved = |name: &str| Err(TokenError::Reserved(name.to_owned()));
    for (changes, expected) in [
        (json!({}), Ok(1_100_000)),
        (json!({"aud": "kafka", "nbf": 1030, "sub": "nodes"}), Ok(1_100_000)),
        (json!({"exp": 971}), Ok(1_001_000)),
        (json!({"exp": 1e300}), Ok(i64::MAX)),
        (json!({"exp": 970}), Err(TokenError::Expired(30))),
        (json!({"nbf": 1031}), Err(TokenError::Early(31))),
        (json!({"iss": "id/"}), Err(TokenError::Issuer(json!("id/")))),
        (json!({"iss": null}), Err(TokenError::Issuer(Value::Null))),
        (json!({"aud": "other"}), Err(TokenError::Audience(json!("other")))),
        (json!({"aud": null}), Err(TokenError::Audience(Value::Null))),
        (json!({"exp": null}), claim("exp")),
        (json!({"exp": "1100"}), claim("exp")),
        (json!({"iat": null}), claim("iat")),
        (json!({"sub": " "}), claim("sub")),
        (json!({"sub": " node\n"}), reserved("node")),
        (json!({"sub": "CN=a\nb"}), reserved("CN=a\nb")),
    ] {
        assert_eq!(check(&provider.sign(&json!({"alg": "ES256", "kid": "k"}), &changes), &keys), expected, "{changes}");
    }
}

#[test]
fn only_the_providers_own_public_key_vouches_for_a_token() {
    let provider = Provider::new();
    let stranger = Provider::new();
    let keys = set(&[provider.key("k"), json!({"kty": "oct", "kid": "shared", "k": "c2VjcmV0"})]);
    let verdict = |signer: &Provider, header| check(&signer.sign(&header, &json!({})), &keys).err();
    assert_eq!(verdict(&provider, json!({"alg": "ES256"})), None);
    assert_eq!(verdict(&stranger, json!({"alg": "ES256", "kid": "k"})), Some(TokenError::Signature));
    assert_eq!(verdict(&stranger, json!({"alg": "ES256", "jwk": stranger.key("k")})), Some(TokenError::Signature));
    assert_eq!(verdict(&provider, json!({"alg": "ES256", "kid": "new"})), Some(TokenError::UnknownKey));
    assert_eq!(verdict(&provider, json!({"alg": "RS256", "kid": "k"})), Some(TokenError::UnknownKey));
    assert_eq!(verdict(&provider, json!({"alg": "HS256", "kid": "shared"})), Some(TokenError::Algorithm));
    assert_eq!(verdict(&provider, json!({"alg": "ES256", "crit": ["x"], "x": 1})), Some(TokenError::Malformed));
    assert_eq!(
        check(&format!("{}.", unsigned(&json!({"alg": "none"}), &json!({}))), &keys),
        Err(TokenError::Malformed)
    );
}

#[test]
fn a_set_keeps_only_keys_for_signatures_and_is_written_in_one_way() {
    let [a, b, mut sealing] = ["a", "b", "c"].map(|id| Provider::new().key(id));
    sealing["use"] = json!("enc");
    let keys = set(&[b.clone(), json!({"kty": "new"}), json!(7), sealing, a.clone()]);
    assert_eq!(Vec::from_iter(keys.ids()), ["a", "b"]);
    assert_eq!(keys.to_json(), set(&[a, b]).to_json());
    assert_eq!(KeySet::parse(keys.to_json().as_bytes()).unwrap(), keys);
    assert!(KeySet::parse(b"<html>").is_err());
}

#[test]
fn a_first_message_gives_its_token_whatever_extensions_it_has() {
    let presented = |identity, token| Some(Presentation { identity, token });
    assert_eq!(Presentation::parse(&message("a.b.c")), presented("", "a.b.c"));
    assert_eq!(Presentation::parse(b"n,a=ann,\x01host=h\x01auth=bearer  t\x01\x01"), presented("ann", "t"));
    for wrong in
        ["", "n,,\x01\x01", "n,,\x01auth=Basic t\x01\x01", "y,,\x01auth=Bearer t\x01\x01", "n,,\x01auth=Bearer t"]
    {
        assert_eq!(Presentation::parse(wrong.as_bytes()), None, "{wrong:?}");
    }
}
