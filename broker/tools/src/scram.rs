//! The value of `--add-scram`: `MECHANISM=[name=USER,password=PASSWORD]`. No error repeats any of it.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kraftd_auth::scram::{Credential, ITERATIONS, Mechanism};
use kraftd_protocol::UserScramCredentialRecord;

const FORM: &str = "expected SCRAM-SHA-256=[name=USER,password=PASSWORD], or SCRAM-SHA-512; \
                    iterations=N, salt=BASE64 and saltedpassword=BASE64 may be there too";

/// The record for one user and mechanism.
pub(crate) fn record(text: &str, rng: &mut fastrand::Rng) -> anyhow::Result<UserScramCredentialRecord> {
    let (mechanism, fields) = text.trim().split_once('=').context(FORM)?;
    let mechanism = Mechanism::from_name(mechanism).context(FORM)?;
    let mut fields = parse(fields.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).context(FORM)?)?;
    let mut base64 =
        |key| fields.remove(key).map(|text| STANDARD.decode(text).ok().with_context(|| format!("{key} is not base64")));
    let salt = base64("salt").transpose()?;
    let salted_password = base64("saltedpassword").transpose()?;
    let name = fields.remove("name").filter(|name| !name.is_empty()).context("it has no name")?;
    let (least, most) = ITERATIONS.into_inner();
    let iterations = fields.remove("iterations").map_or(Some(least), |text| text.parse().ok());
    let iterations = iterations.filter(|count| ITERATIONS.contains(count));
    let iterations = iterations.with_context(|| format!("iterations must be from {least} to {most}"))?;
    ensure!(salt.is_some() || salted_password.is_none(), "saltedpassword needs the salt that it was made with");
    let salt = salt.unwrap_or_else(|| rng.u128(..).to_be_bytes().into());
    let salted_password = match (fields.remove("password"), salted_password) {
        (Some(password), None) if !password.is_empty() => {
            mechanism.salt_password(password.as_bytes(), &salt, iterations)
        }
        (None, Some(salted_password)) => salted_password,
        _ => bail!("it must have either a password or a saltedpassword"),
    };
    ensure!(fields.is_empty(), FORM);
    let Credential { salt, stored_key, server_key, .. } =
        Credential::new(mechanism, &salted_password, &salt, iterations);
    Ok(UserScramCredentialRecord {
        name: name.to_owned(),
        mechanism: mechanism as i8,
        salt: salt.into(),
        stored_key: stored_key.into(),
        server_key: server_key.into(),
        iterations,
        ..Default::default()
    })
}

/// A value in double quotes may hold commas.
fn parse(mut rest: &str) -> anyhow::Result<BTreeMap<&str, &str>> {
    let mut fields = BTreeMap::new();
    while !rest.is_empty() {
        let (key, after) = rest.split_once('=').context(FORM)?;
        let (value, after) = match after.strip_prefix('"') {
            Some(quoted) => quoted.split_once("\",").or_else(|| Some((quoted.strip_suffix('"')?, ""))).context(FORM)?,
            None => after.split_once(',').unwrap_or((after, "")),
        };
        ensure!(fields.insert(key.trim(), value).is_none(), "it has a field twice");
        rest = after;
    }
    Ok(fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> Result<UserScramCredentialRecord, String> {
        record(text, &mut fastrand::Rng::with_seed(1)).map_err(|error| error.to_string())
    }

    #[test]
    fn a_password_and_its_salted_form_give_the_same_record() {
        let salted = STANDARD.encode(Mechanism::Sha512.salt_password(b"a,b=c", b"7q", 8192));
        let rest = "name=alice,iterations=8192,salt=\"N3E=\"";
        let record = parsed(&format!("SCRAM-SHA-512=[password=\"a,b=c\", {rest}]")).unwrap();
        assert_eq!(parsed(&format!("SCRAM-SHA-512=[{rest},saltedpassword={salted}]")).unwrap(), record);
        assert_eq!((record.name.as_str(), record.mechanism, record.iterations), ("alice", 2, 8192));
    }

    #[test]
    fn a_mistake_is_refused_without_repeating_the_password() {
        for fields in [
            "password=hunter2",
            "name=a",
            "name=a,password=a,hunter2=b",
            "name=a,password=hunter2,iterations=1",
            "name=a,saltedpassword=hunter2=",
        ] {
            assert!(!parsed(&format!("SCRAM-SHA-256=[{fields}]")).unwrap_err().contains("hunter2"));
        }
        assert!(parsed("SCRAM-SHA-1=[name=a,password=b]").is_err());
    }
}
