//! The figures of a run, and the Markdown table that sets two runs side by side.

use std::collections::BTreeMap;

macro_rules! measures {
    ($($name:ident: $title:literal,)*) => {
        /// A line of a table, in the table's order.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Measure { $($name,)* }

        impl Measure {
            fn title(self) -> &'static str {
                match self { $(Self::$name => $title,)* }
            }
        }
    };
}

measures! {
    CpuForGib: "Broker CPU for a GiB, offered at 40 MiB/s (s)",
    StreamRate: "... the rate reached (MiB/s)",
    StreamBatch: "... the mean batch (KiB)",
    RelayCpu: "... a bare relay's CPU for the same bytes (s)",
    Lz4Cpu: "The same with lz4 (s)",
    Lz4Share: "... the share of the bytes that lz4 leaves",
    TlsCpu: "The same with TLS (s)",
    Throughput: "Peak throughput (MiB/s)",
    FloodOwnCpu: "... the load program's own CPU (cores)",
    SmallWrites: "Small writes from 32 clients (a second)",
    CpuForSmallWrite: "... broker CPU for each (µs)",
    SmallWritesOwnCpu: "... the load program's own CPU (cores)",
    P99: "p99 time to an acknowledgement, at 1,000 writes a second (ms)",
    ColdP99: "The same while another reader catches up from a cold disk (ms)",
    ColdRate: "... that reader's rate (MiB/s)",
    IdleMemory: "Resident memory of a node, idle (MiB)",
    PeakMemory: "Resident memory of a node, the most under load (MiB)",
    StartUp: "From starting three nodes until all answer (s)",
    KilledNode: "Longest wait after `kill -9` of a node (s)",
    KilledQuorumLeader: "Longest wait after `kill -9` of the quorum's leader (s)",
    SilentNode: "Longest wait after SIGSTOP of a node (s)",
    SilentQuorumLeader: "Longest wait after SIGSTOP of the quorum's leader (s)",
    Roll: "A rolling restart under load (s)",
    RollWait: "... the longest wait during it (s)",
    ManyCreated: "Many partitions: create them and write to all (s)",
    ManyIdle: "... CPU of the three nodes when idle (cores)",
    ManyRestart: "... restart of a node until it is in sync (s)",

    CreationEach: "N partitions: CPU to create one and write to it (µs)",
    IdleEach: "... idle CPU for each (µs a second)",
    PartitionMemory: "... memory for each (KiB)",
    WriteBesidePartitions: "... CPU for a small write to another topic (µs)",
    ConnectionMemory: "N idle connections to each node: memory for each (KiB)",
    WriteBesideConnections: "... CPU for a small write beside them (µs)",
    GroupEach: "2N groups: CPU for one to form and commit (µs)",
    GroupMemory: "... memory for each (KiB)",
    WrittenEach: "N/2 MiB of log: CPU to write a MiB (ms)",
    ReadEach: "... CPU to read a MiB (ms)",
    Recovery: "... restart after `kill -9` until in sync, for each MiB (ms)",
    MemberEach: "N members of one group, on 100 topics: CPU for one to join (µs)",
    WriteBesideFetches: "N/5 partitions on which five fetches wait for a MiB: CPU for a small write (µs)",
    WrittenForTombstones: "N/50 MiB of compacted log: written for three seconds of a few tombstones (MiB)",
    SnapshotShare: "8N producers on 50 segments of a MiB: their snapshots, as a share of the log",
    MemoryReturn: "N/10 requests of 900 kB at once: until the memory has returned (s)",

    PlainCopy: "A plain copy of the segments, synced (MiB/s)",
    BackupRate: "A first backup (MiB/s)",
    BackupShare: "... as a share of the copy's speed",
    BackupMemory: "... its most resident memory (MiB)",
    RestoreRate: "A restore (MiB/s)",
    RestoreShare: "... as a share of the copy's speed",
    RestoreMemory: "... its most resident memory (MiB)",
    BackupLag: "The oldest that the latest restore point gets, at 10 MiB/s (s)",

    TieredRate: "Reading from the store (MiB/s)",
    TieredCpu: "... broker CPU for a GiB (s)",
    TieredOwnRate: "... the same reader's rate from local segments (MiB/s)",
    QuietP99: "p99 time to an acknowledgement, at 1,000 writes a second (ms)",
    TieredP99: "... while another client reads from the store as fast as it can (ms)",
    LocalP99: "... while it reads local segments instead (ms)",
    AddBroker: "From the start of an empty broker until it is in sync (s)",
    AddBrokerTenfold: "... with ten times the history (s)",

    PlanLeaders: "Planning by traffic, where changing leaders is enough (s)",
    PlanCopies: "... where replicas must move (s)",
    PlanNoRoom: "... where the disks have too little room for that (s)",
    PlanQuiet: "... where replicas must move, and half of the topics are quiet (s)",

    ImageSize: "The image, uncompressed (MB)",
    Ready: "From `kubectl apply` of three nodes to `Ready` (s)",
    BareReady: "... three bare pods with volumes (s)",
    PodRoll: "A roll of three nodes (s)",
    BareRoll: "... three bare pods replaced in turn (s)",
    StatusDelay: "From the fencing of a silent broker until status shows it (s)",
    OperatorMemory: "The most resident memory of the operator, with all its clusters (MiB)",
    TenantsReady: "From the last of all tenants' resources until each is Ready (s)",
    TenantEdit: "From the edit of a tenant's topic or user until it is Ready (s)",
    TenantMemory: "The most resident memory of the operator, with all its tenants (MiB)",
    IdleWrites: "Resources and Secrets written in an idle minute, and by a new operator",
}

