//! The APIs that need one right on the cluster as a whole.

use kraftd_auth::acl::Operation::{Alter, AlterConfigs, ClusterAction, Describe, DescribeConfigs};
use kraftd_controller::ControllerRequest;
use kraftd_protocol::*;

use super::rule::{Guarded, Ruling, with};
use crate::call::Call;

/// Those that the controller decides, and so knows how to refuse.
macro_rules! decided {
    ($($operation:ident: $($request:ident),*;)*) => {$($(
        impl Guarded for $request {
            fn guard(&mut self, call: &Call) -> Ruling<Self::Response> {
                Ruling::unless(call.access.check_cluster($operation), |code| self.refuse(call.version(), &code.into()))
            }
        }
    )*)*};
}

decided! {
    ClusterAction: AllocateProducerIdsRequest, AlterPartitionRequest, AssignReplicasToDirsRequest,
        BrokerHeartbeatRequest, BrokerRegistrationRequest, ControllerRegistrationRequest;
    Alter: AlterPartitionReassignmentsRequest, AlterUserScramCredentialsRequest, CreateAclsRequest, DeleteAclsRequest,
        ElectLeadersRequest, UnregisterBrokerRequest, UnregisterControllerRequest, UpdateFeaturesRequest;
    AlterConfigs: AlterClientQuotasRequest;
    Describe: ListPartitionReassignmentsRequest;
}

/// Those whose response has one error code for all.
macro_rules! with_one_code {
    ($($operation:ident: $($request:ident),*;)*) => {$($(
        impl Guarded for $request {
            fn guard(&mut self, call: &Call) -> Ruling<Self::Response> {
                Ruling::unless(call.access.check_cluster($operation), |error_code| Self::Response { error_code, ..Default::default() })
            }
        }
    )*)*};
}

with_one_code! {
    ClusterAction: BeginQuorumEpochRequest, EndQuorumEpochRequest, EnvelopeRequest, FetchSnapshotRequest,
        UpdateRaftVoterRequest, VoteRequest;
    Alter: AddRaftVoterRequest, RemoveRaftVoterRequest;
    Describe: DescribeAclsRequest, DescribeLogDirsRequest, DescribeQuorumRequest;
    DescribeConfigs: ListConfigResourcesRequest;
}

/// As the quorum's. On a broker, the handler checks each partition of the session.
impl Guarded for FetchRequest {
    fn guard(&mut self, call: &Call) -> Ruling<FetchResponse> {
        Ruling::unless(call.access.check_cluster(ClusterAction), |error_code| with!(FetchResponse { error_code }))
    }
}

/// Anyone may ask for the brokers, as with Metadata, and only an administrator for the controllers.
impl Guarded for DescribeClusterRequest {
    fn guard(&mut self, call: &Call) -> Ruling<DescribeClusterResponse> {
        let checked = if call.on_controller { call.access.check_cluster(Alter) } else { Ok(()) };
        Ruling::unless(checked, |error_code| with!(DescribeClusterResponse { error_code }))
    }
}

impl Guarded for DescribeClientQuotasRequest {
    fn guard(&mut self, call: &Call) -> Ruling<DescribeClientQuotasResponse> {
        let refusal = |error_code| with!(DescribeClientQuotasResponse { error_code, entries: None });
        Ruling::unless(call.access.check_cluster(DescribeConfigs), refusal)
    }
}

impl Guarded for DescribeUserScramCredentialsRequest {
    fn guard(&mut self, call: &Call) -> Ruling<DescribeUserScramCredentialsResponse> {
        use describe_user_scram_credentials_response::DescribeUserScramCredentialsResult as UserResult;
        Ruling::unless(call.access.check_cluster(Describe), |error_code| {
            let results = self.users.iter().flatten().map(|_| with!(UserResult { error_code })).collect();
            with!(DescribeUserScramCredentialsResponse { error_code, results })
        })
    }
}

impl Guarded for AlterReplicaLogDirsRequest {
    fn guard(&mut self, call: &Call) -> Ruling<AlterReplicaLogDirsResponse> {
        use alter_replica_log_dirs_response::{AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult};
        Ruling::unless(call.access.check_cluster(Alter), |error_code| {
            let refused = |&partition_index| with!(AlterReplicaLogDirPartitionResult { partition_index, error_code });
            let results = self.dirs.iter().flat_map(|dir| &dir.topics).map(|topic| {
                let partitions = topic.partitions.iter().map(refused).collect();
                with!(AlterReplicaLogDirTopicResult { topic_name: topic.name.clone(), partitions })
            });
            with!(AlterReplicaLogDirsResponse { results: results.collect() })
        })
    }
}
