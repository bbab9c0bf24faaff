//! Whose certificates are believed.
//!
//! Chains are checked by rustls. Two rules of Java's are added, since existing clusters rest on them: a certificate
//! that is itself in the trust store needs no chain, and one with no DNS names is known by its common name.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;

#[derive(Debug)]
struct Trusted {
    certificates: Vec<CertificateDer<'static>>,
    /// Those that may sign others.
    roots: Arc<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trusted {
    fn new(certificates: Vec<CertificateDer<'static>>, provider: &CryptoProvider) -> Self {
        let mut roots = RootCertStore::empty();
        // Whoever holds a trusted certificate that is no CA's must not be able to make others.
        roots.add_parsable_certificates(
            certificates.iter().filter(|it| parse(it).is_ok_and(|it| may_sign(&it))).cloned(),
        );
        Self { certificates, roots: Arc::new(roots), algorithms: provider.signature_verification_algorithms }
    }

    /// Whether this very certificate is in the store. If so, it must still be in its time.
    fn holds(&self, certificate: &CertificateDer, now: UnixTime) -> Result<bool, Error> {
        if !self.certificates.contains(certificate) {
            return Ok(false);
        }
        let (now, parsed) = (i64::try_from(now.as_secs()).unwrap_or(i64::MAX), parse(certificate)?);
        match parsed.validity() {
            validity if now < validity.not_before.timestamp() => Err(CertificateError::NotValidYet.into()),
            validity if now > validity.not_after.timestamp() => Err(CertificateError::Expired.into()),
            _ => Ok(true),
        }
    }
}

fn parse<'a>(certificate: &'a CertificateDer) -> Result<X509Certificate<'a>, Error> {
    Ok(x509_parser::parse_x509_certificate(certificate).or(Err(CertificateError::BadEncoding))?.1)
}

/// The first version of X.509 has no extensions, and so no way to say that a certificate is a CA's.
fn may_sign(certificate: &X509Certificate) -> bool {
    certificate.is_ca() || (certificate.version().0 == 0 && certificate.subject() == certificate.issuer())
}

/// The proof that the other side holds its certificate's key is always rustls's to check.
macro_rules! signatures_by_rustls {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls12_signature(message, certificate, signature, &self.trusted.algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature(message, certificate, signature, &self.trusted.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.trusted.algorithms.supported_schemes()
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
        let (Trusted { roots, algorithms, .. }, parsed) = (&self.trusted, ParsedCertificate::try_from(own)?);
        if !self.trusted.holds(own, now)? {
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, algorithms.all)?;
        }
        if self.checks_names && !is_known_only_as(&parse(own)?, name) {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    signatures_by_rustls!();
}

fn is_known_only_as(certificate: &X509Certificate, name: &ServerName) -> bool {
    let (ServerName::DnsName(name), Ok(names)) = (name, certificate.subject_alternative_name()) else { return false };
    let mut names = names.iter().flat_map(|names| &names.value.general_names);
    let common_name = certificate.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
    !names.any(|name| matches!(name, GeneralName::DNSName(_)))
        && common_name.is_some_and(|common_name| common_name.eq_ignore_ascii_case(name.as_ref()))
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
        if self.trusted.holds(own, now)? {
            return Ok(ClientCertVerified::assertion());
        }
        self.chains.as_ref().ok_or(CertificateError::UnknownIssuer)?.verify_client_cert(own, intermediates, now)
    }

    signatures_by_rustls!();
}
