//! The figures of a run, and the Markdown table that sets two runs side by side.

use std::collections::BTreeMap;

/// A line of the table, in the table's order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    CpuForGib,
    StreamRate,
    StreamBatch,
    Throughput,
    FloodOwnCpu,
    SmallWrites,
    CpuForSmallWrite,
    SmallWritesOwnCpu,
    P99,
    IdleMemory,
    PeakMemory,
    StartUp,
    KilledNode,
    KilledQuorumLeader,
}

impl Measure {
    fn title(self) -> &'static str {
        match self {
            Self::CpuForGib => "Broker CPU for a GiB, offered at 40 MiB/s (s)",
            Self::StreamRate => "... the rate reached (MiB/s)",
            Self::StreamBatch => "... the mean batch (KiB)",
            Self::Throughput => "Peak throughput (MiB/s)",
            Self::FloodOwnCpu | Self::SmallWritesOwnCpu => "... the load program's own CPU (cores)",
            Self::SmallWrites => "Small writes from 32 clients (a second)",
            Self::CpuForSmallWrite => "... broker CPU for each (µs)",
            Self::P99 => "p99 time to an acknowledgement, at 1,000 writes a second (ms)",
            Self::IdleMemory => "Resident memory of a node, idle (MiB)",
            Self::PeakMemory => "Resident memory of a node, the most under load (MiB)",
            Self::StartUp => "From starting three nodes until all answer (s)",
            Self::KilledNode => "Longest wait after `kill -9` of a node (s)",
            Self::KilledQuorumLeader => "Longest wait after `kill -9` of the quorum's leader (s)",
        }
    }
}

/// Every run's value of each measure, for one engine.
#[derive(Debug, Default)]
pub struct Figures(BTreeMap<Measure, Vec<f64>>);

impl Figures {
    pub fn add(&mut self, measure: Measure, value: f64) {
        eprintln!("  {}: {}", measure.title(), rounded(value));
        let values = self.0.entry(measure).or_default();
        values.push(value);
        values.sort_by(f64::total_cmp);
    }
}

fn median(sorted: &[f64]) -> f64 {
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

/// Three significant digits, or all before the point.
fn rounded(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{value:.decimals$}")
}

fn cell(sorted: &[f64]) -> String {
    match sorted {
        [least, .., most] => format!("{} ({} to {})", rounded(median(sorted)), rounded(*least), rounded(*most)),
        _ => rounded(median(sorted)),
    }
}

pub fn render(kafka: Option<&Figures>, kraftd: &Figures) -> String {
    let header = match kafka {
        Some(_) => "| Measure | Apache Kafka | kraftd | kraftd / Kafka |\n|---|---|---|---|\n",
        None => "| Measure | kraftd |\n|---|---|\n",
    };
    let lines = kraftd.0.iter().map(|(measure, ours)| match kafka.and_then(|kafka| kafka.0.get(measure)) {
        Some(theirs) => {
            let ratio = rounded(median(ours) / median(theirs));
            format!("| {} | {} | {} | {ratio}x |\n", measure.title(), cell(theirs), cell(ours))
        }
        None => format!("| {} | {} |\n", measure.title(), cell(ours)),
    });
    header.to_owned() + &lines.collect::<String>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_each_median_with_its_range_and_their_ratio() {
        let (mut kafka, mut kraftd) = (Figures::default(), Figures::default());
        [1300.0, 900.0, 1000.0].into_iter().for_each(|value| kafka.add(Measure::Throughput, value));
        [3.0, 2.0].into_iter().for_each(|value| kraftd.add(Measure::Throughput, value));
        let table = render(Some(&kafka), &kraftd);
        assert!(table.ends_with("| 1000 (900 to 1300) | 2.50 (2.00 to 3.00) | 0.0025x |\n"), "{table}");
    }
}
