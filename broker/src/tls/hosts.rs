//! Whether a certificate is for the host that was called, by Java's rules.

use std::net::IpAddr;

use rustls::pki_types::ServerName;
use rustls::{CertificateError, Error};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;

/// An address must be among the alternative names. So must a host's name, unless they have none: then the common name counts.
pub fn check(certificate: &X509Certificate, called: &ServerName) -> Result<(), Error> {
    let alternatives = certificate.subject_alternative_name().or(Err(CertificateError::BadEncoding))?;
    let mut names = Vec::new();
    let mut addresses = Vec::new();
    for name in alternatives.iter().flat_map(|it| &it.value.general_names) {
        match name {
            GeneralName::DNSName(name) => names.push(*name),
            GeneralName::IPAddress(bytes) => addresses.extend(address(bytes)),
            _ => {}
        }
    }
    if names.is_empty() {
        names.extend(certificate.subject().iter_common_name().last().and_then(|name| name.as_str().ok()));
    }
    let is_for_host = match called {
        ServerName::DnsName(host) => names.iter().any(|pattern| matches(pattern, host.as_ref())),
        ServerName::IpAddress(called) => addresses.contains(&IpAddr::from(*called)),
        _ => false,
    };
    if is_for_host {
        return Ok(());
    }
    let names = names.iter().map(|name| format!("the name {name:?}"));
    let presented = names.chain(addresses.iter().map(|address| format!("the address {address}"))).collect();
    Err(CertificateError::NotValidForNameContext { expected: called.to_owned(), presented }.into())
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

/// A `*` stands for all or a part of the first label, and needs a domain after it.
fn matches(pattern: &str, host: &str) -> bool {
    let pattern = pattern.to_ascii_lowercase();
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    match pattern.split_once('*') {
        Some((before, after)) if !before.contains('.') && after.trim_end_matches('.').contains('.') => {
            host.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)).is_some_and(|part| !part.contains('.'))
        }
        _ => pattern == host,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stays_within_the_first_label() {
        let patterns = ["KAFKA-1.a.b", "*.a.b", "kafka-*.a.b", "*.b", "*", "kafka-1.*.b", "zoo-*.a.b", "kafka*"];
        assert_eq!(
            patterns.map(|it| matches(it, "kafka-1.a.b.")),
            [true, true, true, false, false, false, false, false]
        );
    }
}
