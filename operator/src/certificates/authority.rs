//! A CA, and the certificates that it issues. Everything is PEM text, as Secrets and Kafka hold it.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, RootCertStore};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;

const CA_LIFE: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);
const LIFE: SignedDuration = SignedDuration::from_hours(365 * 24);
/// Certificates and CAs are renewed this long before their end.
const RENEWAL: SignedDuration = SignedDuration::from_hours(120 * 24);
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);

/// A certificate, followed by those of its issuers, and its key. It has no `Debug`, so that no log gets the key.
#[derive(Clone, PartialEq)]
pub struct Certificate {
    pub chain: String,
    pub key: String,
}

/// What a certificate may be used for. A listener's cannot log in, and a user's cannot pose as a broker.
#[derive(Clone, Copy)]
pub enum Purpose {
    Node,
    Server,
    Client,
}

/// Whom a certificate is for.
pub struct Subject<'a> {
    pub name: &'a str,
    pub hosts: BTreeSet<String>,
    pub purpose: Purpose,
}

fn parameters(name: &str, hosts: Vec<String>, life: SignedDuration, now: Timestamp) -> Result<CertificateParams> {
    let date = |at: Timestamp| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(at.as_second().unsigned_abs());
    let mut parameters = CertificateParams::new(hosts)?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    (parameters.not_before, parameters.not_after) = (date(now - CLOCK_SKEW), date(now + life));
    Ok(parameters)
}

pub fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, and is the one library that kraftd uses")]
    Arc::new(rustls::crypto::ring::default_provider())
}

impl Certificate {
    /// A new CA.
    pub fn authority(name: &str, now: Timestamp) -> Result<Self> {
        // While one replaces another both are trusted, and some clients look an issuer up by its name alone.
        let mut parameters = parameters(&format!("{name} {}", now.as_millisecond()), Vec::new(), CA_LIFE, now)?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate()?;
        Ok(Self { chain: parameters.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// Signs a new certificate with this CA.
    pub fn issue(&self, subject: &Subject, now: Timestamp) -> Result<Self> {
        let mut parameters = parameters(subject.name, subject.hosts.iter().cloned().collect(), LIFE, now)?;
        parameters.is_ca = IsCa::ExplicitNoCa;
        parameters.use_authority_key_identifier_extension = true;
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = match subject.purpose {
            Purpose::Node => vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth],
            Purpose::Server => vec![ExtendedKeyUsagePurpose::ServerAuth],
            Purpose::Client => vec![ExtendedKeyUsagePurpose::ClientAuth],
        };
        let key = KeyPair::generate()?;
        let certificate = parameters.signed_by(&key, &self.issuer()?)?;
        Ok(Self { chain: certificate.pem() + &self.chain, key: key.serialize_pem() })
    }

    /// `kept`, while it is from this CA, for this subject and not near its end; otherwise a new one.
    pub fn renew(&self, kept: Option<Self>, subject: &Subject, now: Timestamp) -> Result<Self> {
        let wanted: BTreeSet<_> = subject.hosts.iter().map(|host| canonical(host)).collect();
        let names_fit = |leaf: &X509Certificate| {
            let name = leaf.subject().iter_common_name().next().and_then(|name| name.as_str().ok());
            name == Some(subject.name) && hosts(leaf) == wanted
        };
        let fits = |kept: &Self| {
            kept.chain.ends_with(&self.chain)
                && !kept.is_near_its_end(now)
                && kept.inspect(names_fit).unwrap_or(false)
                && kept.has_its_key()
        };
        kept.filter(fits).map_or_else(|| self.issue(subject, now), Ok)
    }

    fn issuer(&self) -> Result<Issuer<'static, KeyPair>> {
        let key = KeyPair::from_pem(&self.key).context("its key is of a kind that cannot sign")?;
        Ok(Issuer::from_ca_cert_der(&self.leaf()?, key)?)
    }

    pub fn leaf(&self) -> Result<CertificateDer<'static>> {
        CertificateDer::from_pem_slice(self.chain.as_bytes()).ok().context("it holds no certificate")
    }

