//! The share coordinator's APIs, as another broker calls them.

use kraftd_e2e::differential::{compare, versions};
use kraftd_e2e::groups;
use kraftd_protocol::*;
use kraftd_wire::{LeaderEpoch, Offset};

use super::queue;

/// A request about the first partition.
macro_rules! about {
    ($group:ident, $topic:ident, $request:ident, $module:ident::$data:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {{
        let partitions = vec![$module::PartitionData { $($field $(: $value)?,)* ..Default::default() }];
        let topics = vec![$module::$data { topic_id: $topic.id, partitions, ..Default::default() }];
        $request { group_id: $group.clone(), topics, ..Default::default() }
    }};
}

#[test]
fn state_is_merged_and_fenced_by_its_two_epochs() {
    compare(|side| {
        let (group, topic) = queue(side, &[], &[]);
        let initialize = |state_epoch| {
            about!(
                group,
                topic,
                InitializeShareGroupStateRequest,
                initialize_share_group_state_request::InitializeStateData { state_epoch, start_offset: Offset(2) }
            )
        };
        let read = |epoch| {
            about!(
                group,
                topic,
                ReadShareGroupStateRequest,
                read_share_group_state_request::ReadStateData { leader_epoch: LeaderEpoch(epoch) }
            )
        };
        let write = |state_epoch, epoch, start, batches: &[(i64, i64, i8, i16)]| {
            let batch = |&(first, last, delivery_state, delivery_count): &(_, _, _, _)| {
                write_share_group_state_request::StateBatch {
                    first_offset: Offset(first),
                    last_offset: Offset(last),
                    delivery_state,
                    delivery_count,
                    ..Default::default()
                }
            };
            about!(
                group,
                topic,
                WriteShareGroupStateRequest,
                write_share_group_state_request::WriteStateData {
                    state_epoch,
                    leader_epoch: LeaderEpoch(epoch),
                    start_offset: Offset(start),
                    delivery_complete_count: 3,
                    state_batches: batches.iter().map(batch).collect(),
                }
            )
        };
        let summary = about!(
            group,
            topic,
            ReadShareGroupStateSummaryRequest,
            read_share_group_state_summary_request::ReadStateSummaryData {}
        );
        let delete =
            about!(group, topic, DeleteShareGroupStateRequest, delete_share_group_state_request::DeleteStateData {});

        let found = side.client().call_at(6, &groups::find(&format!("{group}:{}:0", topic.id), 2));
        side.note("the coordinator", &found.coordinators[0].node_id);
        side.call(6, &groups::find(&group, 2));
        side.call(0, &initialize(10));
        side.call(0, &initialize(9));
        side.call(0, &read(5));
        side.call(0, &read(4));
        side.call(1, &write(10, 5, 2, &[(2, 9, 0, 1), (12, 14, 2, 1)]));
        side.call(1, &write(10, 5, 4, &[(6, 7, 0, 2), (8, 12, 4, 1)]));
        side.call(1, &write(10, 4, 4, &[]));
        side.call(1, &write(9, 5, 4, &[]));
        side.call(0, &read(5));
        for version in versions::<ReadShareGroupStateSummaryRequest>() {
            side.call(version, &summary);
        }
        side.call(0, &delete);
        side.call(0, &delete);
        side.call(0, &read(5));
        side.call(1, &write(10, 5, 4, &[]));
        side.call(1, &summary);
    });
}
