//! A fetch session's hold on the partitions that it watches. [`kraftd_replication::session`] keeps its books.

use std::sync::Arc;

use kraftd_metadata::{Image, Topic};
use kraftd_protocol::FetchRequest;
use kraftd_protocol::fetch_request::FetchPartition;
use kraftd_replication::Wanted;
use kraftd_replication::session::{Claim, Contents, Slots, TopicKey};
use kraftd_wire::Uuid;

use super::facts::UNTOLD;
use super::partition::Partition;
use super::watch::{Ticket, Watch};

/// A partition that tells a session of its changes.
pub(crate) struct Watched {
    pub partition: Arc<Partition>,
    pub ticket: Arc<Ticket>,
}

/// The partitions of a session, or of one fetch that has none.
#[derive(Default)]
pub(crate) struct Interest {
    pub slots: Slots<Watched>,
    pub watch: Arc<Watch>,
}

impl Contents for Interest {
    fn bytes(&self) -> usize {
        self.slots.bytes()
    }
}

impl Interest {
    /// Moves the request's partitions in, and drops those that it forgets.
    pub fn update(&mut self, request: &mut FetchRequest, claim: Claim) {
        let key_of = |id: Uuid, name: &str| if claim.by_id { TopicKey::Id(id) } else { TopicKey::Name(name.into()) };
        for topic in std::mem::take(&mut request.topics) {
            let key = key_of(topic.topic_id, &topic.topic);
            for partition in &topic.partitions {
                self.slots.ask((key.clone(), partition.partition), wanted(partition));
            }
        }
        for topic in request.forgotten_topics_data.iter().filter(|_| claim.is_incremental()) {
            let key = key_of(topic.topic_id, &topic.topic);
            topic.partitions.iter().for_each(|&index| self.slots.forget(&(key.clone(), index)));
        }
    }
}

fn wanted(partition: &FetchPartition) -> Wanted {
    Wanted {
        current_epoch: partition.current_leader_epoch,
        offset: partition.fetch_offset,
        last_epoch: partition.last_fetched_epoch,
        log_start: partition.log_start_offset,
        high_watermark: Some(partition.high_watermark).filter(|offset| *offset != UNTOLD),
        max_bytes: partition.partition_max_bytes.try_into().unwrap_or(0),
    }
}

pub(crate) fn resolve<'a>(topic: &TopicKey, image: &'a Image) -> Option<&'a Topic> {
    match topic {
        TopicKey::Id(id) => image.topic_by_id(*id),
        TopicKey::Name(name) => image.topic(name),
    }
}
