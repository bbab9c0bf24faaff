//! A topic's settings, as far as its log needs them.

use kraftd_wire::batch::Rules;

const DAY_MS: i64 = 24 * 60 * 60 * 1000;

/// The settings of a topic that has `remote.storage.enable`. Among the limits, `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiering {
    /// False under `remote.log.copy.disable`. Retention then treats the local segments as in any other log.
    pub copies: bool,
    pub local_retention_ms: Option<i64>,
    pub local_retention_bytes: Option<u64>,
    /// A closed segment is copied once it is this old, or once `copy_lag_bytes` lie after it.
    pub copy_lag_ms: Option<i64>,
    pub copy_lag_bytes: Option<u64>,
}

/// Each field is the topic setting of the same name, and its default is Kafka's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogSettings {
    pub segment_bytes: u32,
    pub segment_ms: i64,
    pub segment_jitter_ms: i64,
    pub segment_index_bytes: u32,
    pub index_interval_bytes: u32,
    pub flush_messages: i64,
    pub flush_ms: i64,
    /// Whether `cleanup.policy` includes `delete`. For `compact`, see [`Rules::compacted`].
    pub delete: bool,
    /// `None` is no limit.
    pub retention_ms: Option<i64>,
    /// `None` is no limit.
    pub retention_bytes: Option<u64>,
    pub tiering: Option<Tiering>,
    pub delete_retention_ms: i64,
    pub min_compaction_lag_ms: i64,
    pub max_compaction_lag_ms: i64,
    pub min_cleanable_dirty_ratio: f64,
    /// The broker's `producer.id.expiration.ms`.
    pub producer_id_expiration_ms: i64,
    /// What produced batches are validated against.
    pub rules: Rules,
    /// No setting: whether recovery must keep a copy of any sound records that it cuts off.
    pub may_be_last_copy: bool,
    /// No setting: whether another replica leads and this one cannot be elected, so that recovery may cut what it doubts.
    pub is_spare: bool,
    /// No setting: whether the log keeps a record of its files. The metadata log has none, since raft checks it whole.
    pub keeps_seals: bool,
    /// No setting: whether to recognise the retries that Apache Kafka refuses after a restart or a change of leader.
    pub late_retries: bool,
}

impl Default for LogSettings {
    fn default() -> Self {
        Self {
            segment_bytes: 1 << 30,
            segment_ms: 7 * DAY_MS,
            segment_jitter_ms: 0,
            segment_index_bytes: 10 << 20,
            index_interval_bytes: 4096,
            flush_messages: i64::MAX,
            flush_ms: i64::MAX,
            delete: true,
            retention_ms: Some(7 * DAY_MS),
            retention_bytes: None,
            tiering: None,
            delete_retention_ms: DAY_MS,
            min_compaction_lag_ms: 0,
            max_compaction_lag_ms: i64::MAX,
            min_cleanable_dirty_ratio: 0.5,
            producer_id_expiration_ms: DAY_MS,
            rules: Rules::default(),
            may_be_last_copy: false,
            is_spare: false,
            keeps_seals: true,
            late_retries: false,
        }
    }
}
