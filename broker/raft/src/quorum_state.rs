//! The `quorum-state` file: what a replica must remember of an epoch so that it never votes twice in it.

use std::path::Path;

use kraftd_log::Disk;
use kraftd_wire::{LeaderEpoch, NodeId, Uuid};
use serde::{Deserialize, Serialize};

use crate::error::{RaftError, Result};
use crate::{ReplicaKey, VoterSet};

pub(crate) const FILE: &str = "quorum-state";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct QuorumState {
    pub epoch: LeaderEpoch,
    pub leader: Option<NodeId>,
    pub voted: Option<ReplicaKey>,
}

/// Both versions of the file, with the fields in Kafka's order. Kafka requires every field of a version.
#[derive(Serialize, Deserialize, Default)]
#[serde(rename_all = "camelCase")]
struct Json {
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster_id: Option<String>,
    leader_id: i32,
    leader_epoch: i32,
    voted_id: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    voted_directory_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    applied_offset: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    current_voters: Option<Vec<JsonVoter>>,
    #[serde(rename = "data_version")]
    data_version: i16,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonVoter {
    voter_id: i32,
}

impl QuorumState {
    /// An epoch of which nothing is known yet.
    pub fn new(epoch: LeaderEpoch) -> Self {
        Self { epoch, leader: None, voted: None }
    }

    pub fn load(disk: &dyn Disk, dir: &Path) -> Result<Self> {
        let path = dir.join(FILE);
        match disk.read(&path).map_err(RaftError::at(&path))? {
            Some(text) => Self::decode(&text).map_err(|reason| RaftError::QuorumState { path, reason }),
            None => Ok(Self::default()),
        }
    }

    /// Writes version 0, which lists `static_voters`, if there are such, and version 1 otherwise.
    pub fn store(self, disk: &dyn Disk, dir: &Path, static_voters: Option<&VoterSet>) -> Result<()> {
        let path = dir.join(FILE);
        disk.replace(&path, self.encode(static_voters).as_bytes()).map_err(RaftError::at(&path))
    }

    fn decode(text: &[u8]) -> std::result::Result<Self, String> {
        let json: Json = serde_json::from_slice(text).map_err(|error| error.to_string())?;
        if !(0..=1).contains(&json.data_version) {
            return Err(format!("its data_version is {}, and this release reads 0 and 1", json.data_version));
        }
        let directory = json.voted_directory_id.map_or(Ok(Uuid::ZERO), |text| text.parse());
        let directory_id = directory.map_err(|error| error.to_string())?;
        Ok(Self {
            epoch: LeaderEpoch(json.leader_epoch.max(0)),
            leader: NodeId(json.leader_id).known(),
            voted: NodeId(json.voted_id).known().map(|id| ReplicaKey { id, directory_id }),
        })
    }

    fn encode(self, static_voters: Option<&VoterSet>) -> String {
        let voted = self.voted.unwrap_or(ReplicaKey::any_directory(NodeId::NONE));
        let leader_id = self.leader.unwrap_or(NodeId::NONE).0;
        let shared = Json { leader_id, leader_epoch: self.epoch.0, voted_id: voted.id.0, ..Json::default() };
        let json = match static_voters {
            Some(voters) => Json {
                cluster_id: Some(String::new()),
                applied_offset: Some(0),
                current_voters: Some(voters.ids().map(|id| JsonVoter { voter_id: id.0 }).collect()),
                ..shared
            },
            None => Json { voted_directory_id: Some(voted.directory_id.to_string()), data_version: 1, ..shared },
        };
        serde_json::to_string(&json).expect("numbers and strings can be written as JSON")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Listeners, Voter};

    #[test]
    fn a_static_quorum_writes_version_0_and_a_dynamic_one_version_1() {
        let voter = ReplicaKey::any_directory(NodeId(2));
        let voters: VoterSet = [Voter::new(voter, Listeners::new())].into_iter().collect();
        let state = QuorumState { epoch: LeaderEpoch(4), leader: None, voted: Some(voter) };
        let text = r#"{"clusterId":"","leaderId":-1,"leaderEpoch":4,"votedId":2,"appliedOffset":0,"currentVoters":[{"voterId":2}],"data_version":0}"#;
        assert_eq!(state.encode(Some(&voters)), text);
        assert_eq!(QuorumState::decode(text.as_bytes()), Ok(state));

        let voted = Some(ReplicaKey { directory_id: Uuid(1), ..voter });
        let state = QuorumState { leader: Some(NodeId(2)), voted, ..state };
        let text = r#"{"leaderId":2,"leaderEpoch":4,"votedId":2,"votedDirectoryId":"AAAAAAAAAAAAAAAAAAAAAQ","data_version":1}"#;
        assert_eq!(state.encode(None), text);
        assert_eq!(QuorumState::decode(text.as_bytes()), Ok(state));
    }

    #[test]
    fn a_file_that_may_hide_a_vote_is_refused() {
        let newer = r#"{"leaderId":2,"leaderEpoch":4,"votedId":2,"data_version":2}"#;
        for text in ["", "{", r#"{"leaderId":2,"leaderEpoch":4,"data_version":1}"#, newer] {
            assert!(QuorumState::decode(text.as_bytes()).is_err(), "{text}");
        }
    }
}
