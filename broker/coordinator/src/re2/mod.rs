//! Patterns in the syntax of RE2/J, which Apache Kafka takes for subscriptions and for transactional ids.
//!
//! The regex crate reads much of that syntax otherwise: `[\w-.]` and `a{,2}` are errors there, `[a&&b]` is an
//! intersection, and `\d` takes the digits of every script. So a pattern is parsed here, and written out again in a
//! form that leaves the crate nothing to interpret.

mod classes;
mod syntax;
#[cfg(test)]
mod tests;

use regex::bytes::{Regex, RegexBuilder};

/// How deeply groups and repetitions may nest. The crate compiles by recursion.
const MAX_DEPTH: u32 = 250;
const MAX_COMPILED_BYTES: usize = 10 << 20;

/// What the names to be matched are made of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Alphabet {
    /// A class such as `\pL` then compiles to a thousandth of its size.
    Ascii,
    Unicode,
}

/// Why a pattern is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("a ( has no )")]
    UnclosedGroup,
    #[error("a ) has no (")]
    UnopenedGroup,
    #[error("a [ has no ]")]
    UnclosedClass,
    #[error("a range of characters ends below its start")]
    BackwardRange,
    #[error("a class has an unknown name")]
    UnknownClass,
    #[error("a backslash begins no escape that RE2 has")]
    Escape,
    #[error("(? begins neither a named group nor the flags i, m, s and U")]
    Flags,
    #[error("a group's name is taken, or is not made of letters, digits and _")]
    GroupName,
    #[error("a repetition has nothing to repeat")]
    NothingToRepeat,
    #[error("a repetition follows another")]
    RepeatedRepetition,
    #[error("a repetition's counts are above 1000, or in the wrong order")]
    Count,
    #[error("it is too large, or too deeply nested")]
    TooComplex,
}

/// A matcher of whole names.
#[derive(Debug)]
pub(crate) struct Pattern(Regex);

impl Pattern {
    pub fn new(pattern: &str, alphabet: Alphabet) -> Result<Self, Fault> {
        let whole = format!(r"\A(?:{})\z", syntax::rewrite(pattern, alphabet)?);
        let compiled = RegexBuilder::new(&whole).nest_limit(MAX_DEPTH).size_limit(MAX_COMPILED_BYTES).build();
        compiled.map(Self).map_err(|_| Fault::TooComplex)
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name.as_bytes())
    }
}
