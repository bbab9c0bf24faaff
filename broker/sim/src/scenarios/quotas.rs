//! Quotas, whose times only a simulated clock can pin down.

use kraftd_protocol::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kraftd_protocol::{AlterClientQuotasRequest, MetadataRequest};
use kraftd_wire::{ErrorCode, millis};

use super::stage::Stage;
use super::{A, B, C, CONTROLLER, SECOND, plan, play};
use crate::plan::CLIENT_MACHINES;

/// Sets the default for every entity of a type, or removes it.
async fn set_default(stage: &Stage, entity_type: &str, key: &str, value: Option<f64>) {
    let entity = vec![EntityData { entity_type: entity_type.to_owned(), entity_name: None, ..Default::default() }];
    let op = OpData { key: key.to_owned(), value: value.unwrap_or(0.0), remove: value.is_none(), ..Default::default() };
    let entries = vec![EntryData { entity, ops: vec![op], ..Default::default() }];
    let answer = stage.call(A, &AlterClientQuotasRequest { entries, ..Default::default() }, 1).await.unwrap();
    assert_eq!(answer.entries[0].error_code, ErrorCode::NONE);
    stage.sleep(SECOND).await;
}

#[test]
fn a_client_that_waits_as_told_creates_partitions_at_its_rate_through_any_broker() {
    async fn script(stage: Stage) {
        set_default(&stage, "user", "controller_mutation_rate", Some(0.5)).await;
        let started = stage.elapsed();
        for (number, broker) in [A, B, C].into_iter().cycle().take(10).enumerate() {
            loop {
                let answer = stage.call(broker, &stage.creation(&format!("made{number}"), 1), 7).await.unwrap();
                match answer.topics[0].error_code {
                    ErrorCode::THROTTLING_QUOTA_EXCEEDED => stage.sleep(millis(answer.throttle_time_ms)).await,
                    code => break assert_eq!(code, ErrorCode::NONE),
                }
            }
        }
        // The tenth had to wait for the 18 seconds of the nine before it, of which 11 had been saved up.
        assert_eq!((stage.elapsed() - started).as_secs(), 7);
        set_default(&stage, "user", "controller_mutation_rate", None).await;
    }
    play(|seed| plan(seed, &[]), script);
}

#[test]
fn clients_are_held_to_their_connection_rate_while_nodes_come_and_go() {
    async fn script(stage: Stage) {
        set_default(&stage, "ip", "connection_creation_rate", Some(1.0)).await;
        let started = stage.elapsed();
        let mut served = 0;
        for _ in 0..100 {
            served += u64::from(stage.call(B, &MetadataRequest::default(), 12).await.is_some());
            stage.sleep(SECOND / 20).await;
        }
        let allowed = ((stage.elapsed() - started).as_secs() + 2) * CLIENT_MACHINES.len() as u64;
        assert!((5..=allowed).contains(&served) && allowed < 100, "{served} were served, and {allowed} allowed");
        for node in [C, CONTROLLER] {
            stage.kill(node);
            stage.start(node);
        }
        stage.sleep(15 * SECOND).await;
        stage.until_in_sync(C).await;
        set_default(&stage, "ip", "connection_creation_rate", None).await;
    }
    play(|seed| plan(seed, &[("quota.window.num", "2")]), script);
}
