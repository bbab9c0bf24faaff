//! Java's own key store format: a list of entries, each a key with its chain or a trusted certificate, and a digest.

use anyhow::{Context, bail, ensure};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN, digest};
use x509_parser::asn1_rs::{Any, FromDer};

use super::keys::Identity;

pub const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
/// The format mixes these words into its digest.
const DIGEST_SALT: &[u8] = b"Mighty Aphrodite";
const KEY_ENTRY: usize = 1;
const CERTIFICATE_ENTRY: usize = 2;

/// A store's entries. A trusted certificate is a chain of one with no key.
pub struct Entries<'a>(Vec<Entry<'a>>);

struct Entry<'a> {
    protected_key: Option<&'a [u8]>,
    chain: Vec<Vec<u8>>,
}

/// As in Java, the digest is checked only if there is a password.
pub fn read<'a>(bytes: &'a [u8], password: Option<&str>) -> anyhow::Result<Entries<'a>> {
    let (body, stored) = bytes.split_last_chunk::<SHA1_OUTPUT_LEN>().context("it is cut off")?;
    if let Some(password) = password {
        ensure!(sha1(password, &[DIGEST_SALT, body]) == stored, "its password is wrong, or it is damaged");
    }
    let mut rest = Cursor(body);
    rest.take(MAGIC.len())?;
    ensure!(rest.number(4)? == 2, "it is of a JKS version other than 2");
    (0..rest.number(4)?).map(|_| rest.entry()).collect::<Result<_, _>>().map(Entries)
}

impl Entries<'_> {
    pub fn identities(self, key_password: &str) -> anyhow::Result<Vec<Identity>> {
        let keys = self.0.into_iter().filter_map(|entry| Some((entry.protected_key?, entry.chain)));
        let identity = |(protected, chain)| Some(Identity { key: recover(protected, key_password)?, chain });
        keys.map(identity).collect::<Option<_>>().context("ssl.key.password is wrong")
    }

    /// As in Java, a key's own certificate is trusted too.
    pub fn trusted(self) -> Vec<Vec<u8>> {
        self.0.into_iter().filter_map(|entry| entry.chain.into_iter().next()).collect()
    }
}

/// A key is stored as a salt, the key XORed with a chain of digests that starts from the salt, and the key's digest.
fn recover(protected: &[u8], password: &str) -> Option<Vec<u8>> {
    let (_, sequence) = Any::from_der(protected).ok()?;
    let (rest, _algorithm) = Any::from_der(sequence.data).ok()?;
    let (_, octets) = Any::from_der(rest).ok()?;
    let (salt, rest) = octets.data.split_first_chunk::<SHA1_OUTPUT_LEN>()?;
    let (masked, check) = rest.split_last_chunk::<SHA1_OUTPUT_LEN>()?;
    let digests = std::iter::successors(Some(salt.to_vec()), |previous| Some(sha1(password, &[previous])));
    let key: Vec<u8> = masked.iter().zip(digests.skip(1).flatten()).map(|(byte, mask)| byte ^ mask).collect();
    (sha1(password, &[&key]) == check).then_some(key)
}

fn sha1(password: &str, parts: &[&[u8]]) -> Vec<u8> {
    let input: Vec<u8> = password.encode_utf16().flat_map(u16::to_be_bytes).chain(parts.concat()).collect();
    digest(&SHA1_FOR_LEGACY_USE_ONLY, &input).as_ref().to_vec()
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, len: usize) -> anyhow::Result<&'a [u8]> {
        self.0.split_off(..len).context("it is cut off")
    }

    fn number(&mut self, width: usize) -> anyhow::Result<usize> {
        Ok(self.take(width)?.iter().fold(0, |number, byte| number << 8 | usize::from(*byte)))
    }

    /// Bytes that follow their length, which is `width` bytes wide.
    fn sized(&mut self, width: usize) -> anyhow::Result<&'a [u8]> {
        let len = self.number(width)?;
        self.take(len)
    }

    fn entry(&mut self) -> anyhow::Result<Entry<'a>> {
        let (kind, _alias, _created_ms) = (self.number(4)?, self.sized(2)?, self.take(8)?);
        let (protected_key, certificates) = match kind {
            KEY_ENTRY => (Some(self.sized(4)?), self.number(4)?),
            CERTIFICATE_ENTRY => (None, 1),
            _ => bail!("it has an entry of an unknown kind"),
        };
        let certificate = |_| self.sized(2).and_then(|_type| self.sized(4)).map(<[u8]>::to_vec);
        Ok(Entry { protected_key, chain: (0..certificates).map(certificate).collect::<Result<_, _>>()? })
    }
}
