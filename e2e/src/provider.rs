//! An identity provider for tests: keys that sign any token, and an HTTPS server that lists them.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, KeyPair as _, RsaKeyPair, RsaPublicKeyComponents};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::run;

pub const AUDIENCE: &str = "kafka";

pub fn now() -> i64 {
    UNIX_EPOCH.elapsed().expect("the clock is sane").as_secs() as i64
}

/// Those of a good token for `ann`, with these changes. A null takes a claim out.
pub fn claims(issuer: &str, changes: &Value) -> Value {
    let mut claims = json!({"iss": issuer, "aud": AUDIENCE, "sub": "ann", "iat": now() - 100, "exp": now() + 3600});
    let all = claims.as_object_mut().expect("it is an object");
    all.extend(changes.as_object().cloned().unwrap_or_default());
    all.retain(|_, value| !value.is_null());
    claims
}

/// A token with whatever `sign` makes of its header and its claims.
pub fn token(header: &Value, claims: &Value, sign: impl FnOnce(&[u8]) -> Vec<u8>) -> String {
    let message = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
    format!("{message}.{}", BASE64.encode(sign(message.as_bytes())))
}

/// A key with its id.
pub enum Key {
    Rsa(&'static str, RsaKeyPair),
    P256(&'static str, EcdsaKeyPair),
}

impl Key {
    pub fn rsa(id: &'static str) -> Self {
        Self::rsa_from(id, &run(Command::new("openssl").args(["genpkey", "-quiet", "-algorithm", "RSA"])))
    }

    pub fn rsa_from(id: &'static str, pem: &str) -> Self {
        let der = PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes()).expect("it is in PKCS#8");
        Self::Rsa(id, RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).expect("it is an RSA key"))
    }

    pub fn p256(id: &'static str) -> Self {
        let curve = &signature::ECDSA_P256_SHA256_FIXED_SIGNING;
        let der = EcdsaKeyPair::generate_pkcs8(curve, &SystemRandom::new()).expect("a key can be made");
        let key = EcdsaKeyPair::from_pkcs8(curve, der.as_ref(), &SystemRandom::new());
        Self::P256(id, key.expect("it is on P-256"))
    }

    /// As a provider lists it.
    pub fn listed(&self) -> Value {
        match self {
            Self::Rsa(id, key) => {
                let RsaPublicKeyComponents::<Vec<u8>> { n, e } = key.public().into();
                json!({"kty": "RSA", "kid": id, "use": "sig", "n": BASE64.encode(n), "e": BASE64.encode(e)})
            }
            Self::P256(id, key) => {
                let (x, y) = key.public_key().as_ref()[1..].split_at(32);
                json!({"kty": "EC", "kid": id, "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y)})
            }
        }
    }

    pub fn sign(&self, claims: &Value) -> String {
        let random = &SystemRandom::new();
        match self {
            Self::Rsa(id, key) => token(&json!({"alg": "RS256", "kid": id}), claims, |message| {
                let mut signed = vec![0; key.public().modulus_len()];
                key.sign(&signature::RSA_PKCS1_SHA256, random, message, &mut signed).expect("it signs");
                signed
            }),
            Self::P256(id, key) => token(&json!({"alg": "ES256", "kid": id}), claims, |message| {
                key.sign(random, message).expect("it signs").as_ref().to_vec()
            }),
        }
    }
}

#[derive(Default)]
struct State {
    /// With `None` it takes connections, and answers none.
    keys: Option<Vec<Value>>,
    requests: usize,
    has_ended: bool,
}

/// It ends when it is dropped.
pub struct Provider {
    pub issuer: String,
    /// Who has signed its certificate, in PEM.
    pub authority: String,
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Provider {
    pub fn start(address: &str, keys: &[&Key]) -> Self {
        let listener = TcpListener::bind(address).expect("the address is free");
        let address = listener.local_addr().expect("it is bound");
        let (authority, tls) = certificates(&address.ip().to_string()).expect("certificates can be made");
        let provider = Self { issuer: format!("https://{address}/realm"), authority, address, state: Arc::default() };
        provider.list(keys);
        let issuer = provider.issuer.clone();
        let state = provider.state.clone();
        thread::spawn(move || {
            let mut unanswered = Vec::new();
            for stream in listener.incoming().flatten().take_while(|_| !state.lock().has_ended) {
                state.lock().requests += 1;
                let keys = state.lock().keys.clone();
                match keys {
                    Some(keys) => drop(answer(stream, &tls, &issuer, &keys)),
                    None => unanswered.push(stream),
                }
            }
        });
        provider
    }

    pub fn keys_url(&self) -> String {
        format!("{}/keys", self.issuer)
    }

    pub fn list(&self, keys: &[&Key]) {
        self.state.lock().keys = Some(keys.iter().map(|key| key.listed()).collect());
    }

    pub fn fall_silent(&self) {
        self.state.lock().keys = None;
    }

    pub fn requests(&self) -> usize {
        self.state.lock().requests
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.state.lock().has_ended = true;
        drop(TcpStream::connect(self.address));
    }
}

fn certificates(host: &str) -> anyhow::Result<(String, Arc<ServerConfig>)> {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, "The provider's CA");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(parameters, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let own = CertificateParams::new([host.to_owned()])?.signed_by(&key, &authority)?;
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, and is the one library that kraftd uses")]
    let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    let tls = builder.with_single_cert(vec![own.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
    Ok((authority.pem(), Arc::new(tls)))
}

fn answer(stream: TcpStream, tls: &Arc<ServerConfig>, issuer: &str, keys: &[Value]) -> anyhow::Result<()> {
    stream.set_read_timeout(Some(Duration::from_secs(5)))?;
    let mut stream = StreamOwned::new(ServerConnection::new(tls.clone())?, stream);
    let head =
        Vec::from_iter(BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let body = match head.first().is_some_and(|line| line.contains("/.well-known/openid-configuration")) {
        true => json!({"issuer": issuer, "jwks_uri": format!("{issuer}/keys")}).to_string(),
        false => json!({"keys": keys}).to_string(),
    };
    write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len())?;
    stream.conn.send_close_notify();
    Ok(stream.flush()?)
}
