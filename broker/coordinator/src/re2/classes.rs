//! The parts of a pattern that stand for one character: escapes and classes.

use super::Fault;

const POSIX_CLASSES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
const CATEGORIES: &str =
    "Cc Cf Co L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm So Z Zl Zp Zs";
/// Those of Unicode 6.0, at which RE2/J's tables stand.
const SCRIPTS: &str = "\
    Arabic Armenian Avestan Balinese Bamum Batak Bengali Bopomofo Brahmi Braille Buginese Buhid \
    Canadian_Aboriginal Carian Cham Cherokee Common Coptic Cuneiform Cypriot Cyrillic Deseret Devanagari \
    Egyptian_Hieroglyphs Ethiopic Georgian Glagolitic Gothic Greek Gujarati Gurmukhi Han Hangul Hanunoo Hebrew \
    Hiragana Imperial_Aramaic Inherited Inscriptional_Pahlavi Inscriptional_Parthian Javanese Kaithi Kannada \
    Katakana Kayah_Li Kharoshthi Khmer Lao Latin Lepcha Limbu Linear_B Lisu Lycian Lydian Malayalam Mandaic \
    Meetei_Mayek Mongolian Myanmar New_Tai_Lue Nko Ogham Ol_Chiki Old_Italic Old_Persian Old_South_Arabian \
    Old_Turkic Oriya Osmanya Phags_Pa Phoenician Rejang Runic Samaritan Saurashtra Shavian Sinhala Sundanese \
    Syloti_Nagri Syriac Tagalog Tagbanwa Tai_Le Tai_Tham Tai_Viet Tamil Telugu Thaana Thai Tibetan Tifinagh \
    Ugaritic Vai Yi";
const NO_CHARACTER: &str = "[a&&b]";

/// What is left of a pattern.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    rest: &'a str,
    /// How much of the pattern follows its last `:]`. It saves a search from every `[:`.
    after_last_posix_end: Option<usize>,
}

impl<'a> Cursor<'a> {
    pub fn new(pattern: &'a str) -> Self {
        Self { rest: pattern, after_last_posix_end: pattern.rsplit_once(":]").map(|(_, after)| after.len()) }
    }

    pub fn next(&mut self) -> Option<char> {
        self.take_while(1, |_| true).chars().next()
    }

