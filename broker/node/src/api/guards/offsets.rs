//! The APIs of committed offsets, which need a right on the group and one on each topic.

use kraftd_auth::acl::Operation::{Delete, Describe, Read, Write};
use kraftd_auth::acl::Resource::{Group, Topic, TransactionalId};
use kraftd_protocol::*;
use kraftd_wire::{ErrorCode, Offset, Uuid};

use super::rule::{Guarded, Ruling, sift, with};
use crate::call::Call;
use crate::security::Access;

macro_rules! commits {
    ($($request:ident -> $module:ident::{$topic:ident, $partition:ident}, |$this:ident, $access:ident| $check:expr;)*) => {$(
        impl Guarded for $request {
            fn guard(&mut self, call: &Call) -> Ruling<Self::Response> {
                let ($this, $access) = (&*self, &call.access);
                let whole: Result<(), ErrorCode> = $check;
                let topics = sift(
                    &mut self.topics,
                    |topic| whole.and_then(|()| $access.check_topic(Read, topic.topic_id, &topic.name)),
                    |topic, error_code| {
                        let indexes = topic.partitions.iter().map(|it| it.partition_index);
                        let partitions = indexes.map(|partition_index| with!($module::$partition { partition_index, error_code })).collect();
                        with!($module::$topic { name: topic.name, topic_id: topic.topic_id, partitions })
                    },
                );
                if self.topics.is_empty() {
                    return Ruling::Refuse(Self::Response { topics, ..Default::default() });
                }
                Ruling::amend(|response: &mut Self::Response| drop(response.topics.splice(..0, topics)))
            }
        }
    )*};
}

commits! {
    OffsetCommitRequest -> offset_commit_response::{OffsetCommitResponseTopic, OffsetCommitResponsePartition},
        |request, access| access.check(Read, Group, &request.group_id);
    TxnOffsetCommitRequest -> txn_offset_commit_response::{TxnOffsetCommitResponseTopic, TxnOffsetCommitResponsePartition},
        |request, access| access
            .check(Write, TransactionalId, &request.transactional_id)
            .and_then(|()| access.check(Read, Group, &request.group_id));
}

impl Guarded for OffsetDeleteRequest {
    fn guard(&mut self, call: &Call) -> Ruling<OffsetDeleteResponse> {
        use offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
        if let Err(error_code) = call.access.check(Delete, Group, &self.group_id) {
            return Ruling::Refuse(with!(OffsetDeleteResponse { error_code }));
        }
        let refused = sift(
            &mut self.topics,
            |it| call.access.check(Read, Topic, &it.name),
            |topic, error_code| {
                let indexes = topic.partitions.iter().map(|it| it.partition_index);
                let partitions =
                    indexes.map(|partition_index| with!(OffsetDeleteResponsePartition { partition_index, error_code }));
                with!(OffsetDeleteResponseTopic { partitions: partitions.collect(), name: topic.name })
            },
        );
        Ruling::amend(|response: &mut OffsetDeleteResponse| {
            if response.error_code.is_ok() {
                response.topics.splice(..0, refused);
            }
        })
    }
}

/// Fetching changes nothing, so topics are blanked in the response. Those that were not asked for by name leave it.
impl Guarded for OffsetFetchRequest {
    fn guard(&mut self, call: &Call) -> Ruling<OffsetFetchResponse> {
        use offset_fetch_response::{OffsetFetchResponseGroup, OffsetFetchResponsePartitions};
        const BATCHES_VERSION: i16 = 8;
        let access = call.access.clone();
        if call.version() < BATCHES_VERSION {
            return guard_one_group(self, access, call.version());
        }
        let refusal = |group_id, error_code| with!(OffsetFetchResponseGroup { group_id, error_code });
        let refused = sift(
            &mut self.groups,
            |it| access.check(Describe, Group, &it.group_id),
            |it, code| refusal(it.group_id, code),
        );
        let whole: std::collections::BTreeSet<_> =
            self.groups.iter().filter(|it| it.topics.is_none()).map(|it| it.group_id.clone()).collect();
        Ruling::amend(move |response: &mut OffsetFetchResponse| {
            for group in &mut response.groups {
                group.topics.retain_mut(|topic| {
                    let Err(error_code) = judge(&access, whole.contains(&group.group_id), topic.topic_id, &topic.name)
                    else {
                        return true;
                    };
                    for partition in &mut topic.partitions {
                        let partition_index = partition.partition_index;
                        *partition = with!(OffsetFetchResponsePartitions {
                            partition_index,
                            committed_offset: Offset::NONE,
                            error_code
                        });
                    }
                    !whole.contains(&group.group_id)
                });
            }
            response.groups.extend(refused);
        })
    }
}

fn guard_one_group(request: &OffsetFetchRequest, access: Access, version: i16) -> Ruling<OffsetFetchResponse> {
    use offset_fetch_response::{OffsetFetchResponsePartition, OffsetFetchResponseTopic};
    let blank = |partition_index, error_code| {
        with!(OffsetFetchResponsePartition { partition_index, committed_offset: Offset::NONE, error_code })
    };
    if let Err(error_code) = access.check(Describe, Group, &request.group_id) {
        // The oldest version has no error code but those of its partitions.
        let topics = request.topics.iter().flatten().filter(|_| version < 2).map(|topic| {
            let partitions = topic.partition_indexes.iter().map(|&index| blank(index, error_code)).collect();
            with!(OffsetFetchResponseTopic { name: topic.name.clone(), partitions })
        });
        return Ruling::Refuse(with!(OffsetFetchResponse { error_code, topics: topics.collect() }));
    }
    let whole = request.topics.is_none();
    Ruling::amend(move |response: &mut OffsetFetchResponse| {
        response.topics.retain_mut(|topic| {
            let Err(error_code) = judge(&access, whole, Uuid::ZERO, &topic.name) else { return true };
            topic.partitions.iter_mut().for_each(|it| *it = blank(it.partition_index, error_code));
            !whole
        });
    })
}

fn judge(access: &Access, is_listing: bool, id: Uuid, name: &str) -> Result<(), ErrorCode> {
    if is_listing && !access.topic_name(id, name).is_some_and(|name| access.allows(Describe, Topic, name)) {
        return Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    }
    access.check_topic(Describe, id, name)
}
