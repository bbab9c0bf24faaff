//! Chains that Java accepts and the web's rules do not: X.509 version 1, a CA's certificate as a peer's, SHA-1, and more.
//!
//! This gets the chains that rustls has refused, so it is nowhere laxer than Java. What it cannot check, it refuses.

use std::sync::Arc;

use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::{CertificateError, Error, OtherError, SignatureScheme};
use x509_parser::certificate::X509Certificate;
use x509_parser::error::X509Error;
use x509_parser::extensions::{ParsedExtension, X509Extension};
use x509_parser::oid_registry::{self as oid, OID_X509_EXT_EXTENDED_KEY_USAGE, OID_X509_EXT_KEY_USAGE};
use x509_parser::public_key::PublicKey;
use x509_parser::x509::{X509Name, X509Version};

use super::rare_keys;

/// With the peer's own, as many as Java takes from a client. It also bounds the signatures that a stranger has checked.
const MAX_INTERMEDIATES: usize = 7;

/// What the peer is to this side.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Client,
    Server,
}

/// A refusal whose cause rustls has no name for.
pub fn refusal(cause: String) -> Error {
    CertificateError::Other(OtherError(Arc::from(Box::<dyn std::error::Error + Send + Sync>::from(cause)))).into()
}

fn blame(certificate: &X509Certificate, fault: &str) -> Error {
    refusal(format!("{:?} {fault}", certificate.subject().to_string()))
}

pub fn parse<'a>(certificate: &'a CertificateDer) -> Result<X509Certificate<'a>, Error> {
    match x509_parser::parse_x509_certificate(certificate) {
        Ok(([], parsed)) => Ok(parsed),
        _ => Err(CertificateError::BadEncoding.into()),
    }
}

pub fn check_time(certificate: &X509Certificate, time: UnixTime) -> Result<(), Error> {
    let unix =
        |seconds: i64| UnixTime::since_unix_epoch(std::time::Duration::from_secs(seconds.try_into().unwrap_or(0)));
    let not_before = unix(certificate.validity().not_before.timestamp());
    let not_after = unix(certificate.validity().not_after.timestamp());
    if time < not_before {
        return Err(CertificateError::NotValidYetContext { time, not_before }.into());
    }
    if time > not_after {
        return Err(CertificateError::ExpiredContext { time, not_after }.into());
    }
    Ok(())
}

/// Whether `own` leads through `intermediates` to one of the trust store's `authorities`.
pub fn verify(
    own: &CertificateDer,
    intermediates: &[CertificateDer],
    authorities: &[CertificateDer],
    role: Role,
    now: UnixTime,
) -> Result<(), Error> {
    if intermediates.len() > MAX_INTERMEDIATES {
        return Err(refusal(format!("it came with more than {MAX_INTERMEDIATES} other certificates")));
    }
    let authorities: Vec<_> = authorities.iter().map(parse).collect::<Result<_, _>>()?;
    let mut unused: Vec<_> = intermediates.iter().map(parse).collect::<Result<_, _>>()?;
    let mut current = parse(own)?;
    check_time(&current, now)?;
    check_form(&current)?;
    check_purpose(&current, role)?;
    let mut authorities_below = 0;
    loop {
        let in_store = match find_signer(&current, &authorities) {
            Ok(position) => return check_authority(&authorities[position]),
            Err(error) => error,
        };
        current = unused.swap_remove(find_signer(&current, &unused).or(Err(in_store))?);
        check_time(&current, now)
            .map_err(|_| blame(&current, "is in its chain, and has expired or is not valid yet"))?;
        check_form(&current)?;
        check_intermediate(&current, authorities_below)?;
        authorities_below += 1;
    }
}

/// Two spellings of one name may differ in the types of their strings.
fn is_same(a: &X509Name, b: &X509Name) -> bool {
    a.as_raw() == b.as_raw() || a.to_string() == b.to_string()
}

fn find_signer(certificate: &X509Certificate, candidates: &[X509Certificate]) -> Result<usize, Error> {
    let mut error = CertificateError::UnknownIssuer.into();
    for (position, signer) in
        candidates.iter().enumerate().filter(|(_, it)| is_same(it.subject(), certificate.issuer()))
    {
        let fault = match certificate.verify_signature(Some(signer.public_key())) {
            Ok(()) => return Ok(position),
            Err(_) if is_signed_by_rare_key(certificate, signer) => return Ok(position),
            Err(_) if is_too_short(signer) => "is signed with an RSA key of under 1024 bits".to_owned(),
            Err(X509Error::SignatureUnsupportedAlgorithm) => format!(
                "is signed by the algorithm {}, and that cannot be verified. kraftd knows RSA with SHA-1 or SHA-2, \
                 ECDSA on P-256, P-384 or P-521 with SHA-256 or SHA-384, P-521 with SHA-512, and Ed25519",
                certificate.signature_algorithm.algorithm
            ),
            Err(_) => {
                format!("was not signed by the trusted {:?}, but by another of that name", signer.subject().to_string())
            }
        };
        error = blame(certificate, &fault);
    }
    Err(error)
}

