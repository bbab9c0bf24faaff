//! SASL PLAIN (RFC 4616), against the users that a JAAS entry lists as `user_NAME="PASSWORD"`.

use subtle::ConstantTimeEq;

use crate::Jaas;

pub const NAME: &str = "PLAIN";

/// The client's one message.
pub fn message(user: &str, password: &str) -> Vec<u8> {
    format!("\0{user}\0{password}").into()
}

/// Whether `users` lists `user`.
pub fn has_user(user: &str, users: &Jaas) -> bool {
    users.option(&format!("user_{user}")).is_some()
}

/// The user's name, if `message` holds the right password and asks for no other identity.
pub fn check(message: &[u8], users: &Jaas) -> Option<String> {
    let parts: Vec<_> = std::str::from_utf8(message).ok()?.splitn(4, '\0').collect();
    let [identity, user, password] = parts[..] else { return None };
    let expected = users.option(&format!("user_{user}"))?;
    let matches = bool::from(expected.as_bytes().ct_eq(password.as_bytes()));
    (matches && !user.is_empty() && !password.is_empty() && ["", user].contains(&identity)).then(|| user.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_listed_user_with_its_password_gets_in_as_itself() {
        let users: Jaas = r#"m required user_ann="secret" user_bob="";"#.parse().unwrap();
        assert_eq!(check(&message("ann", "secret"), &users), Some("ann".to_owned()));
        for wrong in ["\0ann\0guess", "\0eve\0secret", "bob\0ann\0secret", "\0bob\0", "\0ann\0secret\0", "ann"] {
            assert_eq!(check(wrong.as_bytes(), &users), None, "{wrong:?}");
        }
    }
}
