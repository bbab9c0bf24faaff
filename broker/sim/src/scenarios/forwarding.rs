//! A broker's answer to a change waits until that broker shows it, but not for ever.

use kraftd_protocol::MetadataRequest;
use kraftd_protocol::metadata_request::MetadataRequestTopic;
use kraftd_wire::{ErrorCode, NodeId};

use super::{A, B, SECOND, Stage, plan, play};
use crate::executor::Freeze;

impl Stage {
    async fn shows_topic(&self, broker: NodeId, name: &str) -> bool {
        let topics = Some(vec![MetadataRequestTopic { name: Some(name.to_owned()), ..Default::default() }]);
        let request = MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() };
        self.call(broker, &request, 12).await.unwrap().topics[0].error_code.is_ok()
    }

    /// Creates a topic through `broker`, with a replica on each broker.
    async fn create_through(&self, broker: NodeId, name: &str) -> ErrorCode {
        let mut request = self.creation(name, 1);
        request.topics[0].replication_factor = 3;
        self.call(broker, &request, 7).await.expect("the broker answers").topics[0].error_code
    }
}

#[test]
fn a_slow_broker_holds_back_a_change_and_a_refusal_until_it_shows_the_topic() {
    async fn script(stage: Stage) {
        let executor = &stage.cluster.executor;
        for (name, creator, expected) in [("own", A, ErrorCode::NONE), ("other", B, ErrorCode::TOPIC_ALREADY_EXISTS)] {
            executor.freeze(A, Freeze::Disk);
            if creator != A {
                assert_eq!(stage.create_through(creator, name).await, ErrorCode::NONE);
            }
            let ask = async {
                assert_eq!(stage.create_through(A, name).await, expected);
                assert!(stage.shows_topic(A, name).await);
            };
            let recover = async {
                stage.sleep(SECOND).await;
                executor.thaw(A, Freeze::Disk);
            };
            futures::future::join(ask, recover).await;
        }
    }
    play(|seed| plan(seed, &[]), script);
}

#[test]
fn a_broker_that_cannot_apply_a_change_still_answers() {
    async fn script(stage: Stage) {
        stage.cluster.executor.freeze(A, Freeze::Disk);
        assert_eq!(stage.create_through(A, "late").await, ErrorCode::NONE);
        assert!(!stage.shows_topic(A, "late").await, "the disk was to hold the broker up");
        stage.cluster.executor.thaw(A, Freeze::Disk);
    }
    play(|seed| plan(seed, &[]), script);
}
