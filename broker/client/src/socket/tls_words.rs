//! Why TLS failed, in words. rustls gives most causes as the names of its types.

use std::io;

use rustls::{AlertDescription as Alert, CertificateError, Error, InvalidMessage, PeerIncompatible};

/// The same failure with its cause spelt out, if that lies in TLS.
pub fn explain_tls(error: io::Error) -> io::Error {
    let words = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        None => return error,
        Some(Error::InvalidMessage(InvalidMessage::InvalidContentType)) => {
            "the other side does not speak TLS: check its security.protocol".to_owned()
        }
        Some(Error::DecryptError) => "a TLS record cannot be decrypted".to_owned(),
        Some(cause) => format!("the TLS handshake failed: {}", handshake(cause)),
    };
    io::Error::new(error.kind(), words)
}

fn handshake(error: &Error) -> String {
    match error {
        Error::InvalidCertificate(fault) => format!("invalid peer certificate: {}", certificate(fault)),
        Error::NoCertificatesPresented => "peer sent no certificates. A client withholds one that is not from a CA in \
            this trust store, or whose key is not RSA, ECDSA or Ed25519"
            .to_owned(),
        Error::PeerIncompatible(lack) => format!("the two sides have no {} in common", lacking(lack)),
        Error::AlertReceived(it) => format!("the other side {} (alert {})", alert(*it), u8::from(*it)),
        Error::InvalidMessage(detail) => format!("the other side sent a malformed message ({detail:?})"),
        Error::PeerMisbehaved(detail) => format!("the other side broke the rules of TLS ({detail:?})"),
        other => other.to_string(),
    }
}

fn certificate(fault: &CertificateError) -> String {
    use CertificateError::*;
    let words = match fault {
        Other(cause) => return cause.to_string(),
        ExpiredContext { .. }
        | NotValidYetContext { .. }
        | NotValidForNameContext { .. }
        | InvalidPurposeContext { .. } => {
            return fault.to_string();
        }
        BadEncoding => "it cannot be read as X.509",
        Expired => "it has expired",
        NotValidYet => "it is not valid yet",
        UnknownIssuer => {
            "no CA in the trust store has signed it, directly or through the certificates that came with it"
        }
        BadSignature => "a signature does not match its key",
        NotValidForName => "it is not valid for the name that was called",
        InvalidPurpose => "its extended key usage does not allow this",
        UnhandledCriticalExtension => "it has a critical extension of an unknown kind",
        UnsupportedSignatureAlgorithmContext { .. } | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "it is signed by an algorithm that kraftd lacks"
        }
        other => return format!("it was not accepted ({other:?})"),
    };
    words.to_owned()
}

fn lacking(lack: &PeerIncompatible) -> &'static str {
    use PeerIncompatible::*;
    match lack {
        NoCipherSuitesInCommon => "cipher suite that fits the server's key",
        NoKxGroupsInCommon | NoEcPointFormatsInCommon | NamedGroupsExtensionRequired => "curve for the key exchange",
        NoSignatureSchemesInCommon | NoCertificateRequestSignatureSchemesInCommon => "kind of key and signature",
        ServerDoesNotSupportTls12Or13
        | ServerTlsVersionIsDisabledByOurConfig
        | SignatureAlgorithmsExtensionRequired
        | SupportedVersionsExtensionRequired
        | Tls12NotOffered
        | Tls12NotOfferedOrEnabled => "version of TLS",
        _ => "set of TLS extensions",
    }
}

fn alert(alert: Alert) -> &'static str {
    match alert {
        Alert::UnknownCA => "does not trust the CA of this side's certificate",
        Alert::CertificateExpired => "finds this side's certificate expired, or not valid yet",
        Alert::CertificateRequired => "needs a certificate, and this side sent none",
        Alert::BadCertificate
        | Alert::CertificateUnknown
        | Alert::UnsupportedCertificate
        | Alert::CertificateRevoked => "refused this side's certificate, and its log may say why",
        Alert::ProtocolVersion => "has none of this side's versions of TLS",
        Alert::HandshakeFailure | Alert::InsufficientSecurity => {
            "found no cipher suite, key or certificate to agree on"
        }
        Alert::DecryptError => "found a signature that does not match",
        _ => "broke it off",
    }
}