/// Every run's value of each measure, for one subject.
#[derive(Debug, Default)]
pub struct Figures(BTreeMap<Measure, Vec<f64>>);

impl Figures {
    pub fn add(&mut self, measure: Measure, value: f64) {
        eprintln!("  {}: {}", measure.title(), rounded(value));
        let values = self.0.entry(measure).or_default();
        values.push(value);
        values.sort_by(f64::total_cmp);
    }

    pub fn median(&self, measure: Measure) -> Option<f64> {
        self.0.get(&measure).map(|sorted| median(sorted))
    }
}

fn median(sorted: &[f64]) -> f64 {
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

/// Three significant digits, or all before the point.
pub fn rounded(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{value:.decimals$}")
}

fn cell(sorted: &[f64]) -> String {
    match sorted {
        [least, .., most] => format!("{} ({} to {})", rounded(median(sorted)), rounded(*least), rounded(*most)),
        _ => rounded(median(sorted)),
    }
}

/// Empty where the base was too small to measure.
fn ratio(value: f64, base: f64) -> String {
    if base > 0.0 { rounded(value / base) + "x" } else { String::new() }
}

pub fn list(figures: &Figures) -> String {
    let lines = figures.0.iter().map(|(measure, values)| format!("| {} | {} |\n", measure.title(), cell(values)));
    "| Measure | kraftd |\n|---|---|\n".to_owned() + &lines.collect::<String>()
}

/// The ratio is of the second to the first.
pub fn compare([(first_name, first), (second_name, second)]: [(&str, &Figures); 2]) -> String {
    let lines = second.0.iter().map(|(measure, values)| {
        let versus = |base: &Vec<f64>| (cell(base), ratio(median(values), median(base)));
        let (base, ratio) = first.0.get(measure).map(versus).unwrap_or_default();
        format!("| {} | {base} | {} | {ratio} |\n", measure.title(), cell(values))
    });
    format!("| Measure | {first_name} | {second_name} | Ratio |\n|---|---|---|---|\n{}", lines.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_each_median_with_its_range_and_their_ratio() {
        let (mut kafka, mut kraftd) = (Figures::default(), Figures::default());
        [1300.0, 900.0, 1000.0].into_iter().for_each(|value| kafka.add(Measure::Throughput, value));
        [3.0, 2.0].into_iter().for_each(|value| kraftd.add(Measure::Throughput, value));
        let table = compare([("Apache Kafka", &kafka), ("kraftd", &kraftd)]);
        assert!(table.ends_with("| 1000 (900 to 1300) | 2.50 (2.00 to 3.00) | 0.0025x |\n"), "{table}");
    }

    #[test]
    fn a_base_of_zero_has_no_ratio() {
        assert_eq!(ratio(1.0, 0.0), "");
    }
}
