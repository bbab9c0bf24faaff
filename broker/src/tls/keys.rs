//! A key store's private keys, as rustls signs with them.

use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use x509_parser::asn1_rs::{Any, FromDer};
use x509_parser::certificate::X509Certificate;
use x509_parser::oid_registry::OID_KEY_TYPE_EC_PUBLIC_KEY;

use super::rare_keys;

/// The keys that can sign, on either side.
pub const KINDS: &str = "RSA of 1024 to 8192 bits, ECDSA on P-256, P-384 or P-521, or Ed25519";

/// A private key in DER, and its certificates from its own upwards.
pub struct Identity {
    pub key: Vec<u8>,
    pub chain: Vec<Vec<u8>>,
}

impl Identity {
    fn certify(self, provider: &CryptoProvider) -> anyhow::Result<CertifiedKey> {
        let own = self.chain.first().context("it holds a key without a certificate")?;
        let (_, own) = x509_parser::parse_x509_certificate(own).context("its certificate cannot be read")?;
        let load = |der: Vec<u8>| provider.key_provider.load_private_key(PrivateKeyDer::try_from(der).ok()?).ok();
        let key = load(self.key.clone())
            .or_else(|| load(with_public_part(&self.key, &own)?))
            .or_else(|| rare_keys::load(&self.key))
            .with_context(|| format!("its key is not its certificate's, or is not {KINDS}"))?;
        // A renewal that has replaced only one of the two must not be taken up.
        let matches = key.public_key().is_none_or(|public| public.as_ref() == own.public_key().raw);
        ensure!(matches, "its first certificate is not for its key");
        Ok(CertifiedKey::new(self.chain.into_iter().map(CertificateDer::from).collect(), key))
    }
}

/// Java leaves the public point out of an elliptic key, and ring needs it. This gives the key in SEC1, with the
/// certificate's point, which ring then checks against the private number.
fn with_public_part(key: &[u8], own: &X509Certificate) -> Option<Vec<u8>> {
    let public = Some(own.public_key()).filter(|it| it.algorithm.algorithm == OID_KEY_TYPE_EC_PUBLIC_KEY)?;
    let point = &*public.subject_public_key.data;
    let number = element(element(key, 2)?, 1)?;
    let number = &number[number.iter().take_while(|byte| **byte == 0).count()..];
    let padded = [&vec![0; (point.len() / 2).checked_sub(number.len())?], number].concat();
    Some(yasna::construct_der(|writer| {
        writer.write_sequence(|fields| {
            fields.next().write_u8(1);
            fields.next().write_bytes(&padded);
            fields.next().write_tagged(yasna::Tag::context(1), |it| it.write_bitvec_bytes(point, point.len() * 8));
        });
    }))
}

/// The contents of one element of a DER sequence.
fn element(sequence: &[u8], position: usize) -> Option<&[u8]> {
    let mut rest = Any::from_der(sequence).ok()?.1.data;
    for _ in 0..position {
        rest = Any::from_der(rest).ok()?.0;
    }
    Some(Any::from_der(rest).ok()?.1.data)
}

/// At least one key. As in Java, each handshake takes the first that suits the other side.
#[derive(Debug)]
pub struct Keys(Vec<Arc<CertifiedKey>>);

impl Keys {
    /// A key that cannot be used is passed over, if there is another.
    pub fn new(identities: Vec<Identity>, provider: &CryptoProvider) -> anyhow::Result<Self> {
        let mut fault = anyhow::anyhow!("it holds 0 private keys, and needs one");
        let certified =
            identities.into_iter().filter_map(|it| it.certify(provider).map_err(|error| fault = error).ok());
        let keys = Vec::from_iter(certified.map(Arc::new));
        if keys.is_empty() { Err(fault) } else { Ok(Self(keys)) }
    }

    /// If none suits, the first is shown, so that the other side can say what is wrong with it.
    fn first(&self, schemes: &[SignatureScheme], suits: impl Fn(&CertifiedKey) -> bool) -> Option<Arc<CertifiedKey>> {
        self.0.iter().find(|it| it.key.choose_scheme(schemes).is_some() && suits(it)).or(self.0.first()).cloned()
    }
}

impl ResolvesServerCert for Keys {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.first(hello.signature_schemes(), |_| true)
    }
}

impl ResolvesClientCert for Keys {
    fn resolve(&self, issuers: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let is_wanted = |certificate: &CertificateDer| {
            x509_parser::parse_x509_certificate(certificate)
                .is_ok_and(|(_, it)| issuers.contains(&it.issuer().as_raw()))
        };
        self.first(schemes, |key| key.cert.iter().any(is_wanted))
    }

    fn has_certs(&self) -> bool {
        true
    }
}
