//! Where partitions begin and end.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::join_all;
use kraftd_client::admin::Mark;
use kraftd_wire::{NodeId, Offset, TopicPartition};

use super::{Cluster, View};

pub type Offsets = BTreeMap<TopicPartition, Offset>;

/// The offsets that were given, and why any are missing.
#[derive(Default)]
pub struct Listed {
    pub offsets: Offsets,
    pub failure: Option<anyhow::Error>,
}

impl Cluster {
    /// Asks one broker about its replicas.
    pub async fn offsets_on(&self, broker: NodeId, names: &[&TopicPartition], mark: Mark) -> Listed {
        let answer = self.ask_broker(broker, async |it| it.list_offsets(names, mark).await).await;
        let verdicts = match answer.and_then(|verdict| Ok(verdict?)) {
            Ok(verdicts) => verdicts,
            Err(error) => return Listed { offsets: Offsets::new(), failure: Some(error) },
        };
        let mut listed = Listed::default();
        for (name, verdict) in verdicts {
            match verdict {
                Ok(offset) => _ = listed.offsets.insert(name, offset),
                Err(error) => listed.failure = Some(anyhow::Error::from(error).context(name.to_string())),
            }
        }
        listed
    }

    /// Asks the partitions' leaders, once.
    pub async fn offsets<'a>(
        &self,
        view: &View,
        names: impl IntoIterator<Item = &'a TopicPartition>,
        mark: Mark,
    ) -> Listed {
        let mut all = Listed::default();
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        for name in names {
            match view.partition(name).and_then(|partition| partition.led_by()) {
                Ok(leader) => by_leader.entry(leader).or_default().push(name),
                Err(error) => all.failure = Some(error),
            }
        }
        for listed in join_all(by_leader.iter().map(|(leader, names)| self.offsets_on(*leader, names, mark))).await {
            all.offsets.extend(listed.offsets);
            all.failure = all.failure.or(listed.failure);
        }
        all
    }

    /// The offset of every one of `names`, waiting for leaders if need be.
    pub async fn all_offsets(&self, names: &[TopicPartition], mark: Mark) -> Result<Offsets> {
        let mut topics = Vec::from_iter(names.iter().map(|name| &*name.topic));
        topics.sort_unstable();
        topics.dedup();
        self.patiently(async || {
            let Listed { offsets, failure } = self.offsets(&self.view_of(&topics, false).await?, names, mark).await;
            failure.map_or(Ok(()), Err)?;
            anyhow::ensure!(names.iter().all(|name| offsets.contains_key(name)), "a broker left out a partition");
            Ok(offsets)
        })
        .await
    }
}
