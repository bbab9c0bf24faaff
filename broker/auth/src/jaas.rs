//! The value of `sasl.jaas.config`: `MODULE FLAG name="value" ...;`.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::{Chars, FromStr};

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
}

#[derive(PartialEq)]
enum Token {
    Text(String),
    Equals,
    End,
}

impl FromStr for Jaas {
    type Err = JaasError;

    fn from_str(text: &str) -> Result<Self, JaasError> {
        let tokens = tokens(text)?;
        let [Token::Text(module), Token::Text(flag), rest @ .., Token::End] = &tokens[..] else {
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

fn tokens(text: &str) -> Result<Vec<Token>, JaasError> {
    let mut chars = text.chars().peekable();
    let mut tokens = Vec::new();
    while let Some(first) = chars.next() {
        match first {
            '=' => tokens.push(Token::Equals),
            ';' => tokens.push(Token::End),
            '"' | '\'' => tokens.push(Token::Text(quoted(&mut chars, first)?)),
            '/' if chars.next_if_eq(&'/').is_some() => while chars.next_if(|&c| c != '\n').is_some() {},
            '/' if chars.next_if_eq(&'*').is_some() => {
                while chars.next().is_some_and(|c| c != '*' || chars.next_if_eq(&'/').is_none()) {}
            }
            _ if first.is_whitespace() => {}
            _ => {
                let rest = std::iter::from_fn(|| chars.next_if(|&c| !c.is_whitespace() && !"=;\"'".contains(c)));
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
    fn a_broken_entry_is_refused_without_being_quoted() {
        for text in ["", "m required k=hunter2", "m k=hunter2;", "m required k=\"hunter2;", "m required; m required;"] {
            assert!(!text.parse::<Jaas>().err().unwrap().to_string().contains("hunter2"));
        }
    }
}
