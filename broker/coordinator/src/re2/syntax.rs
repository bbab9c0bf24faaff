//! The structure of a pattern: groups, flags, repetitions and anchors.

use std::collections::BTreeSet;

use super::classes::{Cursor, range};
use super::{Alphabet, Fault};

const MAX_COUNT: u32 = 1000;

/// The flag `U` is not among them: greed makes no difference to whether a whole name matches.
#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    anchors_lines: bool,
    dot_takes_newline: bool,
}

/// What a repetition would apply to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Last {
    Nothing,
    Operand,
    Repetition,
}

struct Rewriter<'a> {
    cursor: Cursor<'a>,
    alphabet: Alphabet,
    flags: Flags,
    /// For each open group, the flags that hold again after it.
    enclosing: Vec<Flags>,
    names: BTreeSet<&'a str>,
    last: Last,
    output: String,
}

/// The same pattern for the regex crate. Each operand comes out as one unit, which carries its own flags.
pub(super) fn rewrite(pattern: &str, alphabet: Alphabet) -> Result<String, Fault> {
    let mut rewriter = Rewriter {
        cursor: Cursor::new(pattern),
        alphabet,
        flags: Flags::default(),
        enclosing: Vec::new(),
        names: BTreeSet::new(),
        last: Last::Nothing,
        output: String::new(),
    };
    while let Some(next) = rewriter.cursor.next() {
        rewriter.take(next)?;
    }
    if rewriter.enclosing.is_empty() { Ok(rewriter.output) } else { Err(Fault::UnclosedGroup) }
}

