//! The RSA keys that wrap each segment's own key, with OAEP and SHA3-512.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::pkcs8::{DecodePrivateKey, DecodePublicKey};
use rsa::traits::PublicKeyParts;
use rsa::{PrivateKey, PublicKey};
use sha3::Sha3_512;

use super::chance::Chance;

/// A key of 32 bytes, and OAEP's two hashes and two bytes.
const LEAST_MODULUS_BYTES: usize = 32 + 2 * 64 + 2;

/// The default has no keys, and encrypts nothing.
#[derive(Clone, Default)]
pub struct Keyring {
    /// By the id of their pair.
    private: BTreeMap<String, Arc<PrivateKey>>,
    for_new_copies: Option<(String, PublicKey)>,
}

impl Keyring {
    /// Lets copies be read that were written with the pair `id`. An error says what is wrong with the file.
    pub fn add(&mut self, id: &str, private_pem: &[u8]) -> Result<(), String> {
        let der = der(private_pem).unwrap_or_default();
        let key = PrivateKey::from_pkcs8_der(&der).or_else(|_| PrivateKey::from_pkcs1_der(&der));
        let key = key.map_err(|_| "it is not an RSA private key in PEM, without a password")?;
        self.private.insert(id.to_owned(), Arc::new(key));
        Ok(())
    }

    /// Has new copies encrypted with a pair whose private key was added.
    pub fn encrypt_with(&mut self, id: &str, public_pem: &[u8]) -> Result<(), String> {
        let key = PublicKey::from_public_key_der(&der(public_pem).unwrap_or_default());
        let key = key.map_err(|_| "it is not an RSA public key in PEM")?;
        if self.private.get(id).is_none_or(|private| private.to_public_key() != key) {
            return Err("it does not belong to the pair's private key, so no copy could be read again".to_owned());
        }
        if key.size() < LEAST_MODULUS_BYTES {
            return Err(format!("it has {} bits, which is too few. Use a pair of 2048 or more", key.size() * 8));
        }
        self.for_new_copies = Some((id.to_owned(), key));
        Ok(())
    }

    pub(super) fn encrypts(&self) -> bool {
        self.for_new_copies.is_some()
    }

    /// `ID:BASE64`, as a manifest has it.
    pub(super) fn wrap(&self, secret: &[u8], chance: &Chance) -> Result<String, String> {
        let (id, key) = self.for_new_copies.as_ref().ok_or("no key pair is chosen")?;
        let wrapped = key.oaep_encrypt_with_rng::<Sha3_512, _>(&mut chance.clone(), secret);
        Ok(format!("{id}:{}", BASE64_STANDARD.encode(wrapped.map_err(|error| error.to_string())?)))
    }

    pub(super) fn open(&self, wrapped: &str, chance: &Chance) -> Result<Vec<u8>, String> {
        let (id, secret) = wrapped.rsplit_once(':').ok_or("its data key names no key pair")?;
        let key = self.private.get(id).ok_or_else(|| {
            format!("it is encrypted with the key pair {id:.100}, which is not in rsm.config.encryption.key.pairs")
        })?;
        let secret = BASE64_STANDARD.decode(secret).ok();
        let secret = secret.and_then(|it| key.oaep_decrypt_with_rng::<Sha3_512, _>(&mut chance.clone(), &it).ok());
        secret.ok_or_else(|| format!("the private key of the pair {id} does not open its data key"))
    }
}

/// The first block of a PEM file. Like Java's reader, it takes lines of any length.
fn der(file: &[u8]) -> Option<Vec<u8>> {
    pem::parse(file).ok().map(pem::Pem::into_contents)
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let chosen = self.for_new_copies.as_ref().map(|(id, _)| id);
        f.debug_struct("Keyring").field("pairs", &self.private.keys()).field("for_new_copies", &chosen).finish()
    }
}
