//! The keys that Java has and ring lacks: ECDSA on P-521, RSA of under 2048 bits, and an own RSA key of over 4096.

use std::sync::Arc;

use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePublicKey};
use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::sha2::{Digest, Sha256, Sha384, Sha512};
use rsa::traits::PublicKeyParts;
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme as Scheme};

/// ring checks the keys from this size up. Like Java, the crate `rsa` reads none of under 1024 bits.
const USUAL_RSA_BYTES: usize = 256;

/// Whether `key`, a SubjectPublicKeyInfo of one of these kinds, has signed `message`. The scheme does not fix the curve.
pub fn has_signed(key: &[u8], scheme: Scheme, message: &[u8], signature: &[u8]) -> bool {
    if let Ok(key) = p521::ecdsa::VerifyingKey::from_public_key_der(key) {
        let digest = match scheme {
            Scheme::ECDSA_NISTP256_SHA256 => Sha256::digest(message).to_vec(),
            Scheme::ECDSA_NISTP384_SHA384 => Sha384::digest(message).to_vec(),
            Scheme::ECDSA_NISTP521_SHA512 => Sha512::digest(message).to_vec(),
            _ => return false,
        };
        return p521::ecdsa::Signature::from_der(signature).is_ok_and(|it| key.verify_prehash(&digest, &it).is_ok());
    }
    let key = rsa::PublicKey::from_public_key_der(key).ok().filter(|key| key.size() < USUAL_RSA_BYTES);
    key.is_some_and(|key| match scheme {
        Scheme::RSA_PKCS1_SHA256 => key.pkcs1v15_verify::<Sha256>(message, signature).is_ok(),
        Scheme::RSA_PKCS1_SHA384 => key.pkcs1v15_verify::<Sha384>(message, signature).is_ok(),
        Scheme::RSA_PKCS1_SHA512 => key.pkcs1v15_verify::<Sha512>(message, signature).is_ok(),
        Scheme::RSA_PSS_SHA256 => key.pss_verify::<Sha256>(message, signature).is_ok(),
        Scheme::RSA_PSS_SHA384 => key.pss_verify::<Sha384>(message, signature).is_ok(),
        Scheme::RSA_PSS_SHA512 => key.pss_verify::<Sha512>(message, signature).is_ok(),
        _ => false,
    })
}

/// A private key in PKCS#8, PKCS#1 or SEC1.
pub fn load(der: &[u8]) -> Option<Arc<dyn SigningKey>> {
    let elliptic = p521::SecretKey::from_pkcs8_der(der).ok().or_else(|| p521::SecretKey::from_sec1_der(der).ok());
    let (public, private) = if let Some(key) = elliptic {
        (key.public_key().to_public_key_der(), Private::P521(key.into()))
    } else {
        let key = rsa::PrivateKey::from_pkcs8_der(der).ok().or_else(|| rsa::PrivateKey::from_pkcs1_der(der).ok())?;
        (rsa::PublicKey::from(&key).to_public_key_der(), Private::Rsa(key))
    };
    Some(Arc::new(Key { public: public.ok()?.into_vec(), private: Arc::new(private) }))
}

#[derive(Debug)]
enum Private {
    P521(p521::ecdsa::SigningKey),
    Rsa(rsa::PrivateKey),
}

#[derive(Debug)]
struct Key {
    public: Vec<u8>,
    private: Arc<Private>,
}

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[Scheme]) -> Option<Box<dyn Signer>> {
        let own: &[Scheme] = match *self.private {
            Private::P521(_) => &[Scheme::ECDSA_NISTP521_SHA512],
            Private::Rsa(_) => &[Scheme::RSA_PSS_SHA256, Scheme::RSA_PKCS1_SHA256],
        };
        let scheme = *own.iter().find(|scheme| offered.contains(scheme))?;
        Some(Box::new(Chosen { private: self.private.clone(), scheme }))
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(self.public.as_slice().into())
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        match *self.private {
            Private::P521(_) => SignatureAlgorithm::ECDSA,
            Private::Rsa(_) => SignatureAlgorithm::RSA,
        }
    }
}

#[derive(Debug)]
struct Chosen {
    private: Arc<Private>,
    scheme: Scheme,
}

impl Signer for Chosen {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature = match &*self.private {
            Private::P521(key) => {
                key.try_sign(message).ok().map(|it: p521::ecdsa::DerSignature| it.as_bytes().to_vec())
            }
            Private::Rsa(key) if self.scheme == Scheme::RSA_PSS_SHA256 => key.pss_sign::<Sha256>(message).ok(),
            Private::Rsa(key) => key.pkcs1v15_sign::<Sha256>(message).ok(),
        };
        signature.ok_or_else(|| rustls::Error::General("this side's key could not sign".to_owned()))
    }

    fn scheme(&self) -> Scheme {
        self.scheme
    }
}