    /// The first certificate alone. Trusting a CA's own issuers would admit all that they have signed.
    pub fn leaf_pem(&self) -> &str {
        const END: &str = "-----END CERTIFICATE-----";
        self.chain.find(END).map_or("", |start| &self.chain[..start + END.len()])
    }

    fn inspect<T>(&self, look: impl FnOnce(&X509Certificate) -> T) -> Result<T> {
        Ok(look(&x509_parser::parse_x509_certificate(&self.leaf()?).ok().context("its certificate is damaged")?.1))
    }

    /// In seconds since 1970.
    pub fn end(&self) -> Option<i64> {
        self.inspect(|leaf| leaf.validity().not_after.timestamp()).ok()
    }

    pub fn is_near_its_end(&self, now: Timestamp) -> bool {
        self.end().is_none_or(|end| end <= (now + RENEWAL).as_second())
    }

    pub fn hosts(&self) -> BTreeSet<String> {
        self.inspect(hosts).unwrap_or_default()
    }

    pub fn fingerprint(&self) -> String {
        self.leaf().map(|leaf| super::seal::fingerprint(&leaf)).unwrap_or_default()
    }

    pub fn has_its_key(&self) -> bool {
        self.certified_key().is_ok()
    }

    /// Apache Kafka reads no other form of key, and cert-manager by default writes PKCS#1 or SEC 1. One that cannot be
    /// read stays as it is, for [`Self::check`] to name.
    pub fn with_pkcs8_key(self) -> Self {
        Self { key: self.wrapped_key().unwrap_or(self.key), chain: self.chain }
    }

    /// PKCS#8 is the older forms behind the name of their algorithm, which the certificate has too (RFC 5208).
    fn wrapped_key(&self) -> Option<String> {
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).ok();
        let key = key.filter(|key| !matches!(key, PrivateKeyDer::Pkcs8(_)) && self.has_its_key())?;
        let public_key = self.inspect(|leaf| leaf.public_key().raw.to_vec()).ok()?;
        let algorithm = yasna::parse_der(&public_key, |reader| {
            reader.read_sequence(|fields| {
                let algorithm = fields.next().read_der()?;
                fields.next().read_der()?;
                Ok(algorithm)
            })
        });
        let algorithm = algorithm.ok()?;
        let wrapped = yasna::construct_der(|writer| {
            writer.write_sequence(|fields| {
                fields.next().write_u8(0);
                fields.next().write_der(&algorithm);
                fields.next().write_bytes(key.secret_der());
            });
        });
        let lines = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        Some(pem::encode_config(&pem::Pem::new("PRIVATE KEY", wrapped), lines))
    }

    fn certified_key(&self) -> Result<CertifiedKey> {
        self.leaf()?;
        let chain = CertificateDer::pem_slice_iter(self.chain.as_bytes()).collect::<Result<_, _>>();
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).ok().context("it holds no key")?;
        CertifiedKey::from_der(chain.ok().context("its chain is damaged")?, key, &provider())
            .context("its key is not that of its certificate")
    }

    /// Checks one that a user has supplied.
    pub fn check(&self, now: Timestamp) -> Result<()> {
        self.certified_key()?;
        ensure!(self.inspect(|leaf| leaf.validity().not_after.timestamp() > now.as_second())?, "it has expired");
        Ok(())
    }

    /// Checks a CA that a user has supplied.
    pub fn check_authority(&self, now: Timestamp) -> Result<()> {
        self.check(now)?;
        ensure!(self.inspect(|leaf| leaf.is_ca())?, "its certificate is not that of a CA");
        self.issuer().map(drop)
    }

    /// As a key store for Kafka: the key, and then the chain.
    pub fn to_store(&self) -> String {
        format!("{}\n{}", self.key.trim_end(), self.chain)
    }

    pub fn from_store(store: &str) -> Option<Self> {
        let (key, chain) = store.split_at(store.find("-----BEGIN CERTIFICATE-----")?);
        Some(Self { chain: chain.to_owned(), key: key.to_owned() })
    }

    /// For calling, as this certificate, the servers of the CAs in `trusted`.
    pub fn client_config(&self, trusted: &str) -> Result<Arc<ClientConfig>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(trusted.as_bytes()).flatten());
        let config = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let identity = Arc::new(rustls::sign::SingleCertAndKey::from(self.certified_key()?));
        let mut config = config.with_root_certificates(roots).with_client_cert_resolver(identity);
        // A resumed session would show the certificate that the node had before.
        config.resumption = rustls::client::Resumption::disabled();
        Ok(Arc::new(config))
    }
}

