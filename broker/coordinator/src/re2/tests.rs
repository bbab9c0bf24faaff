//! The differential test puts thousands of patterns to RE2/J itself. These are the rules in brief.

use super::*;

#[test]
fn a_pattern_means_what_it_means_to_re2j() {
    for (pattern, matched, unmatched) in [
        ("a|orders-.*", "orders-eu", "an-orders-eu"),
        (r"orders[\w-.]+", "orders-e.u", "orders,"),
        ("orders[^[]1", "orders-1", "orders[1"),
        ("[]a]+", "]a", "b"),
        ("[a&&b]+", "a&b", "c"),
        ("[+--]", ",", "."),
        (r"a\d{,2}", "a1{,2}", "a12"),
        ("a{02}", "a{02}", "aa"),
        (r"\Qa.b\E+\<", "a.bb<", "axb<"),
        (r"\Qa.b", "a.b", "axb"),
        (r"\101\x42\x{43}", "ABC", "abc"),
        ("a(?i)b|c", "C", "Ab"),
        ("((?i)a)b", "Ab", "AB"),
        (r"(?i)\x{212a}[^b]", "ka", "kB"),
        (r"\pL{1,3}\p{^Greek}", "abc1", "1"),
        (r"a\b.", "a-", "a_"),
        ("a.", "a-", "a\n"),
        (r"\s", " ", "\x0b"),
    ] {
        for alphabet in [Alphabet::Ascii, Alphabet::Unicode] {
            let compiled = Pattern::new(pattern, alphabet).unwrap();
            assert!(compiled.matches(matched) && !compiled.matches(unmatched), "{pattern} in {alphabet:?}");
        }
    }
}

#[test]
fn perl_classes_are_ascii_also_where_names_are_not() {
    let matches = |pattern, name| Pattern::new(pattern, Alphabet::Unicode).unwrap().matches(name);
    assert!(!matches(r"\w", "é") && !matches(r"\d", "٣"));
    assert!(matches(r"\W", "é") && matches(".", "😀") && matches(r"(?i)É", "é"));
}

#[test]
fn what_re2j_refuses_is_refused_with_its_cause() {
    for (pattern, fault) in [
        ("a)|(b", Fault::UnopenedGroup),
        ("(a", Fault::UnclosedGroup),
        ("[]", Fault::UnclosedClass),
        ("[b-a]", Fault::BackwardRange),
        ("orders.*+", Fault::RepeatedRepetition),
        ("*", Fault::NothingToRepeat),
        ("a{1001}", Fault::Count),
        ("a{2,1}", Fault::Count),
        (r"\p{Alpha}", Fault::UnknownClass),
        ("[[:vowel:]]", Fault::UnknownClass),
        ("(?x) orders", Fault::Flags),
        ("(?=a)", Fault::Flags),
        ("(?<a>b)(?P<a>c)", Fault::GroupName),
        (r"(a)\1", Fault::Escape),
        (r"\u0041", Fault::Escape),
        ("a\\", Fault::Escape),
    ] {
        assert_eq!(Pattern::new(pattern, Alphabet::Ascii).err(), Some(fault), "{pattern}");
    }
}

#[test]
fn a_pattern_cannot_take_unbounded_memory_or_stack() {
    let nested = format!("{}a{}", "(".repeat(10_000), ")".repeat(10_000));
    for pattern in ["((a{1000}){1000}){1000}", &nested] {
        assert_eq!(Pattern::new(pattern, Alphabet::Ascii).err(), Some(Fault::TooComplex));
    }
    assert!(Pattern::new(r"\pL{1,249}", Alphabet::Ascii).is_ok());
}