fn is_signed_by_rare_key(certificate: &X509Certificate, signer: &X509Certificate) -> bool {
    let schemes = [
        (oid::OID_PKCS1_SHA256WITHRSA, SignatureScheme::RSA_PKCS1_SHA256),
        (oid::OID_PKCS1_SHA384WITHRSA, SignatureScheme::RSA_PKCS1_SHA384),
        (oid::OID_PKCS1_SHA512WITHRSA, SignatureScheme::RSA_PKCS1_SHA512),
        (oid::OID_SIG_ECDSA_WITH_SHA256, SignatureScheme::ECDSA_NISTP256_SHA256),
        (oid::OID_SIG_ECDSA_WITH_SHA384, SignatureScheme::ECDSA_NISTP384_SHA384),
        (oid::OID_SIG_ECDSA_WITH_SHA512, SignatureScheme::ECDSA_NISTP521_SHA512),
    ];
    let signed = certificate.tbs_certificate.as_ref();
    let found = schemes.into_iter().find(|(algorithm, _)| *algorithm == certificate.signature_algorithm.algorithm);
    found.is_some_and(|(_, scheme)| {
        rare_keys::has_signed(signer.public_key().raw, scheme, signed, &certificate.signature_value.data)
    })
}

/// Whether its key is one that Java refuses too.
pub fn is_too_short(certificate: &X509Certificate) -> bool {
    matches!(certificate.public_key().parsed(), Ok(PublicKey::RSA(key)) if key.key_size() < 1024)
}

fn check_form(certificate: &X509Certificate) -> Result<(), Error> {
    let version = certificate.version();
    let is_old = [X509Version::V1, X509Version::V2].contains(&version);
    let is_sound = (version == X509Version::V3 || is_old && certificate.extensions().is_empty())
        && certificate.signature_algorithm == certificate.signature
        && certificate.extensions_map().is_ok()
        && certificate.subject().iter().next().is_some();
    if !is_sound {
        return Err(blame(certificate, "has no subject, or breaks the rules of X.509"));
    }
    match certificate.extensions().iter().find(|extension| !is_understood(extension)) {
        Some(extension) if matches!(extension.parsed_extension(), ParsedExtension::NameConstraints(_)) => {
            Err(blame(certificate, NAME_CONSTRAINTS))
        }
        Some(extension) => {
            Err(blame(certificate, &format!("has the extension {}, which kraftd cannot honour", extension.oid)))
        }
        None => Ok(()),
    }
}

const NAME_CONSTRAINTS: &str = "has name constraints. The certificates below it break them, or are not of the strict form in which they can be checked";

/// Whether the extension is checked here, or restricts nothing.
fn is_understood(extension: &X509Extension) -> bool {
    use ParsedExtension::*;
    match extension.parsed_extension() {
        BasicConstraints(_) | KeyUsage(_) | ExtendedKeyUsage(_) | SubjectAlternativeName(_) => true,
        CertificatePolicies(policies) => {
            !extension.critical || policies.iter().all(|it| it.policy_qualifiers.is_none())
        }
        NameConstraints(_) | PolicyConstraints(_) | PolicyMappings(_) | ParseError { .. } => false,
        _ => !extension.critical && ![OID_X509_EXT_KEY_USAGE, OID_X509_EXT_EXTENDED_KEY_USAGE].contains(&extension.oid),
    }
}

fn check_purpose(own: &X509Certificate, role: Role) -> Result<(), Error> {
    let is_client = role == Role::Client;
    for extension in own.extensions() {
        let (allows, name) = match extension.parsed_extension() {
            ParsedExtension::KeyUsage(usage) => (usage.digital_signature(), "key usage"),
            ParsedExtension::ExtendedKeyUsage(usage) => {
                (usage.any || if is_client { usage.client_auth } else { usage.server_auth }, "extended key usage")
            }
            ParsedExtension::NSCertType(kind) => {
                (if is_client { kind.ssl_client() } else { kind.ssl_server() }, "Netscape type")
            }
            _ => continue,
        };
        if !allows {
            let role = if is_client { "client" } else { "server" };
            return Err(blame(own, &format!("may not be a TLS {role}'s, as its {name} says")));
        }
    }
    Ok(())
}

fn check_intermediate(certificate: &X509Certificate, authorities_below: u32) -> Result<(), Error> {
    let constraints = certificate.basic_constraints().ok().flatten().map(|it| it.value).filter(|it| it.ca);
    let constraints =
        constraints.ok_or_else(|| blame(certificate, "has signed a certificate of its chain, and is no CA"))?;
    if constraints.path_len_constraint.is_some_and(|most| authorities_below > most) {
        return Err(blame(certificate, "has more CAs below it than its path length allows"));
    }
    check_authority(certificate)
}

fn check_authority(certificate: &X509Certificate) -> Result<(), Error> {
    if !certificate.key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign())) {
        return Err(blame(certificate, "has a key usage that does not allow it to sign certificates"));
    }
    if !matches!(certificate.name_constraints(), Ok(None)) {
        return Err(blame(certificate, NAME_CONSTRAINTS));
    }
    Ok(())
}