/// An IPv6 address has many spellings.
fn canonical(host: &str) -> String {
    host.parse::<IpAddr>().map_or_else(|_| host.to_owned(), |address| address.to_string())
}

fn hosts(certificate: &X509Certificate) -> BTreeSet<String> {
    let host = |name: &GeneralName| match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(bytes) => {
            let address =
                <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
            Some(address.ok()?.to_string())
        }
        _ => None,
    };
    let names = certificate.subject_alternative_name().ok().flatten();
    names.iter().flat_map(|names| &names.value.general_names).filter_map(host).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: SignedDuration = SignedDuration::from_hours(24);

    fn server(hosts: &[&str]) -> Subject<'static> {
        Subject { name: "broker", hosts: hosts.iter().map(|&host| host.to_owned()).collect(), purpose: Purpose::Server }
    }

    #[test]
    fn a_certificate_is_kept_until_its_ca_or_its_names_change_or_its_end_is_near() {
        let now = Timestamp::UNIX_EPOCH + DAY;
        let [authority, other] = ["a", "b"].map(|name| Certificate::authority(name, now).unwrap());
        let names = ["kafka.example", "192.0.2.1", "2001:db8:0::1"];
        let stored = authority.issue(&server(&names), now).unwrap().to_store();
        let is_kept = |authority: &Certificate, hosts: &[&str], days| {
            authority.renew(Certificate::from_store(&stored), &server(hosts), now + DAY * days).unwrap().to_store()
                == stored
        };
        assert!(is_kept(&authority, &names, 240));
        assert!(!is_kept(&authority, &names, 250));
        assert!(!is_kept(&authority, &names[1..], 0));
        assert!(!is_kept(&other, &names, 0));
    }

    fn openssl(directory: &std::path::Path, arguments: &str) -> String {
        let mut command = std::process::Command::new("openssl");
        let output = command.args(arguments.split(' ')).current_dir(directory).output().expect("openssl is installed");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    fn a_key_in_an_older_form_becomes_the_same_key_in_pkcs8() {
        for (make, form) in [("genrsa -traditional 2048", "RSA"), ("ecparam -genkey -name prime256v1", "EC")] {
            let directory = tempfile::tempdir().unwrap();
            let run = |arguments| openssl(directory.path(), arguments);
            let key = run(make);
            assert!(key.contains(&format!("BEGIN {form} PRIVATE KEY")));
            std::fs::write(directory.path().join("old"), &key).unwrap();
            let chain = run("req -x509 -key old -subj /CN=test -addext basicConstraints=critical,CA:TRUE");
            let converted = Certificate { chain, key }.with_pkcs8_key();
            assert!(converted.key.starts_with("-----BEGIN PRIVATE KEY-----\n"));
            std::fs::write(directory.path().join("new"), &converted.key).unwrap();
            assert_eq!(run("pkey -in new -text -noout"), run("pkey -in old -text -noout"));
            converted.check_authority(Timestamp::now()).unwrap();
            assert!(converted.clone().with_pkcs8_key() == converted);
        }
    }

    #[test]
    fn a_supplied_certificate_is_checked() {
        let now = Timestamp::UNIX_EPOCH + DAY;
        let authority = Certificate::authority("a", now).unwrap();
        let leaf = authority.issue(&server(&[]), now).unwrap();
        let complaint = |outcome: Result<()>| outcome.unwrap_err().to_string();
        assert!(authority.check_authority(now).is_ok() && leaf.check(now).is_ok());
        assert_eq!(complaint(leaf.check_authority(now)), "its certificate is not that of a CA");
        assert_eq!(complaint(leaf.check(now + DAY * 400)), "it has expired");
        let mismatched = Certificate { key: authority.key, ..leaf };
        assert_eq!(complaint(mismatched.check(now)), "its key is not that of its certificate");
        assert_eq!(complaint(Certificate { chain: "text".into(), ..mismatched }.check(now)), "it holds no certificate");
    }
}
