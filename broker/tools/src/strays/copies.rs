//! The strays of all brokers, and which of a partition's copies is the most complete.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kraftd_directories::Stray;
use kraftd_wire::{NodeId, Uuid};
use serde::{Deserialize, Serialize};

use super::Selection;
use crate::files::batches::{BatchFile, base_offset};
use crate::input::read_text;
use crate::output::first_few;

/// What one broker has.
#[derive(Serialize, Deserialize)]
pub struct List {
    pub broker: i32,
    pub strays: Vec<Copy>,
}

/// By broker.
pub type Lists = BTreeMap<i32, List>;

/// One stray.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Copy {
    pub broker: i32,
    pub topic: String,
    pub partition: i32,
    pub topic_id: Option<String>,
    /// The leader epoch of its last batch. `None` if it has no records.
    pub last_epoch: Option<i32>,
    pub start: i64,
    pub end: i64,
    pub directory: String,
}

impl Copy {
    pub fn of(stray: &Stray, broker: NodeId, topic_id: Option<Uuid>) -> Result<Self> {
        let start = stray.segments.first().map_or(Ok(0), |segment| base_offset(segment))?;
        let last = stray.segments.iter().rev().find_map(|segment| last_batch(segment).transpose()).transpose()?;
        Ok(Self {
            broker: broker.0,
            topic: stray.name.topic.to_string(),
            partition: stray.name.partition,
            topic_id: topic_id.map(|id| id.to_string()),
            last_epoch: last.map(|(epoch, _)| epoch),
            start,
            end: last.map_or(start, |(_, end)| end),
            directory: stray.path.display().to_string(),
        })
    }

    /// A later epoch counts before a later end: what a deposed leader wrote last was never committed.
    fn completeness(&self) -> impl Ord {
        (self.last_epoch, self.end, Reverse((self.start, self.broker, self.directory.clone())))
    }
}

/// The epoch and the end of the last sound batch that can be reached. Damage is for the restore to report.
fn last_batch(segment: &Path) -> Result<Option<(i32, i64)>> {
    let mut file = BatchFile::open(segment)?;
    let mut last = None;
    while let Ok(Some((batch, _))) = file.next_batch() {
        if batch.verify().is_ok() {
            last = Some((batch.leader_epoch().0, batch.next_offset().0));
        }
    }
    Ok(last)
}

pub fn read_lists(path: &Path) -> Result<Lists> {
    let name = path.display();
    let text = read_text(path)?;
    let lists = serde_json::Deserializer::from_str(&text).into_iter::<List>();
    let lists = lists.map(|list| list.map(|list| (list.broker, list))).collect::<Result<_, _>>();
    lists.with_context(|| format!("{name} is not what `strays list --output json` prints"))
}

/// The most complete copy of each partition of one topic.
pub fn choose<'a>(lists: &'a Lists, selection: &Selection) -> Result<BTreeMap<i32, &'a Copy>> {
    let topic = &selection.topic;
    let mut copies = Vec::from_iter(lists.values().flat_map(|list| &list.strays).filter(|it| selection.has(it)));
    let with_records = || copies.iter().filter(|it| it.last_epoch.is_some());
    ensure!(with_records().count() > 0, "No stray of {topic:?} has records. `strays list` shows those that there are.");
    let ids = BTreeSet::from_iter(with_records().filter_map(|it| it.topic_id.clone()));
    ensure!(ids.len() <= 1, "Several topics have been named {topic}. Choose one with --topic-id: {}.", first_few(&ids));
    copies.retain(|it| it.topic_id.as_ref().is_none_or(|id| ids.contains(id)));
    copies.sort_by_key(|it| it.completeness());
    Ok(copies.into_iter().map(|it| (it.partition, it)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is a broker's copy of one partition: its topic's id, its last epoch, its start and its end.
    fn chosen(copies: &[(&str, i32, i64, i64)], topic_id: Option<&str>) -> Result<i32> {
        let list = |(broker, &(id, epoch, start, end)): (i32, &(&str, i32, i64, i64))| {
            let topic_id = Some(id.to_owned());
            let directory = String::new();
            let copy = Copy {
                broker,
                topic: "t".into(),
                partition: 0,
                topic_id,
                last_epoch: Some(epoch),
                start,
                end,
                directory,
            };
            (broker, List { broker, strays: vec![copy] })
        };
        let lists = (0..).zip(copies).map(list).collect();
        Ok(choose(&lists, &Selection { topic: "t".into(), topic_id: topic_id.map(str::to_owned) })?[&0].broker)
    }

    #[test]
    fn the_latest_epoch_wins_and_then_the_most_records() {
        assert_eq!(chosen(&[("a", 1, 0, 90), ("a", 2, 0, 50), ("a", 2, 0, 40)], None).unwrap(), 1);
        assert_eq!(chosen(&[("a", 2, 10, 50), ("a", 2, 0, 50), ("a", 2, 0, 50)], None).unwrap(), 1);
    }

    #[test]
    fn two_topics_of_one_name_are_never_mixed() {
        let copies = [("a", 1, 0, 5), ("b", 7, 0, 9)];
        assert!(chosen(&copies, None).unwrap_err().to_string().contains("--topic-id: a, b"));
        assert_eq!(chosen(&copies, Some("a")).unwrap(), 0);
        assert!(chosen(&copies, Some("c")).is_err());
    }
}
