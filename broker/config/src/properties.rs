//! Properties files: read as Java reads them and as editors save them, and written so that Java reads the same.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use crate::error::{ConfigError, require};

/// The pairs of a properties file. Where a key is repeated, the last value counts.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Properties(BTreeMap<String, String>);

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];
const BYTE_ORDER_MARK: char = '\u{feff}';

impl Properties {
    /// Reads a file in UTF-8, or in UTF-16 with a byte-order mark. Only its comments may be in another encoding.
    pub fn parse(file: &[u8]) -> Result<Self, ConfigError> {
        let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(file);
        let text = text.replace("\r\n", "\n");
        require!(!text.contains('\0'), "This is not a properties file: it holds NUL bytes. Save it as UTF-8 text.");
        let mut properties = Self::default();
        let mut lines = (1..).zip(text.split(['\n', '\r']));
        while let Some((number, line)) = lines.next() {
            // Files that were joined with `cat` have a mark at the start of each.
            let line = line.trim_start_matches(BYTE_ORDER_MARK).trim_start_matches(BLANKS);
            if line.is_empty() || line.starts_with(['#', '!']) {
                continue;
            }
            let mut whole = line.to_owned();
            let mut last = line;
            while last.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1 {
                whole.pop();
                last = lines.next().map_or("", |(_, next)| next.trim_start_matches(BLANKS));
                whole.push_str(last);
            }
            let is_garbled = is_malformed && whole.contains(char::REPLACEMENT_CHARACTER);
            require!(
                !is_garbled,
                "Line {number} has bytes that are not {}. Save the file as UTF-8, or write each such letter as an escape, \
                 as in \\u00e9.",
                encoding.name()
            );
            let (key, value) = split(&whole);
            let pair = unescape(key).zip(unescape(value)).ok_or_else(|| {
                ConfigError(format!(
                    "Line {number} has \\u without four hex digits after it. Write a backslash as \\\\."
                ))
            })?;
            properties.0.insert(pair.0, pair.1);
        }
        Ok(properties)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn set(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.0.insert(key.into(), value.into());
    }

    /// The pairs, by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Properties {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

/// The file's text, in ASCII. No key or value can break out of its line.
impl fmt::Display for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (key, value) in self.iter() {
            escape(f, key, |_, c| " =:#!".contains(c))?;
            f.write_char('=')?;
            escape(f, value, |position, c| position == 0 && c == ' ')?;
            f.write_char('\n')?;
        }
        Ok(())
    }
}

/// A key ends at the first unescaped `=`, `:` or blank.
fn split(line: &str) -> (&str, &str) {
    let mut escaped = false;
    let end = line.find(|c| {
        let ends = !escaped && (c == '=' || c == ':' || BLANKS.contains(&c));
        escaped = !escaped && c == '\\';
        ends
    });
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

fn unescape(text: &str) -> Option<String> {
    // An escape is one UTF-16 unit, so two of them may make one character.
    let mut units = Vec::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let plain = match (c == '\\').then(|| chars.next()).flatten() {
            Some('u') => {
                let unit = (0..4).try_fold(0, |unit, _| Some(unit * 16 + chars.next()?.to_digit(16)?))?;
                units.push(u16::try_from(unit).ok()?);
                continue;
            }
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\x0c',
            escaped => escaped.unwrap_or(c),
        };
        units.extend_from_slice(plain.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}

fn escape(f: &mut fmt::Formatter<'_>, text: &str, is_special: impl Fn(usize, char) -> bool) -> fmt::Result {
    text.chars().enumerate().try_for_each(|(position, c)| match c {
        '\n' => f.write_str("\\n"),
        _ if c == '\\' || is_special(position, c) => write!(f, "\\{c}"),
        ' '..='~' => f.write_char(c),
        _ => c.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(f, "\\u{unit:04X}")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(file: impl AsRef<[u8]>, expected: &[(&str, &str)]) {
        assert_eq!(Properties::parse(file.as_ref()).unwrap().iter().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_key_ends_at_an_equals_sign_a_colon_or_a_blank() {
        check(
            "a=1\nb:2\nc 3\n  d  =  4\ne\nf==5",
            &[("a", "1"), ("b", "2"), ("c", "3"), ("d", "4"), ("e", ""), ("f", "=5")],
        );
        check(r"a\=b\ c=d:e", &[("a=b c", "d:e")]);
    }

    #[test]
    fn an_odd_backslash_continues_a_line_but_not_a_comment() {
        check("a=1,\\\r\n   2,\\\n#3\nb=\\\\\n# c\\\nd=4\\", &[("a", "1,2,#3"), ("b", "\\"), ("d", "4")]);
    }

    #[test]
    fn files_load_however_an_editor_saved_them() {
        let expected = [("a", "é"), ("b", "2")];
        check("\u{feff}a=é\r\n! comment\r\nb=1\rb=2", &expected);
        check(b"# caf\xe9\na=\\u00e9\nb=2", &expected);
        check("\u{feff}a=é\r\nb=2".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), &expected);
        check("\u{feff}a=é\r\nb=2".encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>(), &expected);
    }

    #[test]
    fn a_value_in_latin_1_is_named_by_its_line_and_not_quoted() {
        let error = Properties::parse(b"# caf\xe9\na=1\npassword=hunter\xe9").unwrap_err().to_string();
        assert!(error.starts_with("Line 3 has bytes that are not UTF-8.") && !error.contains("hunter"), "{error}");
        check("a=\u{fffd}", &[("a", "\u{fffd}")]);
    }

    #[test]
    fn a_broken_escape_is_named_by_its_line() {
        let error = Properties::parse(b"a=1\nlog.dirs=C:\\users").unwrap_err();
        assert!(error.to_string().starts_with("Line 2 has \\u"), "{error}");
    }

    #[test]
    fn whatever_is_written_reads_back_the_same() {
        let alphabet: Vec<char> = " \t\r\n\x0c\0\\=:#!uné😀\u{feff}".chars().collect();
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = || (0..rng.usize(..6)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect::<String>();
        for _ in 0..2000 {
            let properties: Properties = [(text(), text()), (text(), text())].into_iter().collect();
            let file = properties.to_string();
            assert!(file.is_ascii());
            assert_eq!(Properties::parse(file.as_bytes()).unwrap(), properties, "{file}");
        }
    }
}
