//! ShareFetch and ShareAcknowledge.

use kraftd_e2e::differential::{compare, versions};
use kraftd_e2e::share::{self, ACCEPT, GAP, REJECT, RELEASE, RENEW, deliveries};
use kraftd_e2e::{Batch, eventually, records, requests};
use kraftd_protocol::{ShareAcknowledgeRequest, ShareFetchRequest};
use kraftd_wire::Offset;
use kraftd_wire::batch::{Scratch, batches};

use super::{queue, reach, session};
use crate::differential::transactions::Owner;
use crate::differential::unknown_topic;

#[test]
fn each_type_of_acknowledgement_has_its_effect() {
    compare(|side| {
        let (group, topic) = queue(side, &[], &[6]);
        let mut a = session(side, &group, 1, &topic);
        side.note("the first delivery", &a.take_with(|_| {}));
        side.note("every type", &a.say(&[(0, 4, &[ACCEPT, RELEASE, REJECT, GAP, ACCEPT])]));
        side.note("a renewal", &a.say(&[(5, 5, &[RENEW])]));
        reach(side, &group, 2);

        let mut b = session(side, &group, 2, &topic);
        side.note("what was released", &b.take(1));
        side.note("another's record", &b.say(&[(5, 5, &[ACCEPT])]));
        side.note("one that is finished", &a.say(&[(2, 2, &[ACCEPT])]));
        side.note("one below the start", &a.say(&[(0, 0, &[ACCEPT])]));
        side.note("one that was never delivered", &a.say(&[(9, 9, &[ACCEPT])]));
        side.note("all or nothing", &b.say(&[(1, 1, &[ACCEPT]), (5, 5, &[ACCEPT])]));
        let request = b.fetch(&[(1, 1, &[ACCEPT])]);
        side.note("in a fetch", &b.client.call(&request));

        let close = ShareAcknowledgeRequest { share_session_epoch: -1, topics: Vec::new(), ..a.acknowledge(&[]) };
        side.note("the close", &a.client.call(&close));
        side.note("what the close released", &b.take(1));
        drop(b);
        side.note("what a lost connection released", &session(side, &group, 3, &topic).take(1));
    });
}

#[test]
fn malformed_acknowledgements_are_refused() {
    compare(|side| {
        let (group, topic) = queue(side, &[("share.renew.acknowledge.enable", "false")], &[4]);
        let mut a = session(side, &group, 1, &topic);
        a.take(4);
        let cases: [&[share::Ack]; 7] = [
            &[(2, 1, &[ACCEPT])],
            &[(0, 2, &[ACCEPT]), (1, 3, &[ACCEPT])],
            &[(0, 2, &[ACCEPT, ACCEPT])],
            &[(0, 2, &[])],
            &[(0, 0, &[5])],
            &[(0, 0, &[RENEW])],
            &[(0, 9, &[ACCEPT])],
        ];
        for acks in cases {
            side.note(&format!("{acks:?}"), &a.say(acks));
        }
        let request = a.acknowledge(&[(0, 0, &[RENEW])]);
        side.note("a renewal at version 1", &a.client.call_at(1, &request));
    });
}

#[test]
fn a_session_takes_its_requests_in_order() {
    compare(|side| {
        let (group, topic) = queue(side, &[], &[]);
        for version in versions::<ShareFetchRequest>() {
            let mut a = session(side, &group, version as u128 + 10, &topic);
            let at = |share_session_epoch, request: &ShareFetchRequest| ShareFetchRequest {
                share_session_epoch,
                ..request.clone()
            };
            let fetch = a.fetch(&[]);
            let with_acks = a.fetch(&[(0, 0, &[ACCEPT])]);
            let acknowledge = a.acknowledge(&[]);
            let unknown = session(side, &group, 20, &topic).fetch(&[]);
            side.call(version, &at(1, &fetch));
            side.call(version, &at(-1, &fetch));
            side.call(version, &at(0, &with_acks));
            side.call(version, &acknowledge);
            side.call(version, &fetch);
            side.call(version, &at(2, &fetch));
            side.call(version, &ShareAcknowledgeRequest { share_session_epoch: 0, ..acknowledge.clone() });
            side.call(version, &at(1, &fetch));
            side.call(version, &ShareAcknowledgeRequest { share_session_epoch: 2, ..acknowledge });
            side.call(version, &ShareFetchRequest { topics: Vec::new(), ..at(-1, &fetch) });
            side.call(version, &ShareFetchRequest { member_id: Some(String::new()), ..fetch.clone() });
            side.call(version, &ShareFetchRequest { group_id: None, ..fetch });

            let mut request = unknown;
            request.topics[0].partitions[0].partition_index = 7;
            side.call(version, &request);
            request.topics[0].topic_id = unknown_topic().id;
            side.call(version, &request);
        }
    });
}

