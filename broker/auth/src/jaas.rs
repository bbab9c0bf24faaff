//! The value of `sasl.jaas.config`, `MODULE FLAG name="value" ...;`, and JAAS files, which have sections of those.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::{Chars, FromStr};

const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";
/// Those that are read of a JAAS file, beside PLAIN's users and `ssl.*`.
const FILE_OPTIONS: [&str; 7] =
    ["username", "password", "tokenauth", "clientId", "clientSecret", "scope", crate::bearer::RESERVED_USERS];

/// One login module's entry. It holds passwords, so it cannot be printed, and no error quotes it.
#[derive(Clone, PartialEq, Eq)]
pub struct Jaas {
    pub module: String,
    options: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}. Expected: MODULE required name=\"value\" ... ;")]
pub struct JaasError(&'static str);

impl Jaas {
    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    /// The `ssl.*` options, which say whom to trust as an identity provider.
    pub fn tls_options(&self) -> impl Iterator<Item = (&str, &str)> {
        let options = self.options.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        options.filter(|(name, _)| name.starts_with("ssl."))
    }

    /// The entry as a value of `sasl.jaas.config`, with its passwords.
    pub fn to_setting(&self) -> String {
        let quote = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
        let options = self.options.iter().map(|(name, value)| format!(" {}={}", quote(name), quote(value)));
        format!("{} required{};", quote(&self.module), options.collect::<String>())
    }
}

#[derive(PartialEq)]
enum Token {
    Text(String),
    Equals,
    End,
    Open,
    Close,
}

impl FromStr for Jaas {
    type Err = JaasError;

    fn from_str(text: &str) -> Result<Self, JaasError> {
        Self::from_tokens(&tokens(text, "=;")?)
    }
}

impl Jaas {
    fn from_tokens(tokens: &[Token]) -> Result<Self, JaasError> {
        let [Token::Text(module), Token::Text(flag), rest @ .., Token::End] = tokens else {
            return Err(JaasError("the entry lacks its module, its flag or its final semicolon"));
        };
        if !["required", "requisite", "sufficient", "optional"].contains(&flag.to_ascii_lowercase().as_str()) {
            return Err(JaasError("the word after the module is not a control flag"));
        }
        let options = rest.chunks(3).map(|option| match option {
            [Token::Text(name), Token::Equals, Token::Text(value)] => Ok((name.clone(), value.clone())),
            _ if option.contains(&Token::End) => Err(JaasError("there is more than one module")),
            _ => Err(JaasError("an option is not a name, an equals sign and a value")),
        });
        Ok(Self { module: module.clone(), options: options.collect::<Result<_, _>>()? })
    }
}

/// A JAAS file: `SECTION { ENTRY... };` for each section.
pub struct JaasFile(BTreeMap<String, Vec<Jaas>>);

impl FromStr for JaasFile {
    type Err = JaasError;

    fn from_str(text: &str) -> Result<Self, JaasError> {
        let tokens = tokens(text.trim_start_matches('\u{feff}'), "=;{}")?;
        let mut sections = BTreeMap::new();
        let mut rest = &tokens[..];
        while !rest.is_empty() {
            let close = rest.iter().position(|token| *token == Token::Close).unwrap_or(rest.len());
            let ([Token::Text(name), Token::Open, body @ ..], [Token::Close, Token::End, next @ ..]) =
                rest.split_at(close)
            else {
                return Err(JaasError("a section is not a name, its entries in braces, and a semicolon"));
            };
            let entries = body.split_inclusive(|token| *token == Token::End).map(Jaas::from_tokens);
            if sections.insert(name.clone(), entries.collect::<Result<_, _>>()?).is_some() {
                return Err(JaasError("two sections have the same name"));
            }
            rest = next;
        }
        Ok(Self(sections))
    }
}

impl JaasFile {
    /// What Kafka makes of the first of `sections` that has any entry, as one entry. The first module that has an option
    /// gives it, and only PLAIN's module gives users. As in Java, `${NAME}` in a value stands for that `property`.
    pub fn entry(
        &self,
        sections: &[&str],
        property: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Jaas>, JaasError> {
        let section = sections.iter().filter_map(|name| self.0.get(*name)).find(|entries| !entries.is_empty());
        let Some(entries) = section else { return Ok(None) };
        let mut options = BTreeMap::new();
        for entry in entries.iter().rev() {
            for (name, value) in &entry.options {
                let is_user = name.starts_with("user_") && entry.module == PLAIN_MODULE;
                if is_user || name.starts_with("ssl.") || FILE_OPTIONS.contains(&name.as_str()) {
                    options.insert(name.clone(), expand(value, &property)?);
                }
            }
        }
        Ok(Some(Jaas { module: entries[0].module.clone(), options }))
    }
}

fn expand(value: &str, property: impl Fn(&str) -> Option<String>) -> Result<String, JaasError> {
    let mut expanded = String::new();
    let mut rest = value;
    while let Some((before, (name, after))) = rest.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?))) {
        expanded += before;
        expanded += &property(name).ok_or(JaasError("a value has a ${PROPERTY} that no -D option sets"))?;
        rest = after;
    }
    Ok(expanded + rest)
}

