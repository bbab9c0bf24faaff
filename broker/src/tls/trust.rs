//! Whose certificates are believed.
//!
//! A chain that rustls accepts is good. Existing clusters rest on Java's laxer rules, so one that it refuses gets its
//! verdict from [`chain`]. As in Java, a certificate that is itself in the trust store needs no chain.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme};
use x509_parser::asn1_rs::{Any, FromDer};
use x509_parser::certificate::X509Certificate;

use super::chain::{self, Role, parse, refusal};
use super::{hosts, keys, rare_keys};

#[derive(Debug)]
struct Trusted {
    certificates: Vec<CertificateDer<'static>>,
    /// Those that may sign others.
    authorities: Vec<CertificateDer<'static>>,
    /// The same, for rustls.
    roots: Arc<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trusted {
    fn new(certificates: Vec<CertificateDer<'static>>, provider: &CryptoProvider) -> Self {
        let mut roots = RootCertStore::empty();
        // Whoever holds a trusted certificate that is no CA's must not be able to make others.
        let authorities =
            Vec::from_iter(certificates.iter().filter(|it| parse(it).is_ok_and(|it| may_sign(&it))).cloned());
        roots.add_parsable_certificates(authorities.iter().cloned());
        Self {
            certificates,
            authorities,
            roots: Arc::new(roots),
            algorithms: provider.signature_verification_algorithms,
        }
    }

    /// For a certificate that rustls has refused. One that is in the store must still be in its time.
    fn verify_as_java(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        role: Role,
        now: UnixTime,
    ) -> Result<(), Error> {
        if self.certificates.contains(own) {
            return chain::check_time(&parse(own)?, now);
        }
        chain::verify(own, intermediates, &self.authorities, role, now)
    }

    /// rustls offers this only for a whole certificate, which must then be one that it can read. Under TLS 1.2, a scheme
    /// leaves the curve open.
    fn verify_tls12(
        &self,
        message: &[u8],
        own: &X509Certificate,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = own.public_key();
        let kind = Any::from_der(key.raw).and_then(|(_, info)| Any::from_der(info.data));
        let (_, kind) = kind.or(Err(CertificateError::BadEncoding))?;
        let offered = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut fitting = offered.flat_map(|(_, all)| *all).filter(|it| it.public_key_alg_id().as_ref() == kind.data);
        let is_valid =
            fitting.any(|it| it.verify_signature(&key.subject_public_key.data, message, signed.signature()).is_ok());
        if is_valid { Ok(HandshakeSignatureValid::assertion()) } else { Err(CertificateError::BadSignature.into()) }
    }
}

/// The peer has not shown that it holds its certificate's key.
fn unproven(own: &X509Certificate) -> Error {
    refusal(match chain::is_too_short(own) {
        true => "its RSA key has under 1024 bits".to_owned(),
        false => format!("the peer lacks its key, or that is not {}", keys::KINDS),
    })
}

/// The verdict on a signature that ring has not accepted.
fn verify_rare(
    message: &[u8],
    own: &X509Certificate,
    signed: &DigitallySignedStruct,
) -> Result<HandshakeSignatureValid, Error> {
    let is_valid = rare_keys::has_signed(own.public_key().raw, signed.scheme, message, signed.signature());
    if is_valid { Ok(HandshakeSignatureValid::assertion()) } else { Err(unproven(own)) }
}

/// What TLS 1.3 allows those keys: it has no PKCS#1 padding, and its schemes fix the curve.
const RARE_TLS13_SCHEMES: [SignatureScheme; 4] = [
    SignatureScheme::ECDSA_NISTP521_SHA512,
    SignatureScheme::RSA_PSS_SHA256,
    SignatureScheme::RSA_PSS_SHA384,
    SignatureScheme::RSA_PSS_SHA512,
];

/// The first version of X.509 has no extensions, and so no way to say that a certificate is a CA's.
fn may_sign(certificate: &X509Certificate) -> bool {
    certificate.is_ca() || (certificate.version().0 == 0 && certificate.subject() == certificate.issuer())
}

/// The proof that the other side holds its certificate's key is checked against the key alone.
macro_rules! signatures_by_key {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let own = parse(certificate)?;
            self.trusted.verify_tls12(message, &own, signature).or_else(|_| verify_rare(message, &own, signature))
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let own = parse(certificate)?;
            let key = own.public_key().raw.into();
            verify_tls13_signature_with_raw_key(message, &key, signature, &self.trusted.algorithms).or_else(|_| {
                match RARE_TLS13_SCHEMES.contains(&signature.scheme) {
                    true => verify_rare(message, &own, signature),
                    false => Err(unproven(&own)),
                }
            })
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            // Last, since under TLS 1.2 a peer could pick it for a key on another curve.
            [self.trusted.algorithms.supported_schemes(), vec![SignatureScheme::ECDSA_NISTP521_SHA512]].concat()
        }
    };
}

/// Checks the nodes that this one calls.
#[derive(Debug)]
pub struct Servers {
    trusted: Trusted,
    checks_names: bool,
}

impl Servers {
    pub fn new(store: Vec<CertificateDer<'static>>, checks_names: bool, provider: &CryptoProvider) -> Self {
        Self { trusted: Trusted::new(store, provider), checks_names }
    }
}

impl ServerCertVerifier for Servers {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Trusted { roots, algorithms, .. } = &self.trusted;
        ParsedCertificate::try_from(own)
            .and_then(|parsed| {
                verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, algorithms.all)
            })
            .or_else(|_| self.trusted.verify_as_java(own, intermediates, Role::Server, now))?;
        if self.checks_names {
            hosts::check(&parse(own)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    signatures_by_key!();
}

/// Checks a listener's clients.
#[derive(Debug)]
pub struct Clients {
    trusted: Trusted,
    /// `None` if the store has no CA.
    chains: Option<Arc<dyn ClientCertVerifier>>,
    /// Java's clients offer only a certificate from one of these.
    issuers: Vec<DistinguishedName>,
    is_required: bool,
}

impl Clients {
    pub fn new(
        store: Vec<CertificateDer<'static>>,
        is_required: bool,
        provider: &Arc<CryptoProvider>,
    ) -> anyhow::Result<Self> {
        let trusted = Trusted::new(store, provider);
        let chains = WebPkiClientVerifier::builder_with_provider(trusted.roots.clone(), provider.clone());
        let chains = (!trusted.roots.is_empty()).then(|| chains.build()).transpose()?;
        let parsed = trusted.certificates.iter().filter_map(|certificate| parse(certificate).ok());
        let issuers = parsed.map(|it| if may_sign(&it) { it.subject() } else { it.issuer() }.as_raw().to_vec().into());
        Ok(Self { issuers: issuers.collect(), trusted, chains, is_required })
    }
}

impl ClientCertVerifier for Clients {
    fn client_auth_mandatory(&self) -> bool {
        self.is_required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.issuers
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if self.chains.as_ref().is_none_or(|chains| chains.verify_client_cert(own, intermediates, now).is_err()) {
            self.trusted.verify_as_java(own, intermediates, Role::Client, now)?;
        }
        Ok(ClientCertVerified::assertion())
    }

    signatures_by_key!();
}