    /// Passes `text`, if that comes next.
    pub fn eat(&mut self, text: &str) -> bool {
        let after = self.rest.strip_prefix(text);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    /// Passes the next `end`, and gives what stands before it.
    pub fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    pub fn take_while(&mut self, most: usize, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let length = self.rest.chars().take(most).take_while(|it| is_wanted(*it)).map(char::len_utf8).sum();
        let (taken, after) = self.rest.split_at(length);
        self.rest = after;
        taken
    }

    /// After a `[`.
    pub fn bracketed_class(&mut self) -> Result<String, Fault> {
        let is_negated = self.eat("^");
        // The first item may be a `]`.
        let mut items = self.item()?;
        while !self.eat("]") {
            items += &self.item()?;
        }
        Ok(class(is_negated, &items))
    }

    fn item(&mut self) -> Result<String, Fault> {
        if self.rest.starts_with("[:") && self.after_last_posix_end.is_some_and(|after| after < self.rest.len()) {
            return self.posix_class();
        }
        let mut ahead = *self;
        if ahead.eat(r"\")
            && let Some(class) = ahead.escaped_class()?
        {
            *self = ahead;
            return Ok(class);
        }
        let first = self.character()?;
        let last = if !self.rest.starts_with("-]") && self.eat("-") { self.character()? } else { first };
        if first <= last { Ok(range(first, last)) } else { Err(Fault::BackwardRange) }
    }

    fn character(&mut self) -> Result<u32, Fault> {
        match self.next().ok_or(Fault::UnclosedClass)? {
            '\\' => self.escaped_character(),
            literal => Ok(literal.into()),
        }
    }

    fn posix_class(&mut self) -> Result<String, Fault> {
        let name = self.until(":]").and_then(|name| name.strip_prefix("[:")).ok_or(Fault::UnknownClass)?;
        let positive = name.strip_prefix('^').unwrap_or(name);
        if is_among(POSIX_CLASSES, positive) { Ok(format!("[:{name}:]")) } else { Err(Fault::UnknownClass) }
    }

    /// After a backslash: a class such as `\d` or `\p{Greek}`, if one follows.
    pub fn escaped_class(&mut self) -> Result<Option<String>, Fault> {
        let Some(letter) = self.take_while(1, |it| "dDsSwWpP".contains(it)).chars().next() else { return Ok(None) };
        let is_negated = letter.is_ascii_uppercase();
        Ok(Some(match letter.to_ascii_lowercase() {
            'd' => class(is_negated, "0-9"),
            's' => class(is_negated, r"\t\n\f\r "),
            'w' => class(is_negated, "0-9A-Za-z_"),
            _ => {
                let name = if self.eat("{") { self.until("}") } else { Some(self.take_while(1, |_| true)) };
                let name = name.ok_or(Fault::UnknownClass)?;
                let positive = name.strip_prefix('^');
                class(is_negated != positive.is_some(), &unicode_class(positive.unwrap_or(name))?)
            }
        }))
    }

    /// After a backslash: the code of the character that is meant.
    pub fn escaped_character(&mut self) -> Result<u32, Fault> {
        let code = match self.take_while(3, |it| it.is_digit(8)) {
            "" => self.escaped_by_letter(),
            // Any other lone digit would be a back reference.
            octal => u32::from_str_radix(octal, 8).ok().filter(|code| octal.len() > 1 || *code == 0),
        };
        code.ok_or(Fault::Escape)
    }

    fn escaped_by_letter(&mut self) -> Option<u32> {
        let character = match self.next()? {
            'x' => return self.hexadecimal(),
            'a' => '\x07',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            other if other.is_ascii_alphanumeric() => return None,
            other => other,
        };
        Some(character.into())
    }

    fn hexadecimal(&mut self) -> Option<u32> {
        let is_braced = self.eat("{");
        let digits = self.take_while(if is_braced { usize::MAX } else { 2 }, |it| it.is_ascii_hexdigit());
        let is_whole = if is_braced { self.eat("}") } else { digits.len() == 2 };
        u32::from_str_radix(digits, 16).ok().filter(|code| is_whole && *code <= char::MAX.into())
    }
}

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

fn class(is_negated: bool, items: &str) -> String {
    format!("[{}{items}]", if is_negated { "^" } else { "" })
}

/// An item of a class. Surrogates are left out, since no name has one.
pub(super) fn range(first: u32, last: u32) -> String {
    let first = char::from_u32(first).unwrap_or('\u{e000}');
    let last = char::from_u32(last).unwrap_or('\u{d7ff}');
    if first > last {
        return NO_CHARACTER.to_owned();
    }
    format!(r"\x{{{:x}}}-\x{{{:x}}}", u32::from(first), u32::from(last))
}

fn unicode_class(name: &str) -> Result<String, Fault> {
    Ok(match name {
        "Any" => format!("[^{NO_CHARACTER}]"),
        // To the regex crate, this category also has the unassigned characters.
        "C" => r"\p{Cc}\p{Cf}\p{Co}".to_owned(),
        "Cs" => NO_CHARACTER.to_owned(),
        "Unknown" => r"\p{Cn}\p{Co}".to_owned(),
        _ if is_among(CATEGORIES, name) => format!(r"\p{{gc={name}}}"),
        _ if is_among(SCRIPTS, name) => format!(r"\p{{sc={name}}}"),
        _ => return Err(Fault::UnknownClass),
    })
}

#[cfg(test)]
mod tests {
    use super::super::{Alphabet, Pattern};
    use super::*;

    #[test]
    fn every_named_class_compiles() {
        let unicode = [CATEGORIES, SCRIPTS, "Any C Cs Unknown"].into_iter().flat_map(|names| names.split(' '));
        let posix = POSIX_CLASSES.split(' ').map(|name| format!("[[:^{name}:]]"));
        for pattern in unicode.map(|name| format!(r"\p{{{name}}}")).chain(posix) {
            assert!(Pattern::new(&pattern, Alphabet::Ascii).is_ok(), "{pattern}");
        }
    }
}
