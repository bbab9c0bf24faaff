//! `ssl.principal.mapping.rules`: from a certificate's distinguished name to a user's (KIP-371).

use std::str::FromStr;

use regex::Regex;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{rule:?} is not a mapping rule: {cause}. Expected DEFAULT or RULE:pattern/replacement/[L|U]")]
pub struct MappingError {
    rule: String,
    cause: String,
}

#[derive(Debug, Clone)]
enum Rule {
    Default,
    Replace { whole: Regex, replacement: String, case: Option<char> },
}

/// Rules in order. The first that matches a whole name decides.
#[derive(Debug, Clone)]
pub struct MappingRules(Vec<Rule>);

impl MappingRules {
    /// The user's name, or `None` if no rule matches, which fails the authentication.
    pub fn apply(&self, distinguished_name: &str) -> Option<String> {
        self.0.iter().find_map(|rule| {
            let Rule::Replace { whole, replacement, case } = rule else { return Some(distinguished_name.to_owned()) };
            let groups = whole.captures(distinguished_name)?;
            let mut name = String::new();
            let mut chars = replacement.chars().peekable();
            while let Some(c) = chars.next() {
                match (c, chars.peek().and_then(|digit| digit.to_digit(10))) {
                    ('\\', _) => name.extend(chars.next()),
                    ('$', Some(group)) if (group as usize) < groups.len() => {
                        chars.next();
                        name.extend(groups.get(group as usize).map(|text| text.as_str()));
                    }
                    _ => name.push(c),
                }
            }
            Some(match case {
                Some('L') => name.to_lowercase(),
                Some(_) => name.to_uppercase(),
                None => name,
            })
        })
    }
}

impl FromStr for MappingRules {
    type Err = MappingError;

    fn from_str(text: &str) -> Result<Self, MappingError> {
        let mut rules = Vec::new();
        let mut rest = text.trim();
        while !rest.is_empty() {
            let invalid = |cause: String| MappingError { rule: rest.to_owned(), cause };
            let (rule, after) = rule(rest).map_err(invalid)?;
            let after = after.trim_start();
            rest = match after.strip_prefix(',') {
                Some(next) => next.trim_start(),
                None if after.is_empty() => after,
                None => return Err(invalid(format!("{after:?} follows it"))),
            };
            rules.push(rule);
        }
        Ok(Self(if rules.is_empty() { vec![Rule::Default] } else { rules }))
    }
}

fn rule(text: &str) -> Result<(Rule, &str), String> {
    if let Some(rest) = text.strip_prefix("DEFAULT") {
        return Ok((Rule::Default, rest));
    }
    let (pattern, rest) = until_slash(text.strip_prefix("RULE:").ok_or("it starts with neither word")?)?;
    let (replacement, rest) = until_slash(rest)?;
    let case = rest.chars().next().filter(|c| "LU".contains(*c));
    let whole = Regex::new(&format!("^(?:{pattern})$")).map_err(|error| error.to_string())?;
    Ok((Rule::Replace { whole, replacement: replacement.to_owned(), case }, &rest[usize::from(case.is_some())..]))
}

fn until_slash(text: &str) -> Result<(&str, &str), String> {
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        match c {
            '/' => return Ok((&text[..at], &text[at + 1..])),
            '\\' => _ = chars.next(),
            _ => {}
        }
    }
    Err("a slash is missing".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rule_that_matches_the_whole_name_decides() {
        let rules: MappingRules = r"RULE:^CN=(.*?),OU=a\/b.*$/$1@svc/L, RULE:CN=(\w+)/$1$7/U,DEFAULT".parse().unwrap();
        let names = ["CN=Ann,OU=a/b,O=x", "CN=bob", "CN=eve,O=x"].map(|name| rules.apply(name).unwrap());
        assert_eq!(names, ["ann@svc", "BOB$7", "CN=eve,O=x"]);
        assert_eq!("RULE:CN=a/a/".parse::<MappingRules>().unwrap().apply("CN=ab"), None);
    }

    #[test]
    fn a_broken_rule_is_refused() {
        for text in ["RULE:a/b", "RULE:(/b/", "default", "RULE:a/b/X"] {
            assert!(text.parse::<MappingRules>().is_err(), "{text}");
        }
    }
}
