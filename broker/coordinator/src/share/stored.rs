//! The state of records as it is stored, and as leaders and coordinators tell it to each other.

use std::ops::Range;

use kraftd_wire::Offset;

use super::spans::Spans;

pub(super) const AVAILABLE: i8 = 0;
pub(super) const ACKNOWLEDGED: i8 = 2;
/// On its way to the dead-letter topic (KIP-1191).
pub(super) const ARCHIVING: i8 = 3;
pub(super) const ARCHIVED: i8 = 4;

/// Consecutive records in one state.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StateBatch {
    pub offsets: Range<Offset>,
    pub state: i8,
    pub delivery_count: i16,
}

/// Four messages have the same fields, in types of their own.
macro_rules! convert {
    ($($module:ident),*) => {$(
        impl From<&kraftd_protocol::$module::StateBatch> for StateBatch {
            fn from(batch: &kraftd_protocol::$module::StateBatch) -> Self {
                let offsets = batch.first_offset..batch.last_offset + 1;
                Self { offsets, state: batch.delivery_state, delivery_count: batch.delivery_count }
            }
        }

        impl From<StateBatch> for kraftd_protocol::$module::StateBatch {
            fn from(batch: StateBatch) -> Self {
                Self {
                    first_offset: batch.offsets.start,
                    last_offset: batch.offsets.end - 1,
                    delivery_state: batch.state,
                    delivery_count: batch.delivery_count,
                    ..Default::default()
                }
            }
        }
    )*};
}

convert!(share_snapshot_value, share_update_value, read_share_group_state_response, write_share_group_state_request);

/// Batches laid over each other. The later delivery wins, and within one the later state. So their order does not
/// matter, and a write that comes late or twice does no harm.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Batches(Spans<(i16, i8)>);

impl Batches {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn add(&mut self, batch: StateBatch) {
        let new = (batch.delivery_count, batch.state);
        self.0.update(batch.offsets, |old| old.is_none_or(|old| *old < new).then_some(new));
    }

    pub fn forget_below(&mut self, start: Offset) {
        self.0.forget_below(start);
    }

    pub fn list<T: From<StateBatch>>(&self) -> Vec<T> {
        let batches =
            self.0.iter().map(|(offsets, &(delivery_count, state))| StateBatch { offsets, state, delivery_count });
        batches.map(T::from).collect()
    }
}

impl FromIterator<StateBatch> for Batches {
    fn from_iter<I: IntoIterator<Item = StateBatch>>(batches: I) -> Self {
        let mut all = Self::default();
        batches.into_iter().for_each(|batch| all.add(batch));
        all
    }
}