/// `signs` end a word that has no quotes.
fn tokens(text: &str, signs: &str) -> Result<Vec<Token>, JaasError> {
    let mut chars = text.chars().peekable();
    let mut tokens = Vec::new();
    while let Some(first) = chars.next() {
        match first {
            '=' => tokens.push(Token::Equals),
            ';' => tokens.push(Token::End),
            '{' if signs.contains(first) => tokens.push(Token::Open),
            '}' if signs.contains(first) => tokens.push(Token::Close),
            '"' | '\'' => tokens.push(Token::Text(quoted(&mut chars, first)?)),
            '/' if chars.next_if_eq(&'/').is_some() => while chars.next_if(|&c| c != '\n').is_some() {},
            '/' if chars.next_if_eq(&'*').is_some() => {
                while chars.next().is_some_and(|c| c != '*' || chars.next_if_eq(&'/').is_none()) {}
            }
            _ if first.is_whitespace() => {}
            _ => {
                let is_in_word = |c: &char| !c.is_whitespace() && !signs.contains(*c) && !"\"'".contains(*c);
                let rest = std::iter::from_fn(|| chars.next_if(is_in_word));
                tokens.push(Token::Text([first].into_iter().chain(rest).collect()));
            }
        }
    }
    Ok(tokens)
}

fn quoted(chars: &mut Peekable<Chars>, quote: char) -> Result<String, JaasError> {
    let mut value = String::new();
    let mut next = || chars.next().ok_or(JaasError("a quote is not closed"));
    loop {
        value.push(match next()? {
            c if c == quote => return Ok(value),
            '\\' => match next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            },
            c => c,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_may_be_quoted_either_way_or_bare_and_comments_are_skipped() {
        let text = "a.B required /* x; */ username=ann // y\n password = 'p;\"\\\\\\'' user_a-b=\"\";";
        let jaas: Jaas = text.parse().unwrap();
        assert_eq!(
            ["username", "password", "user_a-b"].map(|name| jaas.option(name)),
            ["ann", "p;\"\\'", ""].map(Some)
        );
    }

    #[test]
    fn a_files_first_section_that_exists_gives_its_first_login_and_the_users_of_plain() {
        let text = format!(
            r#"// A comment
            KafkaServer{{ scram required username=node password="${{pw}}-\"\\" user_eve=x;
                {PLAIN_MODULE} required username=other user_ann="a}}"; }};
            empty.KafkaServer {{ }}; Client {{ kerberos required keyTab="${{unset}}"; }};"#
        );
        let file: JaasFile = text.parse().unwrap();
        let entry = |sections| file.entry(sections, |name| (name == "pw").then(|| "secret".to_owned())).unwrap();
        let merged: Jaas =
            entry(&["a.KafkaServer", "empty.KafkaServer", "KafkaServer"]).unwrap().to_setting().parse().unwrap();
        assert_eq!(
            ["username", "password", "user_ann", "user_eve"].map(|name| merged.option(name)),
            [Some("node"), Some("secret-\"\\"), Some("a}"), None]
        );
        assert!(entry(&["KafkaClient"]).is_none());
        assert!(file.entry(&["KafkaServer"], |_| None).is_err());
    }

    #[test]
    fn a_broken_file_is_refused() {
        for text in ["A { m required; }", "A { m required };", "m required;", "A { }; A { };", "A { B { }; };"] {
            assert!(text.parse::<JaasFile>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_broken_entry_is_refused_without_being_quoted() {
        for text in ["", "m required k=hunter2", "m k=hunter2;", "m required k=\"hunter2;", "m required; m required;"] {
            assert!(!text.parse::<Jaas>().err().unwrap().to_string().contains("hunter2"));
        }
    }
}
