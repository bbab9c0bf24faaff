//! Quotas make their own clients wait, and no others.

use kraftd_e2e::{Batch, eventually, requests, sasl};
use kraftd_protocol::{AlterClientQuotasRequest, CreateAclsRequest};
use kraftd_wire::Offset;

use super::administration::quota;
use super::{KRAFTD, allow};

const MEGABYTE: usize = 1_000_000;

#[test]
fn a_client_over_its_quota_is_told_to_wait_for_its_debt_and_others_are_not() {
    let cluster = &KRAFTD.cluster;
    let (user, mut other) = ("SaslHandshake", cluster.client());
    let entity = [("user", Some(user))];
    for key in ["producer_byte_rate", "consumer_byte_rate"] {
        other.call(&AlterClientQuotasRequest { entries: vec![quota(&entity, key, 1e4)], ..Default::default() });
    }
    other.call(&CreateAclsRequest { creations: vec![allow(user, 2, 2, "limited")], ..Default::default() });
    let topic = cluster.create_topic("limited", 1, 1, &[]);
    let write = requests::produce(&topic, 0, -1, Batch::of(["x".repeat(MEGABYTE)]).encode());
    let read = requests::fetch(&topic, 0, Offset(0));
    let limited = || sasl::log_in(&KRAFTD.broker.endpoint(), user);

    // A megabyte is 100 seconds of this quota, of which one had been saved up.
    assert_eq!(limited().call(&write).throttle_time_ms / 1000, 99);
    assert_eq!(limited().call(&read).throttle_time_ms / 1000, 99);
    assert_eq!((other.call(&write).throttle_time_ms, other.call(&read).throttle_time_ms), (0, 0));

    other.call(&AlterClientQuotasRequest {
        entries: vec![quota(&entity, "producer_byte_rate", 1e9)],
        ..Default::default()
    });
    eventually("a raised quota forgives the debt", || limited().call(&write).throttle_time_ms == 0);
}

/// It holds on a machine of any speed: a slower one takes longer, and is told to wait less.
#[test]
fn a_producer_that_waits_as_told_is_held_to_a_megabyte_a_second() {
    let cluster = &KRAFTD.cluster;
    let (user, mut other) = ("SaslAuthenticate", cluster.client());
    let entries = vec![quota(&[("user", Some(user))], "producer_byte_rate", MEGABYTE as f64)];
    other.call(&AlterClientQuotasRequest { entries, ..Default::default() });
    other.call(&CreateAclsRequest { creations: vec![allow(user, 2, 2, "paced")], ..Default::default() });
    let topic = cluster.create_topic("paced", 1, 1, &[]);
    let write = requests::produce(&topic, 0, -1, Batch::of(["x".repeat(MEGABYTE / 10)]).encode());
    let (mut limited, started) = (sasl::log_in(&KRAFTD.broker.endpoint(), user), std::time::Instant::now());
    let mut waits_ms = 0;
    for _ in 0..51 {
        waits_ms += limited.call(&write).throttle_time_ms;
        assert_eq!(other.call(&write).throttle_time_ms, 0);
    }
    // Five megabytes had to be paid for before the last write was read, and one of them had been saved up.
    assert!(started.elapsed().as_millis() >= 3990, "the broker reads a client that should be waiting");
    assert!(waits_ms <= 4110, "the client was told to wait {waits_ms} ms");
}
