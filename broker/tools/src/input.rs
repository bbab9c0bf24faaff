//! The text files that the tools are given: JSON, and passwords.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::{Span, SpanRelativeTo, Timestamp, Unit, civil, tz};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// The text of a file in UTF-8, or in UTF-16 with a byte-order mark. `-` is standard input, which is how a file gets into
/// a pod.
pub fn read_text(path: &Path) -> Result<String> {
    let name = path.display();
    let mut bytes = Vec::new();
    let read = match path.to_str() {
        Some("-") => io::stdin().take(MAX_FILE_BYTES).read_to_end(&mut bytes),
        _ => File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)),
    };
    let length = read.with_context(|| format!("cannot read {name}"))?;
    ensure!((length as u64) < MAX_FILE_BYTES, "{name} is too large: the limit is {} MiB.", MAX_FILE_BYTES >> 20);
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "{name} has bytes that are not {}. Save it as UTF-8.", encoding.name());
    Ok(text.into_owned())
}

pub fn time_ms(text: &str) -> Result<i64, &'static str> {
    let in_utc = || tz::Offset::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let time = text.parse::<Timestamp>().ok().or_else(in_utc);
    time.map(Timestamp::as_millisecond).ok_or("expected a time, as in 2026-01-31T03:00:00 or 2026-01-31T03:00:00+01:00")
}

pub fn duration_ms(text: &str) -> Result<i64, &'static str> {
    let in_ms = (Unit::Millisecond, SpanRelativeTo::days_are_24_hours());
    let total = text.parse::<Span>().and_then(|span| span.total(in_ms)).ok().filter(|ms| *ms >= 0.0);
    total.map(|ms| ms as i64).ok_or("expected a duration, as in PT15M, P1D or 15m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_utc_unless_they_say_otherwise() {
        assert_eq!(time_ms("1970-01-01T01:00:00.500"), Ok(3_600_500));
        assert_eq!(time_ms("1970-01-01T01:00:00+01:00"), Ok(0));
        assert!(time_ms("yesterday").is_err());
    }

    #[test]
    fn durations_are_kafkas_or_short() {
        assert_eq!(["P1DT1S", "15m"].map(duration_ms), [Ok(86_401_000), Ok(900_000)]);
        assert!(duration_ms("-PT1S").is_err() && duration_ms("P1M").is_err());
    }
}