#[test]
fn a_fetch_gets_whole_batches_unless_its_limit_is_exact() {
    compare(|side| {
        let (group, topic) = queue(side, &[], &[3, 3, 3, 3]);
        let mut a = session(side, &group, 1, &topic);
        for (max_records, mode) in [(2, 0), (2, 1), (1, 1), (4, 0)] {
            let answer = a.take_with(|it| {
                it.max_records = max_records;
                it.share_acquire_mode = mode;
            });
            side.note(&format!("{max_records} in mode {mode}"), &deliveries(&answer));
        }
    });
}

#[test]
fn a_record_is_given_up_at_the_delivery_limit_and_becomes_a_dead_letter_like_a_rejected_one() {
    compare(|side| {
        let name = format!("dlq.{}", side.name("letters"));
        let letters = side.cluster().create_topic(&name, 1, 1, &[("errors.deadletterqueue.group.enable", "true")]);
        let settings = [
            ("share.delivery.count.limit", "2"),
            ("errors.deadletterqueue.topic.name", &name),
            ("errors.deadletterqueue.copy.record.enable", "true"),
        ];
        let (group, topic) = queue(side, &settings, &[]);
        side.cluster().write_batch(&topic, 0, &Batch::of(["rejected", "poison", "good"]).keys(["a", "b", "c"]));
        let mut a = session(side, &group, 1, &topic);
        a.take(3);
        a.say(&[(0, 2, &[REJECT, RELEASE, ACCEPT])]);
        reach(side, &group, 1);
        side.note("the last delivery", &a.take(1));
        a.say(&[(1, 1, &[RELEASE])]);
        reach(side, &group, 0);

        let bytes = records::bytes(&side.client().fetch(&letters, 0, Offset(0)).records);
        let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or(b"null")).into_owned();
        let mut written = Vec::new();
        for batch in batches(&bytes).flatten() {
            for record in batch.records(&mut Scratch::default()).unwrap().flatten() {
                let headers =
                    Vec::from_iter(record.headers.map(|(key, value)| format!("{}={}", text(Some(key)), text(value))));
                written.push((text(record.key), text(record.value), headers));
            }
        }
        assert_eq!(written.len(), 2, "{written:?}");
        side.note("the letters", &written);
    });
}

#[test]
fn a_dead_letter_topic_that_is_not_enabled_gets_nothing_and_holds_nobody_up() {
    compare(|side| {
        let name = format!("dlq.{}", side.name("letters"));
        let letters = side.cluster().create_topic(&name, 1, 1, &[]);
        let (group, topic) = queue(side, &[("errors.deadletterqueue.topic.name", &name)], &[1]);
        let mut a = session(side, &group, 1, &topic);
        a.take(1);
        side.note("the rejection", &a.say(&[(0, 0, &[REJECT])]));
        reach(side, &group, 0);
        side.note("the letters", &side.cluster().read(&letters, 0));
    });
}

#[test]
fn no_more_is_delivered_than_the_window_holds_and_deleted_records_leave_it() {
    compare(|side| {
        let (group, topic) = queue(side, &[("share.partition.max.record.locks", "100")], &[50, 50, 50, 50]);
        let mut a = session(side, &group, 1, &topic);
        side.note("the window", &a.take(100).len());
        let request = a.fetch(&[]);
        side.note(
            "beyond it",
            &a.client.call(&request).responses.iter().flat_map(|it| &it.partitions).flat_map(deliveries).count(),
        );
        a.say(&[(0, 99, &[ACCEPT])]);
        side.client().call(&requests::delete_records(&topic, 0, Offset(170)));
        side.note("after a deletion", &a.take(30).first());
    });
}

#[test]
fn read_committed_passes_over_what_was_aborted_and_waits_for_what_is_open() {
    compare(|side| {
        let (group, topic) = queue(side, &[("share.isolation.level", "read_committed")], &[1]);
        let owner = Owner::new(side);
        let mut a = session(side, &group, 1, &topic);
        // Apache Kafka also delivers the offsets of the two markers.
        let mut take = || Vec::from_iter(a.take(1).into_iter().filter(|(offset, _)| ![2, 4].contains(offset)));
        for (sequence, commit) in [(0, false), (1, true)] {
            eventually("the partition is added", || {
                let answer = side.client().call_at(3, &owner.add(&topic, &[0], false));
                answer.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code.is_ok()
            });
            side.client().call_at(9, &owner.write(&topic, sequence));
            if commit {
                side.note("before the commit", &take());
            }
            side.client().call_at(3, &owner.end(commit));
        }
        side.note("after it", &take());
    });
}
