//! One thing that is wrong.

use std::fmt;

use kraftd_client::admin::printable;
use kraftd_wire::{NodeId, TopicPartition};
use serde_json::{Value, json};

use crate::output::{first_few, ids};

const LINE_WIDTH: usize = 100;

/// In the order of the report: the graver first, and a cause before what follows from it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    MixedClusters,
    NoBrokerAnswers,
    NoQuorumLeader,
    AddressUnreachable,
    DiskOffline,
    PartitionsOffline,
    UnderMinIsr,
    TieringMetadataUnavailable,
    TieredRecordsUnreadable,
    BrokerDown,
    TieringStalled,
    DiskNearlyFull,
    VoterLagging,
    FollowerStuck,
    FollowerSlow,
    StreamsNotReady,
    ConsumerStalled,
    LeadersUnbalanced,
    TrafficUnbalanced,
    BootstrapUnreachable,
    NotChecked,
}

impl Kind {
    /// Whether clients fail now.
    fn severity(self) -> &'static str {
        if self <= Self::TieredRecordsUnreadable { "critical" } else { "warning" }
    }
}

pub struct Finding {
    pub kind: Kind,
    pub(super) what: String,
    cause: String,
    next: String,
    nodes: Vec<NodeId>,
    partitions: Vec<TopicPartition>,
}

impl Finding {
    pub fn new(kind: Kind, what: impl Into<String>, cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self { kind, what: what.into(), cause: cause.into(), next: next.into(), nodes: vec![], partitions: vec![] }
    }

    /// A follower is held back by its own full disk, whose finding says what to do.
    pub(super) fn is_explained_by(&self, other: &Self) -> bool {
        matches!((self.kind, other.kind), (Kind::FollowerSlow | Kind::FollowerStuck, Kind::DiskNearlyFull))
            && self.nodes == other.nodes
    }

    pub(super) fn first_make_room(&mut self) {
        self.next = format!("First make room on its disk, which is nearly full. If that does not help: {}", self.next);
    }

    /// The nodes at fault.
    pub fn nodes(self, nodes: impl IntoIterator<Item = NodeId>) -> Self {
        Self { nodes: nodes.into_iter().collect(), ..self }
    }

    pub fn partitions<'a>(self, names: impl IntoIterator<Item = &'a TopicPartition>) -> Self {
        Self { partitions: names.into_iter().cloned().collect(), ..self }
    }

    pub fn not_checked(what: &str, why: impl fmt::Display) -> Self {
        let next = "Mend the other findings first. If it was refused, run as a user who may Describe the cluster, its \
                    topics and its groups, and DescribeConfigs.";
        Self::new(Kind::NotChecked, format!("{what} could not be checked."), format!("{why:#}"), next)
    }

    pub fn json(&self) -> Value {
        json!({
            "kind": format!("{:?}", self.kind),
            "severity": self.kind.severity(),
            "what": self.what,
            "cause": self.cause,
            "next": self.next,
            "nodes": ids(&self.nodes),
            "partitions": Vec::from_iter(self.partitions.iter().map(ToString::to_string)),
        })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.kind.severity().to_uppercase(), self.kind)?;
        let partitions = first_few(&self.partitions);
        let lines = [("What", &self.what), ("Where", &partitions), ("Cause", &self.cause), ("Next", &self.next)];
        for (label, text) in lines.into_iter().filter(|(_, text)| !text.is_empty()) {
            write!(f, "\n  {label:6}")?;
            let mut column = 8;
            let mut in_command = false;
            for word in printable(text).split(' ') {
                // A command stays on one line, so that it can be copied.
                if column > 8 && column + word.len() >= LINE_WIDTH && !in_command {
                    write!(f, "\n{:8}", "")?;
                    column = 8;
                }
                write!(f, " {word}")?;
                column += word.len() + 1;
                in_command ^= word.matches('`').count() % 2 == 1;
            }
        }
        Ok(())
    }
}
