//! `share.auto.offset.reset`: where a share group begins in a partition that is new to it.

use std::time::Duration;

use crate::value::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OffsetReset {
    Latest,
    Earliest,
    /// At the first record that is no older than this.
    ByDuration(Duration),
}

impl OffsetReset {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        match text {
            "latest" => Some(Self::Latest),
            "earliest" => Some(Self::Earliest),
            _ => duration(&text.strip_prefix("by_duration:")?.to_ascii_uppercase()).map(Self::ByDuration),
        }
    }
}

impl Value for OffsetReset {
    fn read(text: Option<&str>) -> Option<Self> {
        Self::parse(text?.trim())
    }
}

/// `PnDTnHnMn.nS`, the part of ISO 8601 that Java's `Duration` reads. The sum must not be negative.
fn duration(text: &str) -> Option<Duration> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let text = text.strip_prefix(['+', '-']).unwrap_or(text).strip_prefix('P')?;
    if text.is_empty() || text.ends_with('T') {
        return None;
    }
    let (days, time) = text.split_once('T').unwrap_or((text, ""));
    let seconds = sum(days, &[('D', 86_400.0)])? + sum(time, &[('H', 3600.0), ('M', 60.0), ('S', 1.0)])?;
    Duration::try_from_secs_f64(sign * seconds).ok()
}

/// The seconds in numbers that are each followed by a unit, in the order of `units`.
fn sum(mut text: &str, units: &[(char, f64)]) -> Option<f64> {
    let mut total = 0.0;
    for &(unit, seconds) in units {
        let Some((number, rest)) = text.split_once(unit) else { continue };
        let (whole, fraction) = number.split_once(['.', ',']).filter(|_| unit == 'S').unwrap_or((number, ""));
        if whole.parse::<i64>().is_err() || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        total += format!("{whole}.{fraction}").parse::<f64>().ok()? * seconds;
        text = rest;
    }
    text.is_empty().then_some(total)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_read_as_java_reads_it() {
        let ms = |text| match OffsetReset::parse(&format!("by_duration:{text}"))? {
            OffsetReset::ByDuration(duration) => Some(duration.as_millis()),
            _ => None,
        };
        let valid = ["PT1H", "p1dt1m", "PT0.5S", "PT1H-30M", "P0D"];
        assert_eq!(valid.map(ms), [3_600_000, 86_460_000, 500, 1_800_000, 0].map(Some));
        assert_eq!(["", "P", "PT", "1H", "P1W", "P1H", "PT1M1H", "PT1.5H", "-PT1H"].map(ms), [None; 9]);
    }
}
