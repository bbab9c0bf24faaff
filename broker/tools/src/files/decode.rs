//! What the keys and values of the internal logs say.

use bytes::Bytes;
use heck::ToShoutySnakeCase;
use kraftd_client::admin::embedded;
use kraftd_protocol::*;
use kraftd_wire::batch::ControlType;
use kraftd_wire::{DecodeError, Field, Reader};

use super::json::field;

const TRANSACTION_STATES: [&str; 8] = [
    "Empty",
    "Ongoing",
    "PrepareCommit",
    "PrepareAbort",
    "CompleteCommit",
    "CompleteAbort",
    "Dead",
    "PrepareEpochFence",
];

/// A coordinator's key, and its value unless that is a tombstone.
pub type Pair = (Tree, Option<Tree>);

pub fn metadata(value: &[u8]) -> Result<Tree, DecodeError> {
    let (record, version) = MetadataRecord::decode(Bytes::copy_from_slice(value))?;
    let kind = Tree::Text(record.name().to_shouty_snake_case());
    Ok(Tree::Fields(vec![("type", kind), ("version", version.to_tree(0)), ("data", record.to_tree(version))]))
}

/// Tries each kind of key, with the kind of value that goes with it.
macro_rules! by_type {
    ($key:expr, $value:expr, $($key_type:ident $value_type:ident,)*) => {{
        let mut reader = Reader::new(Bytes::copy_from_slice($key));
        match i16::read(&mut reader)? {
            $(<$key_type>::TYPE => pair::<$key_type, $value_type>(reader, $value)?,)*
            other => return Err(DecodeError::UnknownType { what: "coordinator record", id: other.into() }),
        }
    }};
}

fn pair<K: StoredRecord + ToTree, V: Message + ToTree>(
    mut key: Reader,
    value: Option<&[u8]>,
) -> Result<Pair, DecodeError> {
    let labelled =
        |label, number: i16, data| Tree::Fields(vec![(label, Tree::Text(number.to_string())), ("data", data)]);
    let value = value.map(|bytes| V::decode_prefixed(Bytes::copy_from_slice(bytes))).transpose()?;
    let value = value.map(|(value, version)| labelled("version", version, value.to_tree(version)));
    Ok((labelled("type", K::TYPE, K::read_at(&mut key, 0)?.to_tree(0)), value))
}

pub fn offsets(key: &[u8], value: Option<&[u8]>) -> Result<Pair, DecodeError> {
    let (key, mut value) = by_type!(
        key, value,
        LegacyOffsetCommitKey LegacyOffsetCommitValue,
        OffsetCommitKey OffsetCommitValue,
        GroupMetadataKey GroupMetadataValue,
        ShareGroupMetadataKey ShareGroupMetadataValue,
        ShareGroupMemberMetadataKey ShareGroupMemberMetadataValue,
        ShareGroupTargetAssignmentMetadataKey ShareGroupTargetAssignmentMetadataValue,
        ShareGroupTargetAssignmentMemberKey ShareGroupTargetAssignmentMemberValue,
        ShareGroupCurrentMemberAssignmentKey ShareGroupCurrentMemberAssignmentValue,
        ShareGroupStatePartitionMetadataKey ShareGroupStatePartitionMetadataValue,
        ConsumerGroupMetadataKey ConsumerGroupMetadataValue,
        ConsumerGroupPartitionMetadataKey ConsumerGroupPartitionMetadataValue,
        ConsumerGroupMemberMetadataKey ConsumerGroupMemberMetadataValue,
        ConsumerGroupTargetAssignmentMetadataKey ConsumerGroupTargetAssignmentMetadataValue,
        ConsumerGroupTargetAssignmentMemberKey ConsumerGroupTargetAssignmentMemberValue,
        ConsumerGroupCurrentMemberAssignmentKey ConsumerGroupCurrentMemberAssignmentValue,
        ConsumerGroupRegularExpressionKey ConsumerGroupRegularExpressionValue,
        StreamsGroupMetadataKey StreamsGroupMetadataValue,
        StreamsGroupMemberMetadataKey StreamsGroupMemberMetadataValue,
        StreamsGroupTargetAssignmentMetadataKey StreamsGroupTargetAssignmentMetadataValue,
        StreamsGroupTargetAssignmentMemberKey StreamsGroupTargetAssignmentMemberValue,
        StreamsGroupCurrentMemberAssignmentKey StreamsGroupCurrentMemberAssignmentValue,
        StreamsGroupTopologyKey StreamsGroupTopologyValue,
    );
    if let Some(data) = value.as_mut().and_then(|value| field(value, "data"))
        && field(data, "protocol_type").is_some_and(|kind| *kind == Tree::Text("consumer".to_owned()))
        && let Some(Tree::List(members)) = field(data, "members")
    {
        for member in members {
            unwrap::<ConsumerProtocolSubscription>(field(member, "subscription"));
            unwrap::<ConsumerProtocolAssignment>(field(member, "assignment"));
        }
    }
    Ok((key, value))
}

pub fn share_state(key: &[u8], value: Option<&[u8]>) -> Result<Pair, DecodeError> {
    Ok(by_type!(key, value, ShareSnapshotKey ShareSnapshotValue, ShareUpdateKey ShareUpdateValue,))
}

/// Puts a message in the place of its bytes, if they are one.
fn unwrap<M: Message + ToTree>(place: Option<&mut Tree>) {
    if let Some(place) = place
        && let Tree::Bytes(bytes) = place
        && let Some((message, version)) = embedded::<M>(bytes.clone())
    {
        *place = message.to_tree(version);
    }
}

pub fn transaction(key: &[u8], value: Option<&[u8]>) -> Result<Pair, DecodeError> {
    let (key, mut value) = by_type!(key, value, TransactionLogKey TransactionLogValue,);
    if let Some(status) = value.as_mut().and_then(|value| field(field(value, "data")?, "transaction_status"))
        && let Tree::Integer(id) = *status
    {
        let name = usize::try_from(id).ok().and_then(|id| TRANSACTION_STATES.get(id));
        *status = Tree::Text(name.map_or_else(|| id.to_string(), |name| (*name).to_owned()));
    }
    Ok((key, value))
}

/// A control record of the quorum's, with the label that Kafka prints before it.
pub fn control(kind: ControlType, value: &[u8]) -> Result<Option<(&'static str, Tree)>, DecodeError> {
    /// Each begins with its own version.
    fn read<M: Message + ToTree>(value: &[u8]) -> Result<Tree, DecodeError> {
        let bytes = Bytes::copy_from_slice(value);
        let version = i16::read(&mut Reader::new(bytes.clone()))?;
        Ok(M::decode(bytes, version)?.to_tree(version))
    }
    Ok(Some(match kind {
        ControlType::LeaderChange => ("LeaderChange:", read::<LeaderChangeMessage>(value)?),
        ControlType::SnapshotHeader => ("SnapshotHeader", read::<SnapshotHeaderRecord>(value)?),
        ControlType::SnapshotFooter => ("SnapshotFooter", read::<SnapshotFooterRecord>(value)?),
        ControlType::KRaftVersion => ("KRaftVersion", read::<KRaftVersionRecord>(value)?),
        ControlType::Voters => ("KRaftVoters", read::<VotersRecord>(value)?),
        ControlType::Abort | ControlType::Commit | ControlType::Unknown(_) => return Ok(None),
    }))
}
