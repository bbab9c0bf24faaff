//! What a backup stores, and under which keys. `docs/backup-format.md` describes it for other readers.

mod catalog;
mod copy;
mod envelope;
mod ids;
pub(crate) mod pack;
mod state;

pub use catalog::{Acl, Catalog, Cleanup, Quota, Settings, Topic};
pub use copy::{Copy, Cut, EpochStart, Saved, Stretch};
pub use ids::{PackId, PartitionId};
pub(crate) use state::Stored;
pub use state::{Gap, History, Span, Stamp, State};

pub(crate) const STATES: &str = "states";
pub(crate) const PACKS: &str = "packs";

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";
pub const SHARE_STATE_TOPIC: &str = "__share_group_state";
pub const REMOTE_METADATA_TOPIC: &str = "__remote_log_metadata";

pub(crate) fn state_key(number: u64) -> String {
    format!("{STATES}/{number:020}")
}

pub(crate) fn state_number(key: &str) -> Option<u64> {
    let number = key.rsplit_once('/')?.1.parse().ok()?;
    (state_key(number) == key).then_some(number)
}

pub(crate) fn run_key(run: u32) -> String {
    format!("runs/{run:010}")
}
