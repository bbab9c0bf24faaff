//! Share sessions: the partitions that each member fetches from this broker, and the order of its requests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use kraftd_coordinator::share::PartitionId;
use kraftd_wire::{ApiError, ErrorCode};

use crate::security::Client;

pub(crate) const OPENING_EPOCH: i32 = 0;
pub(crate) const CLOSING_EPOCH: i32 = -1;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MemberKey {
    pub group: Arc<str>,
    pub member: Arc<str>,
}

pub(super) struct Session {
    next_epoch: i32,
    pub partitions: BTreeSet<PartitionId>,
    /// The one that opened it. The session ends with it.
    connection: Weak<Client>,
}

impl Session {
    /// Each fetch begins at another partition, so that none starves.
    pub fn in_turn(&self) -> Vec<PartitionId> {
        let mut partitions = Vec::from_iter(self.partitions.iter().copied());
        let turn = (self.next_epoch.unsigned_abs() as usize).checked_rem(partitions.len()).unwrap_or(0);
        partitions.rotate_left(turn);
        partitions
    }
}

pub(super) struct Sessions {
    by_member: BTreeMap<MemberKey, Session>,
    limit: usize,
}

impl Sessions {
    pub fn new(limit: usize) -> Self {
        Self { by_member: BTreeMap::new(), limit }
    }

    pub fn len(&self) -> usize {
        self.by_member.len()
    }

    pub fn has_group(&self, group: &Arc<str>) -> bool {
        let first = MemberKey { group: group.clone(), member: "".into() };
        self.by_member.range(first..).next().is_some_and(|(key, _)| key.group == *group)
    }

    /// It replaces the member's earlier session, whose locks go on.
    pub fn open(&mut self, key: &MemberKey, connection: &Weak<Client>) -> Result<&mut Session, ApiError> {
        if self.by_member.remove(key).is_none() && self.by_member.len() >= self.limit {
            let message = format!("This broker has group.share.max.share.sessions, {}, already.", self.limit);
            return Err(ErrorCode::SHARE_SESSION_LIMIT_REACHED.with(message));
        }
        let session = Session { next_epoch: 1, partitions: BTreeSet::new(), connection: connection.clone() };
        Ok(self.by_member.entry(key.clone()).or_insert(session))
    }

    /// For any request but the one that opens a session.
    pub fn resume(&mut self, key: &MemberKey, epoch: i32) -> Result<&mut Session, ApiError> {
        if epoch == OPENING_EPOCH {
            return Err(ErrorCode::INVALID_SHARE_SESSION_EPOCH.with("Only a ShareFetch can open a session."));
        }
        let session = self.by_member.get_mut(key).ok_or(ErrorCode::SHARE_SESSION_NOT_FOUND)?;
        if epoch == session.next_epoch {
            session.next_epoch = epoch.checked_add(1).unwrap_or(1);
        } else if epoch != CLOSING_EPOCH {
            let message = format!("The session's next epoch is {}, not {epoch}.", session.next_epoch);
            return Err(ErrorCode::INVALID_SHARE_SESSION_EPOCH.with(message));
        }
        Ok(session)
    }

    pub fn close(&mut self, key: &MemberKey) {
        self.by_member.remove(key);
    }

    /// The members whose connections have ended.
    pub fn disconnected(&self) -> Vec<MemberKey> {
        let ended = self.by_member.iter().filter(|(_, session)| session.connection.strong_count() == 0);
        ended.map(|(key, _)| key.clone()).collect()
    }
}
