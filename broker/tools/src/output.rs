//! What the tools print: tables for people and JSON for scripts.

use std::fmt::Display;
use std::io::{self, Write};

use bytesize::ByteSize;
use heck::ToShoutyKebabCase;
use kraftd_client::admin::printable;
use kraftd_wire::NodeId;
use serde_json::Value;

use crate::progress;

/// How a report is printed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    #[value(alias = "text")]
    Table,
    Json,
}

impl Output {
    /// Prints `text` for people, or `json` for scripts.
    pub fn either(self, text: impl Display, json: &Value) -> io::Result<()> {
        progress::end();
        match self {
            Self::Table => writeln!(io::stdout(), "{text}"),
            Self::Json => writeln!(io::stdout(), "{json:#}"),
        }
    }
}

/// Rows under columns, which are named as the keys of their JSON.
pub struct Table {
    columns: &'static [&'static str],
    rows: Vec<Vec<Value>>,
}

/// Adds a row to a [`Table`].
macro_rules! row {
    ($table:expr, $($cell:expr),+ $(,)?) => { $table.push(vec![$(serde_json::json!($cell)),+]) };
}
pub(crate) use row;

impl Table {
    pub fn new(columns: &'static [&'static str]) -> Self {
        Self { columns, rows: Vec::new() }
    }

    pub fn push(&mut self, row: Vec<Value>) {
        debug_assert_eq!(row.len(), self.columns.len());
        self.rows.push(row);
    }

    pub fn json(&self) -> Value {
        self.rows.iter().map(|row| Value::from_iter(self.columns.iter().copied().zip(row.clone()))).collect()
    }

    /// With no rows, people get `if_empty` on standard error, so that the output is empty too.
    pub fn print(&self, output: Output, if_empty: &str) -> io::Result<()> {
        progress::end();
        if output == Output::Table && self.rows.is_empty() {
            return writeln!(io::stderr(), "{if_empty}");
        }
        output.either(self.text(heading), &self.json())
    }

    pub fn text(&self, heading: fn(&str) -> String) -> String {
        let mut lines = vec![Vec::from_iter(self.columns.iter().map(|name| heading(name)))];
        lines.extend(self.rows.iter().map(|row| row.iter().map(cell).collect()));
        // One long value, such as a certificate, must not widen every line.
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).filter(|n| *n <= 80).max();
        let widths = Vec::from_iter((0..self.columns.len()).map(|column| width(column).unwrap_or(0)));
        let padded = |line: &Vec<String>| {
            let cells = Vec::from_iter(line.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")));
            cells.join("  ").trim_end().to_owned()
        };
        Vec::from_iter(lines.iter().map(padded)).join("\n")
    }
}

/// `logEndOffset` as `LOG-END-OFFSET`.
pub fn heading(name: &str) -> String {
    name.to_shouty_kebab_case()
}

fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => printable(text),
        Value::Array(items) => Vec::from_iter(items.iter().map(cell)).join(","),
        Value::Object(pairs) => Vec::from_iter(pairs.iter().map(|(key, it)| format!("{key}={}", cell(it)))).join(","),
        other => other.to_string(),
    };
    if text.is_empty() { "-".to_owned() } else { text }
}

pub fn ids(nodes: &[NodeId]) -> Vec<i32> {
    nodes.iter().map(|node| node.0).collect()
}

/// Names the first few of `items`, and counts the rest.
pub fn first_few(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let shown = Vec::from_iter(items.by_ref().take(5).map(|item| item.to_string())).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// `1 partition`, `2 partitions`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// A size, to three digits or so.
pub fn size(bytes: i64) -> String {
    ByteSize(bytes.max(0).unsigned_abs()).display().iec().to_string()
}

/// Tells the person something that is no part of the report.
pub fn note(text: impl Display) {
    progress::end();
    _ = writeln!(io::stderr(), "{text}");
}

/// Fails with every one of `failures`, if there are any.
pub fn fail_if_any(failures: &[String]) -> anyhow::Result<()> {
    anyhow::ensure!(failures.is_empty(), "{}", failures.join("\n       "));
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_table_is_aligned_for_people_and_keyed_for_scripts() {
        let mut table = Table::new(&["clientId", "isr", "leader"]);
        row!(table, "a\x1b[2J", [1, 2], None::<i32>);
        assert_eq!(table.text(heading), "CLIENT-ID   ISR  LEADER\na\\u{1b}[2J  1,2  -");
        assert_eq!(table.json(), json!([{"clientId": "a\x1b[2J", "isr": [1, 2], "leader": null}]));
    }

    #[test]
    fn sizes_have_the_largest_unit_that_fits() {
        assert_eq!([0, 1023, 1536, 5 << 30].map(size), ["0 B", "1023 B", "1.5 KiB", "5.0 GiB"]);
    }
}
