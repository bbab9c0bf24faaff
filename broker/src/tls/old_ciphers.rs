//! PKCS#8 keys under the ciphers from before PBES2. On Java 17, Apache Kafka can read no other encrypted key.

use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit, StreamCipher};
use md5::{Digest, Md5};
use pkcs12::kdf::{Pkcs12KeyType, derive_key_utf8};

/// Far above what any tool picks, and a bound on the work that a file can ask for.
const MAX_ITERATIONS: i32 = 1_000_000;
const IV_BYTES: usize = 8;

/// The key in `encrypted`. `None` if the password is wrong, or the cipher is none of these.
pub fn decrypt(encrypted: &[u8], password: &str) -> Option<Vec<u8>> {
    let (scheme, salt, iterations, data) = yasna::parse_der(encrypted, |reader| {
        reader.read_sequence(|fields| {
            let (scheme, (salt, iterations)) = fields.next().read_sequence(|algorithm| {
                let scheme = algorithm.next().read_oid()?;
                Ok((scheme, algorithm.next().read_sequence(|it| Ok((it.next().read_bytes()?, it.next().read_i32()?)))?))
            })?;
            Ok((scheme, salt, iterations, fields.next().read_bytes()?))
        })
    })
    .ok()?;
    if !(1..=MAX_ITERATIONS).contains(&iterations) {
        return None;
    }
    let derive = |purpose, bytes| derive_key_utf8::<sha1::Sha1>(password, &salt, purpose, iterations, bytes).ok();
    let key = |bytes| derive(Pkcs12KeyType::EncryptionKey, bytes);
    let iv = || derive(Pkcs12KeyType::Iv, IV_BYTES);
    // The schemes of PKCS#5 and of PKCS#12 (RFC 8018, RFC 7292).
    let plain = match scheme.components().strip_prefix(&[1, 2, 840, 113549, 1])? {
        [5, 3] => {
            let first = Md5::digest([password.as_bytes(), &salt].concat());
            let derived = (1..iterations).fold(first, |digest, _| Md5::digest(digest));
            let (key, iv) = derived.split_at(IV_BYTES);
            in_blocks::<des::Des>(key, iv, &data)
        }
        [12, 1, 1] => as_stream(&key(16)?, data),
        [12, 1, 2] => as_stream(&key(5)?, data),
        [12, 1, 3] => in_blocks::<des::TdesEde3>(&key(24)?, &iv()?, &data),
        [12, 1, 5] => in_blocks::<rc2::Rc2>(&key(16)?, &iv()?, &data),
        [12, 1, 6] => in_blocks::<rc2::Rc2>(&key(5)?, &iv()?, &data),
        _ => None,
    };
    // None of these ciphers notices a wrong password by itself.
    plain.filter(|plain| pkcs8::PrivateKeyInfoRef::try_from(plain.as_slice()).is_ok())
}

fn in_blocks<Cipher: KeyInit + BlockCipherDecrypt>(key: &[u8], iv: &[u8], data: &[u8]) -> Option<Vec<u8>> {
    cbc::Decryptor::<Cipher>::new_from_slices(key, iv).ok()?.decrypt_padded_vec::<Pkcs7>(data).ok()
}

fn as_stream(key: &[u8], mut data: Vec<u8>) -> Option<Vec<u8>> {
    rc4::Rc4::new_from_slice(key).ok()?.apply_keystream(&mut data);
    Some(data)
}
