//! SCRAM-SHA-256 and -512 (RFC 5802, KIP-84), for both ends. As in Kafka, a password is used as its bytes.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::{digest, hmac, pbkdf2};
use subtle::ConstantTimeEq;

/// What Kafka accepts for a stored credential, and so what a client accepts from a server.
pub const ITERATIONS: RangeInclusive<i32> = 4096..=16384;
const NO_CHANNEL_BINDING: &str = "n,,";
/// The extension by which a client says that its name is the id of a delegation token.
const TOKEN_EXTENSION: &str = "tokenauth=true";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(i8)]
pub enum Mechanism {
    Sha256 = 1,
    Sha512 = 2,
}

impl Mechanism {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    pub fn from_code(code: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|&mechanism| mechanism as i8 == code)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mechanism| mechanism.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        }
    }

    fn algorithm(self) -> hmac::Algorithm {
        match self {
            Self::Sha256 => hmac::HMAC_SHA256,
            Self::Sha512 => hmac::HMAC_SHA512,
        }
    }

    fn hmac(self, key: &[u8], data: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithm(), key), data).as_ref().to_vec()
    }

    fn hash(self, data: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithm().digest_algorithm(), data).as_ref().to_vec()
    }

    /// The slow step, which only whoever knows the password takes.
    pub fn salt_password(self, password: &[u8], salt: &[u8], iterations: i32) -> Vec<u8> {
        let algorithm = if self == Self::Sha256 { pbkdf2::PBKDF2_HMAC_SHA256 } else { pbkdf2::PBKDF2_HMAC_SHA512 };
        let iterations = NonZeroU32::new(iterations.max(1).unsigned_abs()).unwrap_or(NonZeroU32::MIN);
        let mut salted = vec![0; self.algorithm().digest_algorithm().output_len()];
        pbkdf2::derive(algorithm, iterations, salt, password, &mut salted);
        salted
    }
}

/// What a server keeps of a password.
#[derive(Clone, PartialEq, Eq)]
pub struct Credential {
    pub salt: Vec<u8>,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
    pub iterations: i32,
}

impl Credential {
    pub fn new(mechanism: Mechanism, salted_password: &[u8], salt: &[u8], iterations: i32) -> Self {
        let stored_key = mechanism.hash(&mechanism.hmac(salted_password, b"Client Key"));
        Self { salt: salt.to_vec(), stored_key, server_key: mechanism.hmac(salted_password, b"Server Key"), iterations }
    }
}

/// Why an exchange failed. It is for the log: a client is told only that its credentials are invalid.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ScramError {
    #[error("a SCRAM message is malformed")]
    Malformed,
    #[error("the user {0:?} has no credential for this mechanism")]
    UnknownUser(String),
    #[error("the client asks to act as another user")]
    OtherIdentity,
    #[error("the delegation token {0:?} is unknown or has expired, or this node has no delegation.token.secret.key")]
    UnknownToken(String),
    #[error("the nonce is not the one that was sent")]
    WrongNonce,
    #[error("the password of {0:?} is wrong")]
    WrongPassword(String),
    #[error("the server does not know the password")]
    WrongServer,
}

fn text(message: &[u8]) -> Result<&str, ScramError> {
    std::str::from_utf8(message).map_err(|_| ScramError::Malformed)
}

/// The value of the next attribute, which must be `name`.
fn attribute<'a>(parts: &mut impl Iterator<Item = &'a str>, name: &str) -> Result<&'a str, ScramError> {
    let value = parts.next().and_then(|part| part.strip_prefix(name)?.strip_prefix('='));
    value.filter(|value| !value.is_empty()).ok_or(ScramError::Malformed)
}

fn decode(value: &str) -> Result<Vec<u8>, ScramError> {
    BASE64.decode(value).map_err(|_| ScramError::Malformed)
}

fn unescape(name: &str) -> Result<String, ScramError> {
    let with_commas = name.replace("=2C", ",");
    if with_commas.replace("=3D", "").contains('=') {
        Err(ScramError::Malformed)
    } else {
        Ok(with_commas.replace("=3D", "="))
    }
}

fn xor(a: &[u8], b: &[u8]) -> Vec<u8> {
    a.iter().zip(b).map(|(a, b)| a ^ b).collect()
}

