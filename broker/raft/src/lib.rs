//! KRaft consensus: Raft in which followers pull the log with Fetch (KIP-595), with snapshots (KIP-630), pre-vote
//! (KIP-996) and voters that can change (KIP-853). It shares a quorum with Apache Kafka's controllers.
//!
//! [`Raft`] is a synchronous state machine. It knows nothing of what metadata records mean.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod calls;
mod config;
mod error;
mod leaps;
mod message;
mod quorum_state;
mod record;
mod recovery;
mod replica;
mod role;
mod rpc;
mod snapshot;
mod store;
mod voters;

pub use config::{Limits, RaftConfig, Timeouts};
pub use error::RaftError;
pub use message::{Answer, Call, CallId, Caller, Failure, Output, Question, QuorumApi, QuorumRequest, QuorumResponse};
pub use record::RecordError;
pub use recovery::{found_anew, is_only_voter};
pub use replica::Raft;
pub use role::RoleName;
pub use snapshot::{BOOTSTRAP_FILE, Checkpoint, SnapshotError, SnapshotId, SnapshotReader, SnapshotWriter};
pub use store::{Committed, CommittedBatch, Guarded, METADATA_DIRECTORY, accept_loss, guarded};
pub use voters::{KRAFT_VERSIONS, Listeners, ReplicaKey, Voter, VoterSet};
