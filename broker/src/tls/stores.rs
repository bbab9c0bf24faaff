//! Key stores and trust stores: PEM, PKCS#12 and JKS. Their bytes say which, as Java also takes PKCS#12 for JKS.

use anyhow::{Context, anyhow, bail, ensure};
use base64::Engine;
use p12_keystore::{KeyStore, KeyStoreEntry, Pkcs12ImportPolicy};
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;

use super::keys::{Identity, Keys};
use super::{jks, old_ciphers};

/// A store that has been read and not opened.
#[derive(PartialEq)]
pub struct Store {
    /// Where it is from, as the subject of a sentence.
    pub origin: String,
    pub bytes: Vec<u8>,
    pub password: Option<String>,
}

enum Kind {
    Jks,
    Pem,
    Pkcs12,
}

impl Store {
    /// The private keys, with their chains.
    pub fn keys(&self, key_password: Option<&str>, provider: &CryptoProvider) -> anyhow::Result<Keys> {
        let key_password = key_password.or(self.password.as_deref());
        self.identities(key_password).and_then(|all| Keys::new(all, provider)).map_err(|error| self.blame(&error))
    }

    /// Every certificate, as something to trust.
    pub fn certificates(&self) -> anyhow::Result<Vec<CertificateDer<'static>>> {
        let certificates = self.trusted().map_err(|error| self.blame(&error))?;
        ensure!(!certificates.is_empty(), "{} holds no certificate.", self.origin);
        let is_sound = |certificate: &Vec<u8>| x509_parser::parse_x509_certificate(certificate).is_ok();
        ensure!(certificates.iter().all(is_sound), "{} holds a certificate that cannot be read.", self.origin);
        Ok(certificates.into_iter().map(CertificateDer::from).collect())
    }

    fn blame(&self, error: &anyhow::Error) -> anyhow::Error {
        anyhow!("{} cannot be used: {error:#}", self.origin)
    }

    fn kind(&self) -> anyhow::Result<Kind> {
        const DER_SEQUENCE: u8 = 0x30;
        match self.bytes.as_slice() {
            bytes if bytes.starts_with(&jks::MAGIC) => Ok(Kind::Jks),
            [DER_SEQUENCE, 0x80..=0x84, ..] => Ok(Kind::Pkcs12),
            bytes if String::from_utf8_lossy(bytes).contains("-----BEGIN ") => Ok(Kind::Pem),
            _ => bail!("it is neither PEM, PKCS#12 nor JKS"),
        }
    }

    fn identities(&self, key_password: Option<&str>) -> anyhow::Result<Vec<Identity>> {
        Ok(match self.kind()? {
            Kind::Jks => {
                jks::read(&self.bytes, self.password.as_deref())?.identities(key_password.unwrap_or_default())?
            }
            Kind::Pem => pem_identities(&self.bytes, key_password)?,
            Kind::Pkcs12 => {
                let store = self.pkcs12()?;
                let identity = |(_, entry): (_, &KeyStoreEntry)| {
                    let KeyStoreEntry::PrivateKeyChain(entry) = entry else { return None };
                    let chain = entry.certs().iter().map(|certificate| certificate.as_der().to_vec()).collect();
                    Some(Identity { key: entry.key().as_der().to_vec(), chain })
                };
                store.entries().filter_map(identity).collect()
            }
        })
    }

    fn trusted(&self) -> anyhow::Result<Vec<Vec<u8>>> {
        Ok(match self.kind()? {
            Kind::Jks => jks::read(&self.bytes, self.password.as_deref())?.trusted(),
            Kind::Pem => pem_certificates(&pem_blocks(&self.bytes)?),
            // As in Java, a key's own certificate is trusted and the rest of its chain is not.
            Kind::Pkcs12 => {
                let certificate = |(_, entry): (_, &KeyStoreEntry)| match entry {
                    KeyStoreEntry::Certificate(certificate) => Some(certificate.as_der().to_vec()),
                    KeyStoreEntry::PrivateKeyChain(entry) => entry.certs().first().map(|own| own.as_der().to_vec()),
                    KeyStoreEntry::Secret(_) => None,
                };
                self.pkcs12()?.entries().filter_map(certificate).collect()
            }
        })
    }

    fn pkcs12(&self) -> anyhow::Result<KeyStore> {
        let (password, policy) = (self.password.as_deref().unwrap_or_default(), Pkcs12ImportPolicy::Strict);
        KeyStore::from_pkcs12(&self.bytes, password, policy).map_err(|error| match error {
            p12_keystore::error::Error::MacError(_) => anyhow!("its password is wrong"),
            other => anyhow!("it cannot be read as PKCS#12: {other}"),
        })
    }
}

/// Labels and contents. Line breaks count for nothing, since a value in a properties file has lost them.
fn pem_blocks(bytes: &[u8]) -> anyhow::Result<Vec<(String, Vec<u8>)>> {
    let block = |block: &str| {
        let (label, rest) = block.split_once("-----").context("a BEGIN line is cut off")?;
        let (body, _) = rest.split_once("-----END ").context("a block has no END line")?;
        ensure!(
            !body.contains("Proc-Type"),
            "its key has OpenSSL's old encryption. Convert it with `openssl pkcs8 -topk8`"
        );
        let body: String = body.split_whitespace().collect();
        let der = base64::engine::general_purpose::STANDARD.decode(body).ok().context("a block is not base64")?;
        Ok((label.to_owned(), der))
    };
    String::from_utf8_lossy(bytes).split("-----BEGIN ").skip(1).map(block).collect()
}

fn pem_certificates(blocks: &[(String, Vec<u8>)]) -> Vec<Vec<u8>> {
    blocks.iter().filter(|(label, _)| label == "CERTIFICATE").map(|(_, der)| der.clone()).collect()
}

fn pem_identities(bytes: &[u8], password: Option<&str>) -> anyhow::Result<Vec<Identity>> {
    let blocks = pem_blocks(bytes)?;
    let identity = |(label, der): &(String, Vec<u8>)| {
        let key = if label.starts_with("ENCRYPTED") {
            let password = password.context("its key is encrypted. Set ssl.key.password")?;
            let encrypted = EncryptedPrivateKeyInfoRef::try_from(der.as_slice());
            let key = encrypted.and_then(|encrypted| encrypted.decrypt(password)).map(|key| key.as_bytes().to_vec());
            key.ok().or_else(|| old_ciphers::decrypt(der, password)).context(
                "ssl.key.password is wrong, or the key's cipher is neither AES nor one that Java reads. Convert such a \
                 key with `openssl pkcs8 -topk8 -v2 aes256`",
            )?
        } else {
            der.clone()
        };
        Ok(Identity { key, chain: pem_certificates(&blocks) })
    };
    let keys = Vec::from_iter(blocks.iter().filter(|(label, _)| label.ends_with("PRIVATE KEY")));
    ensure!(keys.len() == 1, "it holds {} private keys, and must hold one", keys.len());
    keys.into_iter().map(identity).collect()
}
