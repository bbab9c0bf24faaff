//! An answer as a list of paths and values, with what may differ between two clusters taken out.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

/// A value as `{:#?}` prints it, which lets every generated message be walked without a trait of its own.
#[derive(Debug, Default)]
pub(super) struct Tree {
    /// The field's name; empty for an element of a list.
    name: String,
    /// The value, if it has no parts.
    text: String,
    parts: Vec<Tree>,
}

impl Tree {
    pub(super) fn of(value: &dyn Debug) -> Self {
        Self::parse(&mut format!("{value:#?}").lines()).unwrap_or_default()
    }

    /// The next value, or `None` at the bracket that closes its parent.
    fn parse(lines: &mut std::str::Lines<'_>) -> Option<Self> {
        let line = lines.next()?.trim();
        let line = line.strip_suffix(',').unwrap_or(line);
        if matches!(line, "}" | "]" | ")") {
            return None;
        }
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let (name, text) = line.split_once(": ").filter(|(name, _)| is_name(name)).unwrap_or(("", line));
        let name = name.to_owned();
        if !text.ends_with(['{', '[', '(']) {
            return Some(Self { name, text: text.to_owned(), parts: Vec::new() });
        }
        let mut parts: Vec<_> = std::iter::from_fn(|| Self::parse(lines)).collect();
        if text == "Some(" {
            return parts.pop().map(|inner| Self { name, ..inner });
        }
        Some(Self { name, text: String::new(), parts })
    }
}

/// Which fields may differ, by name.
#[derive(Debug)]
pub(super) struct Rules {
    pub ids: BTreeSet<&'static str>,
    pub times: BTreeSet<&'static str>,
    pub unordered: BTreeSet<&'static str>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            ids: ["port", "topic_id", "producer_id", "session_id", "cluster_id"].into(),
            times: ["log_append_time_ms"].into(),
            unordered: BTreeSet::new(),
        }
    }
}

/// Applies [`Rules`] to the answers of one side. An id gets the same number wherever it comes again.
pub(super) struct Normaliser<'a> {
    rules: &'a Rules,
    numbers: BTreeMap<String, usize>,
}

impl<'a> Normaliser<'a> {
    pub(super) fn new(rules: &'a Rules) -> Self {
        Self { rules, numbers: BTreeMap::new() }
    }

    pub(super) fn fields(&mut self, tree: &Tree) -> BTreeMap<String, String> {
        let mut fields = BTreeMap::new();
        self.collect(tree, "", String::new(), &mut fields);
        fields
    }

    /// `owner` is the nearest field name, so that a rule reaches the elements of a list.
    fn collect(&mut self, tree: &Tree, owner: &str, path: String, fields: &mut BTreeMap<String, String>) {
        let owner = if tree.name.is_empty() { owner } else { &tree.name };
        // kraftd words its messages itself.
        if owner.ends_with("error_message") {
            return;
        }
        let mut parts: Vec<_> = tree.parts.iter().collect();
        if parts.is_empty() {
            fields.insert(path.clone(), self.value(owner, &tree.text));
        } else if self.rules.unordered.contains(tree.name.as_str()) {
            parts.sort_by_cached_key(|part| Normaliser::new(self.rules).fields(part));
        }
        for (index, part) in parts.into_iter().enumerate() {
            let path = if part.name.is_empty() { format!("{path}[{index}]") } else { format!("{path}.{}", part.name) };
            self.collect(part, owner, path, fields);
        }
    }

    fn value(&mut self, field: &str, text: &str) -> String {
        let is_absent = matches!(text, "-1" | "None" | "\"\"" | "[]" | "AAAAAAAAAAAAAAAAAAAAAA")
            || (field, text) == ("session_id", "0");
        if is_absent {
            text.to_owned()
        } else if self.rules.ids.contains(field) {
            let next = self.numbers.len() + 1;
            format!("<id {}>", self.numbers.entry(text.to_owned()).or_insert(next))
        } else if self.rules.times.contains(field) {
            "<time>".to_owned()
        } else {
            text.to_owned()
        }
    }
}

#[cfg(test)]
mod tests {
    use kraftd_protocol::MetadataResponse;
    use kraftd_protocol::metadata_response::MetadataResponseTopic;
    use kraftd_wire::{ErrorCode, Uuid};

    use super::*;

    fn fields(rules: &Rules, topics: &[(&str, u128, ErrorCode)]) -> BTreeMap<String, String> {
        let topic = |&(name, id, error_code): &(&str, _, _)| MetadataResponseTopic {
            name: Some(name.to_owned()),
            topic_id: Uuid(id),
            error_code,
            ..Default::default()
        };
        let answer = MetadataResponse { topics: topics.iter().map(topic).collect(), ..Default::default() };
        Normaliser::new(rules).fields(&Tree::of(&answer))
    }

    const OK: ErrorCode = ErrorCode::NONE;

    #[test]
    fn ids_may_differ_but_not_their_absence_or_their_equality() {
        let ids = |a, b| fields(&Rules::default(), &[("a", a, OK), ("b", b, OK)]);
        assert_eq!(ids(500, 600), ids(700, 800));
        assert_ne!(ids(500, 600), ids(500, 500));
        assert_ne!(ids(500, 600), ids(500, 0));
    }

    #[test]
    fn codes_and_texts_are_kept_whatever_they_hold() {
        let fields = fields(&Rules::default(), &[("a: {\n(", 500, ErrorCode::NOT_CONTROLLER)]);
        assert_eq!(fields[".topics[0].name"], r#""a: {\n(""#);
        assert_eq!(fields[".topics[0].error_code"], ErrorCode::NOT_CONTROLLER.to_string());
    }

    #[test]
    fn order_counts_unless_the_list_is_declared_unordered() {
        let (a, b, mut rules) = (("a", 600, OK), ("b", 500, OK), Rules::default());
        assert_ne!(fields(&rules, &[a, b]), fields(&rules, &[b, a]));
        rules.unordered.insert("topics");
        assert_eq!(fields(&rules, &[a, b]), fields(&rules, &[b, a]));
    }
}
