//! Gives the JWT crate ring's signatures, so that the program needs no second library of them.

use jsonwebtoken::crypto::{CryptoProvider, JwtVerifier, KeyUtils};
use jsonwebtoken::errors::{ErrorKind, Result};
use jsonwebtoken::signature::{self, Verifier};
use jsonwebtoken::{Algorithm, DecodingKey, DecodingKeyKind};
use ring::signature::{self as ring_signature, RsaPublicKeyComponents, UnparsedPublicKey};

static RING: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::UnsupportedAlgorithm.into()),
    verifier_factory: verifier,
    key_utils: KeyUtils::new_unimplemented(),
};

pub(super) fn install() {
    // It fails if it was done before.
    _ = RING.install_default();
}

struct Check {
    algorithm: Algorithm,
    key: DecodingKey,
}

fn verifier(algorithm: &Algorithm, key: &DecodingKey) -> Result<Box<dyn JwtVerifier>> {
    Ok(Box::new(Check { algorithm: *algorithm, key: key.clone() }))
}

impl JwtVerifier for Check {
    fn algorithm(&self) -> Algorithm {
        self.algorithm
    }
}

impl Verifier<Vec<u8>> for Check {
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> std::result::Result<(), signature::Error> {
        let by_rsa = |padding| match self.key.kind() {
            DecodingKeyKind::RsaModulusExponent { n, e } => {
                // Some providers keep the zero with which Java's integers begin.
                let n = n.strip_prefix(&[0]).unwrap_or(n);
                RsaPublicKeyComponents { n, e: &e[..] }.verify(padding, message, signature).is_ok()
            }
            DecodingKeyKind::SecretOrDer(_) => false,
        };
        let by_curve = |curve| match self.key.kind() {
            DecodingKeyKind::SecretOrDer(point) => {
                UnparsedPublicKey::new(curve, point).verify(message, signature).is_ok()
            }
            DecodingKeyKind::RsaModulusExponent { .. } => false,
        };
        let holds = match self.algorithm {
            Algorithm::RS256 => by_rsa(&ring_signature::RSA_PKCS1_2048_8192_SHA256),
            Algorithm::RS384 => by_rsa(&ring_signature::RSA_PKCS1_2048_8192_SHA384),
            Algorithm::RS512 => by_rsa(&ring_signature::RSA_PKCS1_2048_8192_SHA512),
            Algorithm::PS256 => by_rsa(&ring_signature::RSA_PSS_2048_8192_SHA256),
            Algorithm::PS384 => by_rsa(&ring_signature::RSA_PSS_2048_8192_SHA384),
            Algorithm::PS512 => by_rsa(&ring_signature::RSA_PSS_2048_8192_SHA512),
            Algorithm::ES256 => by_curve(&ring_signature::ECDSA_P256_SHA256_FIXED),
            Algorithm::ES384 => by_curve(&ring_signature::ECDSA_P384_SHA384_FIXED),
            _ => false,
        };
        holds.then_some(()).ok_or_else(signature::Error::new)
    }
}