impl Rewriter<'_> {
    fn take(&mut self, next: char) -> Result<(), Fault> {
        match next {
            '(' => self.open_group()?,
            ')' => {
                self.flags = self.enclosing.pop().ok_or(Fault::UnopenedGroup)?;
                self.write(")", Last::Operand);
            }
            '|' => self.write("|", Last::Nothing),
            '^' => self.write(if self.flags.anchors_lines { "(?m:^)" } else { r"\A" }, Last::Operand),
            '$' => self.write(if self.flags.anchors_lines { "(?m:$)" } else { r"\z" }, Last::Operand),
            '.' => self.write(self.dot(), Last::Operand),
            '[' => {
                let class = self.cursor.bracketed_class()?;
                self.class(&class);
            }
            '*' => self.repeat(0, None)?,
            '+' => self.repeat(1, None)?,
            '?' => self.repeat(0, Some(1))?,
            '{' => self.brace()?,
            '\\' => self.escape()?,
            literal => self.literal(literal.into()),
        }
        Ok(())
    }

    fn write(&mut self, text: &str, last: Last) {
        self.output.push_str(text);
        self.last = last;
    }

    /// For what matches nothing and cannot be repeated. A repetition after it applies to what came before.
    fn pass_over(&mut self) {
        if self.last == Last::Repetition {
            self.last = Last::Operand;
        }
    }

    fn dot(&self) -> &'static str {
        match (self.alphabet, self.flags.dot_takes_newline) {
            (Alphabet::Ascii, true) => "(?s-u:.)",
            (Alphabet::Ascii, false) => "(?-u:.)",
            (Alphabet::Unicode, true) => "(?s:.)",
            (Alphabet::Unicode, false) => ".",
        }
    }

    fn class(&mut self, class: &str) {
        let class = match self.alphabet {
            Alphabet::Ascii => format!("[{class}&&[:ascii:]]"),
            Alphabet::Unicode => class.to_owned(),
        };
        let operand = if self.flags.ignores_case { format!("(?i:{class})") } else { class };
        self.write(&operand, Last::Operand);
    }

    fn literal(&mut self, code: u32) {
        match char::from_u32(code).filter(|_| !self.flags.ignores_case) {
            Some(_) => self.write(&format!(r"\x{{{code:x}}}"), Last::Operand),
            None => self.class(&format!("[{}]", range(code, code))),
        }
    }

    fn escape(&mut self) -> Result<(), Fault> {
        let anchors = [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")];
        if let Some((_, anchor)) = anchors.into_iter().find(|(letter, _)| self.cursor.eat(letter)) {
            self.write(anchor, Last::Operand);
        } else if self.cursor.eat("Q") {
            let quoted = self.cursor.until(r"\E").unwrap_or_else(|| self.cursor.take_while(usize::MAX, |_| true));
            self.pass_over();
            quoted.chars().for_each(|literal| self.literal(literal.into()));
        } else if let Some(class) = self.cursor.escaped_class()? {
            self.class(&class);
        } else {
            let code = self.cursor.escaped_character()?;
            self.literal(code);
        }
        Ok(())
    }

    fn open_group(&mut self) -> Result<(), Fault> {
        let outside = self.flags;
        if self.cursor.eat("?P<") || self.cursor.eat("?<") {
            let name = self.cursor.until(">").ok_or(Fault::GroupName)?;
            let is_word = !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
            if !is_word || !self.names.insert(name) {
                return Err(Fault::GroupName);
            }
        } else if self.cursor.eat("?") {
            self.set_flags(true);
            if self.cursor.eat("-") && !self.set_flags(false) {
                return Err(Fault::Flags);
            }
            if self.cursor.eat(")") {
                self.pass_over();
                return Ok(());
            }
            if !self.cursor.eat(":") {
                return Err(Fault::Flags);
            }
        }
        self.enclosing.push(outside);
        self.write("(?:", Last::Nothing);
        Ok(())
    }

    /// Returns whether any flag is named.
    fn set_flags(&mut self, value: bool) -> bool {
        let letters = self.cursor.take_while(usize::MAX, |letter| "imsU".contains(letter));
        for letter in letters.chars() {
            match letter {
                'i' => self.flags.ignores_case = value,
                'm' => self.flags.anchors_lines = value,
                's' => self.flags.dot_takes_newline = value,
                _ => {}
            }
        }
        !letters.is_empty()
    }

    /// A brace that begins no well-formed count stands for itself.
    fn brace(&mut self) -> Result<(), Fault> {
        let mut ahead = self.cursor;
        if let Some((least, most)) = counts(&mut ahead) {
            self.cursor = ahead;
            return self.repeat(least, most);
        }
        self.literal('{'.into());
        // RE2/J lets no repetition follow such a brace.
        self.last = Last::Repetition;
        Ok(())
    }

    fn repeat(&mut self, least: u32, most: Option<u32>) -> Result<(), Fault> {
        if !(least..=MAX_COUNT).contains(&most.unwrap_or(least)) {
            return Err(Fault::Count);
        }
        match self.last {
            Last::Nothing => return Err(Fault::NothingToRepeat),
            Last::Repetition => return Err(Fault::RepeatedRepetition),
            Last::Operand => {}
        }
        // It only makes the repetition lazy.
        self.cursor.eat("?");
        let most = most.map(|most| most.to_string()).unwrap_or_default();
        self.write(&format!("{{{least},{most}}}"), Last::Repetition);
        Ok(())
    }
}

/// The rest of `{2}`, `{2,}` or `{2,5}`.
fn counts(cursor: &mut Cursor) -> Option<(u32, Option<u32>)> {
    let least = count(cursor)?;
    if cursor.eat(",}") {
        return Some((least, None));
    }
    let most = if cursor.eat(",") { count(cursor)? } else { least };
    cursor.eat("}").then_some((least, Some(most)))
}

fn count(cursor: &mut Cursor) -> Option<u32> {
    let digits = cursor.take_while(usize::MAX, |it| it.is_ascii_digit());
    let is_number = digits == "0" || digits.starts_with(|first: char| first != '0');
    is_number.then(|| digits.parse().unwrap_or(u32::MAX))
}
