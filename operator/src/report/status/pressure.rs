//! `DiskPressure`: the volumes that will fill unless a person acts, and roughly when.

use std::time::Duration;

use kraftd_api::KafkaClusterStatus;
use kraftd_wire::NodeId;

use super::Verdict;
use crate::model::layout::Layout;
use crate::note::Note;
use crate::observe::Observed;
use crate::plan::growth::Gauged;

pub const DISK_PRESSURE: &str = "DiskPressure";

/// So many volumes are spelled out, and the rest counted.
const SHOWN: usize = 3;

/// When a volume is under pressure.
struct Thresholds {
    percent: u64,
    /// For one that the operator grows, which should never get this full.
    growing_percent: u64,
    /// For one that is at least half full. An emptier one may well be on its way to where retention will hold it.
    time_left: Duration,
}

const BEGINS: Thresholds = Thresholds { percent: 85, growing_percent: 95, time_left: Duration::from_hours(6) };
/// Looser, so that the condition does not come and go with each segment that is deleted.
const LASTS: Thresholds = Thresholds { percent: 80, growing_percent: 90, time_left: Duration::from_hours(12) };

struct Pressed {
    node: NodeId,
    claim: String,
    volume: Gauged,
    time_left: Option<Duration>,
}

impl Pressed {
    fn is_past(&self, thresholds: &Thresholds) -> bool {
        let percent = self.volume.room.percent_used();
        match self.volume.can_grow() {
            true => percent >= thresholds.growing_percent,
            false => {
                percent >= thresholds.percent
                    || percent >= 50 && self.time_left.is_some_and(|it| it <= thresholds.time_left)
            }
        }
    }

    /// In round figures, so that the status changes seldom.
    fn describe(&self) -> String {
        let Self { node, claim, volume, .. } = self;
        if volume.room.usable_bytes == 0 {
            return format!("{claim} of broker {node} is full");
        }
        let forecast = match self.time_left.map(|left| left.as_secs() / 60) {
            Some(..10) => "fills within 10 minutes".to_owned(),
            Some(10..60) => "fills within an hour".to_owned(),
            Some(minutes @ 60..2880) => format!("fills within {} hours", (minutes / 60 + 1).next_power_of_two()),
            Some(minutes @ 2880..46080) => format!("fills within {} days", (minutes / 1440 + 1).next_power_of_two()),
            _ => "is not filling at present".to_owned(),
        };
        format!("{claim} of broker {node} is over {}% full, and {forecast}", volume.room.percent_used() / 5 * 5)
    }
}

pub fn verdict(layout: Option<&Layout>, observed: &Observed, before: &KafkaClusterStatus) -> Verdict {
    let (Some(layout), Ok(_)) = (layout, &observed.metadata) else {
        let why = observed.metadata.as_ref().err().cloned().unwrap_or_default();
        return (None, Note::new("ClusterUnreachable", why));
    };
    let holds = before.condition(DISK_PRESSURE).is_some_and(|condition| condition.status == "True");
    let gauge = |node: NodeId, name: &str| {
        let volume = Gauged::of(node, name, layout, observed)?;
        let time_left = volume.room.lasts(volume.room.filling.lasting);
        Some(Pressed { node, claim: layout.names.mount(node, name).claim, volume, time_left })
    };
    let all =
        layout.brokers().flat_map(|node| observed.volumes_of(node).filter_map(move |(name, _)| gauge(node, name)));
    let mut pressed = Vec::from_iter(all.filter(|it| it.is_past(if holds { &LASTS } else { &BEGINS })));
    pressed.sort_by_key(|it| std::cmp::Reverse(it.volume.room.percent_used() / 5));
    let Some(worst) = pressed.first() else { return (Some(false), Note::new("EnoughRoom", "")) };

    let mut sentences = Vec::from_iter(pressed.iter().take(SHOWN).map(Pressed::describe));
    sentences.extend((pressed.len() > SHOWN).then(|| format!("So are {} more", pressed.len() - SHOWN)));
    let place = layout.place(worst.node);
    let remedy = match layout.growth_limit(worst.node) {
        None => format!("Raise {place}storage.size or set {place}storage.growTo"),
        Some(_) if worst.volume.is_at_limit() => format!("Raise {place}storage.growTo"),
        Some(_) => format!("Find out why {} does not grow", worst.claim),
    };
    sentences.push(format!("{remedy}, add brokers, or lower retention.ms or retention.bytes of the largest topics"));
    let is_full = pressed.iter().any(|it| it.volume.room.usable_bytes == 0);
    (Some(true), Note::new(if is_full { "Full" } else { "Filling" }, sentences.join(". ")))
}
