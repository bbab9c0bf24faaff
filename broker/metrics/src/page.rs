//! Prometheus's text format, written as the figures are read.

use std::fmt::{self, Display, Write};
use std::sync::atomic::Ordering::Relaxed;

use crate::instruments::{BOUNDS, Histogram};

/// A series' labels. A value may be any text, such as a group's id.
pub type Labels<'a> = &'a [(&'a str, &'a dyn Display)];

/// The answer to one scrape.
#[derive(Default)]
pub struct Page(pub(crate) String);

/// The series of one metric.
pub struct Family<'a> {
    text: &'a mut String,
    name: &'a str,
}

impl Page {
    pub fn gauges<'a>(&'a mut self, name: &'a str, help: &str) -> Family<'a> {
        self.family(name, help, "gauge")
    }

    pub fn counters<'a>(&'a mut self, name: &'a str, help: &str) -> Family<'a> {
        self.family(name, help, "counter")
    }

    pub fn histograms<'a>(&'a mut self, name: &'a str, help: &str) -> Family<'a> {
        self.family(name, help, "histogram")
    }

    /// A gauge with no labels.
    pub fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.gauges(name, help).add(&[], value);
    }

    /// A counter with no labels.
    pub fn counter(&mut self, name: &str, help: &str, value: impl Display) {
        self.counters(name, help).add(&[], value);
    }

    fn family<'a>(&'a mut self, name: &'a str, help: &str, kind: &str) -> Family<'a> {
        _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
        Family { text: &mut self.0, name }
    }
}

impl Family<'_> {
    pub fn add(&mut self, labels: Labels, value: impl Display) {
        self.line("", labels, value);
    }

    pub fn add_histogram(&mut self, labels: Labels, histogram: &Histogram) {
        let seconds = |micros: u64| micros as f64 / 1e6;
        let mut count = 0;
        let bounds = BOUNDS.iter().map(|bound| seconds(*bound).to_string()).chain(["+Inf".to_owned()]);
        for (bound, bucket) in bounds.zip(&histogram.buckets) {
            count += bucket.load(Relaxed);
            self.line("_bucket", &[labels, &[("le", &bound)]].concat(), count);
        }
        self.line("_sum", labels, seconds(histogram.sum_micros.load(Relaxed)));
        self.line("_count", labels, count);
    }

    /// Writing to a string cannot fail.
    fn line(&mut self, suffix: &str, labels: Labels, value: impl Display) {
        _ = write!(self.text, "{}{suffix}", self.name);
        for (at, (name, value)) in labels.iter().enumerate() {
            _ = write!(self.text, "{}{name}=\"", if at == 0 { '{' } else { ',' });
            _ = write!(Escaping(self.text), "{value}");
            self.text.push('"');
        }
        _ = writeln!(self.text, "{} {value}", if labels.is_empty() { "" } else { "}" });
    }
}

struct Escaping<'a>(&'a mut String);

impl Write for Escaping<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for c in text.chars() {
            match c {
                '"' | '\\' => self.0.extend(['\\', c]),
                '\n' => self.0.push_str("\\n"),
                '\0' => self.0.push(char::REPLACEMENT_CHARACTER),
                _ => self.0.push(c),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn no_label_can_break_out_of_its_quotes() {
        let mut page = Page::default();
        page.gauges("m", "Help").add(&[("group", &"a\"} 1\nx\\"), ("partition", &7)], 2);
        assert_eq!(page.0, "# HELP m Help\n# TYPE m gauge\nm{group=\"a\\\"} 1\\nx\\\\\",partition=\"7\"} 2\n");
    }

    #[test]
    fn a_bucket_counts_all_up_to_and_at_its_bound() {
        let mut page = Page::default();
        let histogram = Histogram::default();
        [100, 101, 60_000_000].into_iter().for_each(|micros| histogram.observe(Duration::from_micros(micros)));
        page.histograms("m", "Help").add_histogram(&[], &histogram);
        for line in ["{le=\"0.0001\"} 1", "{le=\"30\"} 2", "{le=\"+Inf\"} 3", "m_sum 60.000201", "m_count 3"] {
            assert!(page.0.contains(&format!("{line}\n")), "{line} is not in {}", page.0);
        }
    }
}