/// Whose password a client says that it knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Claim<'a> {
    User(&'a str),
    /// The delegation token with this id.
    Token(&'a str),
}

/// A server that has answered the client's first message.
#[derive(Clone)]
pub struct Server {
    mechanism: Mechanism,
    user: String,
    credential: Credential,
    nonce: String,
    transcript: String,
}

impl Server {
    /// Takes the client's first message, and gives the challenge. `entropy` must be unpredictable.
    pub fn begin(
        mechanism: Mechanism,
        message: &[u8],
        entropy: u128,
        find: impl FnOnce(Claim) -> Option<Credential>,
    ) -> Result<(Self, Vec<u8>), ScramError> {
        let header = text(message)?.strip_prefix("n,").and_then(|rest| rest.split_once(','));
        let (identity, bare) = header.ok_or(ScramError::Malformed)?;
        let mut parts = bare.split(',');
        let user = unescape(attribute(&mut parts, "n")?)?;
        let nonce = format!("{}{entropy:032x}", attribute(&mut parts, "r")?);
        let is_token = parts.any(|extension| extension.eq_ignore_ascii_case(TOKEN_EXTENSION));
        if !identity.is_empty() && unescape(attribute(&mut [identity].into_iter(), "a")?)? != user {
            return Err(ScramError::OtherIdentity);
        }
        let credential = match is_token {
            true => find(Claim::Token(&user)).ok_or_else(|| ScramError::UnknownToken(user.clone()))?,
            false => find(Claim::User(&user)).ok_or_else(|| ScramError::UnknownUser(user.clone()))?,
        };
        let challenge = format!("r={nonce},s={},i={}", BASE64.encode(&credential.salt), credential.iterations);
        Ok((Self { mechanism, user, credential, nonce, transcript: format!("{bare},{challenge}") }, challenge.into()))
    }

    /// The same exchange with another password, whose credential has the salt and the iterations of the challenge.
    #[must_use]
    pub fn against(self, credential: Credential) -> Self {
        Self { credential, ..self }
    }

    /// Checks the client's proof, and gives the name or the id that it claimed, and the server's own proof.
    pub fn finish(self, message: &[u8]) -> Result<(String, Vec<u8>), ScramError> {
        let Self { mechanism, user, credential, nonce, transcript } = self;
        let (unproven, proof) = text(message)?.rsplit_once(",p=").ok_or(ScramError::Malformed)?;
        let mut parts = unproven.split(',');
        attribute(&mut parts, "c")?;
        if attribute(&mut parts, "r")? != nonce {
            return Err(ScramError::WrongNonce);
        }
        let transcript = format!("{transcript},{unproven}");
        let proof = decode(proof)?;
        let signature = mechanism.hmac(&credential.stored_key, transcript.as_bytes());
        let stored_key = mechanism.hash(&xor(&proof, &signature));
        if proof.len() != signature.len() || !bool::from(stored_key.ct_eq(&credential.stored_key)) {
            return Err(ScramError::WrongPassword(user));
        }
        Ok((user, format!("v={}", BASE64.encode(mechanism.hmac(&credential.server_key, transcript.as_bytes()))).into()))
    }
}

/// A client that has sent its first message.
pub struct Client {
    mechanism: Mechanism,
    nonce: String,
    bare: String,
}

/// The proof that a client expects of the server.
pub struct ServerProof(Vec<u8>);

impl Client {
    /// Gives the first message. `entropy` must be unpredictable.
    pub fn begin(mechanism: Mechanism, claim: Claim, entropy: u128) -> (Self, Vec<u8>) {
        Self::with_nonce(mechanism, claim, format!("{entropy:032x}"))
    }

    fn with_nonce(mechanism: Mechanism, claim: Claim, nonce: String) -> (Self, Vec<u8>) {
        let (name, extensions) = match claim {
            Claim::User(user) => (user, String::new()),
            Claim::Token(id) => (id, format!(",{TOKEN_EXTENSION}")),
        };
        let bare = format!("n={},r={nonce}{extensions}", name.replace('=', "=3D").replace(',', "=2C"));
        let message = format!("{NO_CHANNEL_BINDING}{bare}").into();
        (Self { mechanism, nonce, bare }, message)
    }

    /// Answers the server's challenge.
    pub fn prove(self, challenge: &[u8], password: &[u8]) -> Result<(ServerProof, Vec<u8>), ScramError> {
        let mechanism = self.mechanism;
        let challenge = text(challenge)?;
        let mut parts = challenge.split(',');
        let nonce =
            Some(attribute(&mut parts, "r")?).filter(|it| it.starts_with(&self.nonce)).ok_or(ScramError::WrongNonce)?;
        let salt = decode(attribute(&mut parts, "s")?)?;
        let iterations = attribute(&mut parts, "i")?.parse().ok().filter(|count| ITERATIONS.contains(count));
        let iterations = iterations.ok_or(ScramError::Malformed)?;
        let salted = mechanism.salt_password(password, &salt, iterations);
        let credential = Credential::new(mechanism, &salted, &salt, iterations);
        let unproven = format!("c={},r={nonce}", BASE64.encode(NO_CHANNEL_BINDING));
        let transcript = format!("{},{challenge},{unproven}", self.bare);
        let signature = mechanism.hmac(&credential.stored_key, transcript.as_bytes());
        let proof = BASE64.encode(xor(&mechanism.hmac(&salted, b"Client Key"), &signature));
        let expected = ServerProof(mechanism.hmac(&credential.server_key, transcript.as_bytes()));
        Ok((expected, format!("{unproven},p={proof}").into()))
    }
}

impl ServerProof {
    pub fn check(self, message: &[u8]) -> Result<(), ScramError> {
        let proof = decode(attribute(&mut text(message)?.split(','), "v")?)?;
        if proof.ct_eq(&self.0).into() { Ok(()) } else { Err(ScramError::WrongServer) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log_in(mechanism: Mechanism, user: &str, password: &str) -> Result<String, ScramError> {
        let credential = Credential::new(mechanism, &mechanism.salt_password(b"secret", b"salt", 4096), b"salt", 4096);
        let (client, first) = Client::begin(mechanism, Claim::User(user), 1);
        let (server, challenge) =
            Server::begin(mechanism, &first, 2, |claim| (claim == Claim::User("a,=2C")).then_some(credential))?;
        let (expected, last) = client.prove(&challenge, password.as_bytes())?;
        let (name, proof) = server.finish(&last)?;
        expected.check(&proof).map(|()| name)
    }

    #[test]
    fn only_the_right_user_and_password_get_in() {
        for mechanism in Mechanism::ALL {
            assert_eq!(log_in(mechanism, "a,=2C", "secret"), Ok("a,=2C".to_owned()));
            assert_eq!(log_in(mechanism, "a,=2C", "guess"), Err(ScramError::WrongPassword("a,=2C".to_owned())));
            assert_eq!(log_in(mechanism, "b", "secret"), Err(ScramError::UnknownUser("b".to_owned())));
        }
    }

    #[test]
    fn a_token_is_never_taken_for_the_user_of_the_same_name() {
        let mechanism = Mechanism::Sha256;
        let (_, first) = Client::begin(mechanism, Claim::Token("ann"), 1);
        let only_users =
            |claim: Claim| (claim == Claim::User("ann")).then(|| Credential::new(mechanism, b"p", b"s", 1));
        assert_eq!(Server::begin(mechanism, &first, 2, only_users).err(), Some(ScramError::UnknownToken("ann".into())));
    }

    /// The example of RFC 7677, section 3.
    #[test]
    fn the_client_computes_the_rfcs_proof() {
        let (client, _) = Client::with_nonce(Mechanism::Sha256, Claim::User("user"), "rOprNGfwEbeRWgbNEkqO".to_owned());
        let challenge = b"r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
        let (expected, last) = client.prove(challenge, b"pencil").unwrap();
        assert!(last.ends_with(b",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
        assert_eq!(expected.check(b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="), Ok(()));
    }

    #[test]
    fn a_proof_cannot_be_replayed_in_another_exchange() {
        let mechanism = Mechanism::Sha256;
        let credential = Credential::new(mechanism, &mechanism.salt_password(b"p", b"s", 4096), b"s", 4096);
        let (client, first) = Client::begin(mechanism, Claim::User("a"), 1);
        let begin = |entropy| Server::begin(mechanism, &first, entropy, |_| Some(credential.clone())).unwrap();
        let (_, last) = client.prove(&begin(2).1, b"p").unwrap();
        assert_eq!(begin(3).0.finish(&last), Err(ScramError::WrongNonce));
    }

    #[test]
    fn malformed_first_messages_are_refused() {
        for message in ["", "n,,", "y,,n=a,r=b", "n,,n=a", "n,,n==,r=b", "n,a=b,n=a,r=b"] {
            let begun = Server::begin(Mechanism::Sha256, message.as_bytes(), 1, |_| panic!("{message} was accepted"));
            assert!(begun.is_err());
        }
    }
}
