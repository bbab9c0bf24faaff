//! Both coordinators, while their internal topics lack a replica that `min.insync.replicas` asks for.

use std::cell::RefCell;
use std::thread;

use kraftd_e2e::differential::compare_alone;
use kraftd_e2e::groups::{self, commit, consumer_heartbeat, consumer_join, fetch, heartbeat, join, sync};
use kraftd_e2e::{Client, Cluster, Engine, Roles, Topic, eventually};
use kraftd_protocol::describe_groups_response::DescribedGroup;
use kraftd_protocol::leave_group_request::MemberIdentity;
use kraftd_protocol::*;
use kraftd_wire::{ErrorCode, NodeId};

use super::transactions::{Owner, init};

type Side = kraftd_e2e::differential::Side<Cluster>;

const LEADER: NodeId = NodeId(1);
const FOLLOWER: NodeId = NodeId(2);
const INTERNAL_TOPICS: [&str; 2] = ["__consumer_offsets", "__transaction_state"];

/// A silent follower stays in the ISR for `patience_ms`.
fn start(engine: Engine, patience_ms: u32) -> Cluster {
    let cluster = Cluster::of(1, engine, Roles::Combined)
        .nodes(1, engine, Roles::Broker)
        .set("broker.session.timeout.ms", patience_ms)
        .set("replica.lag.time.max.ms", 120_000)
        .set("offsets.topic.num.partitions", 1)
        .set("transaction.state.log.num.partitions", 1)
        .set("group.consumer.assignment.interval.ms", 0)
        .set("group.consumer.max.session.timeout.ms", 600_000)
        .set("group.consumer.session.timeout.ms", 600_000)
        .start();
    for name in INTERNAL_TOPICS {
        let configs = [("min.insync.replicas", "2"), ("cleanup.policy", "compact")];
        cluster.create_topic_on(name, &[&[LEADER.0, FOLLOWER.0]], &configs);
    }
    cluster
}

fn wait_for_isr(side: &mut Side, isr: &[NodeId]) {
    let later = side.name("later");
    let cluster = side.cluster();
    INTERNAL_TOPICS.iter().for_each(|name| cluster.wait_for_isr(&cluster.topic(name), 0, isr));
    // A broker shows a change before its replicas have taken it, and takes changes in order.
    cluster.create_topic_on(&later, &[&[LEADER.0]], &[]);
}

fn stable_fetch(group: &str) -> OffsetFetchRequest {
    OffsetFetchRequest { require_stable: true, ..fetch(group, None) }
}

/// What there is before the follower goes.
struct Scene {
    topic: Topic,
    classic: JoinGroupResponse,
    fixed: JoinGroupResponse,
    leaver: JoinGroupResponse,
    /// Static members that are going to return: one in vain, one into a rebalance.
    returning: [JoinGroupResponse; 2],
    epoch: i32,
    idle: Owner,
    busy: Owner,
}

fn static_join(group: &str, topic: &Topic) -> JoinGroupRequest {
    JoinGroupRequest { group_instance_id: Some("instance".to_owned()), ..join(group, topic) }
}

/// A producer whose transactions do not time out.
fn lasting_owner(side: &mut Side) -> Owner {
    let owner = Owner::new(side);
    let lasting = InitProducerIdRequest { transaction_timeout_ms: 900_000, ..init(&owner.name) };
    owner.at(side.call(5, &lasting).producer_epoch)
}

fn describe(groups: &[&str]) -> DescribeGroupsRequest {
    DescribeGroupsRequest { groups: groups.iter().map(|group| (*group).to_owned()).collect(), ..Default::default() }
}

#[track_caller]
fn wait_for_group(side: &mut Side, group: &str, holds: impl Fn(&DescribedGroup) -> bool) {
    eventually("the group has changed", || holds(&side.client().call(&describe(&[group])).groups[0]));
}

impl Scene {
    fn set(side: &mut Side) -> Self {
        ["member_id", "leader", "producer_id"].into_iter().for_each(|name| side.id_field(name));
        ["groups", "transaction_states"].into_iter().for_each(|name| side.unordered(name));
        let topic = side.cluster().create_topic_on("t", &[&[LEADER.0], &[LEADER.0]], &[]);
        assert_eq!(groups::coordinator(side.cluster(), "offsets"), LEADER);
        eventually("the follower fetches", || {
            side.client().call(&commit("offsets", &topic, 0, 5)).topics[0].partitions[0].error_code.into_result()
        });
        let mut found = |version, request: JoinGroupRequest| {
            let member = side.call(version, &request);
            side.call(5, &sync(&request.group_id, &member, "mine"));
            member
        };
        let (classic, leaver) = (found(3, join("classic", &topic)), found(3, join("leaver", &topic)));
        let fixed = found(9, static_join("static", &topic));
        let returning = ["return", "overtaken"].map(|group| found(9, static_join(group, &topic)));
        let epoch = side.call(1, &consumer_join("consumer", "a", &topic)).member_epoch;
        let (idle, busy) = (Owner::new(side), lasting_owner(side));
        side.call(3, &busy.add(&topic, &[0], false));
        Self { topic, classic, fixed, leaver, returning, epoch, idle, busy }
    }

    /// These get their own errors, whatever the state of the log.
    fn misbehave(&self, side: &mut Side) {
        side.call(9, &commit("classic", &self.topic, 0, 1));
        side.call(4, &heartbeat("classic", &self.fixed));
        side.call(5, &sync("classic", &self.fixed, ""));
        side.call(1, &consumer_heartbeat("consumer", "a", self.epoch + 7));
    }

    /// Writes to groups time out, and are not shown. A rebalance goes on as far as it can without one.
    fn use_groups(&self, side: &mut Side) {
        let rejoin = JoinGroupRequest { member_id: self.classic.member_id.clone(), ..join("classic", &self.topic) };
        let (first, newcomer) = (side.call(9, &rejoin), in_vain(side, consumer_join("consumer", "b", &self.topic)));
        let timed_out = side.call(9, &commit("offsets", &self.topic, 0, 6));
        assert_eq!(timed_out.topics[0].partitions[0].error_code, ErrorCode::COORDINATOR_NOT_AVAILABLE);
        newcomer(side);
        self.misbehave(side);
        side.call(9, &fetch("offsets", None));
        side.call(1, &ConsumerGroupDescribeRequest { group_ids: vec!["consumer".into()], ..Default::default() });
        side.call(9, &rejoin);
        side.call(9, &join("new", &self.topic));
        side.call(5, &sync("static", &self.fixed, ""));
        list_groups(side);

        let stored =
            [in_vain(side, sync("classic", &first, "next")), in_vain(side, static_join("return", &self.topic))];
        wait_for_group(side, "return", |group| group.members[0].member_id != self.returning[0].member_id);
        side.call(6, &describe(&["classic", "return"]));
        side.call(4, &heartbeat("return", &self.returning[0]));

        let member_id = self.leaver.member_id.clone();
        let answers = [
            in_vain(side, heartbeat("static", &self.fixed)),
            in_vain(side, consumer_heartbeat("consumer", "a", self.epoch)),
            in_vain(side, stable_fetch("offsets")),
            in_vain(side, DeleteGroupsRequest { groups_names: vec!["none".into()], ..Default::default() }),
            in_vain(
                side,
                LeaveGroupRequest {
                    group_id: "leaver".into(),
                    members: vec![MemberIdentity { member_id, ..Default::default() }],
                    ..Default::default()
                },
            ),
        ];
        let member = self.return_into_a_rebalance(side);
        stored.into_iter().chain(answers).for_each(|note| note(side));
        wait_for_group(side, "overtaken", |group| group.members[0].member_id == self.returning[1].member_id);
        side.call(4, &heartbeat("overtaken", &member));
        list_groups(side);
        side.call(6, &describe(&["classic", "return", "overtaken", "leaver", "static", "new"]));
    }

    /// A rebalance tells a static member its new id before that is committed.
    fn return_into_a_rebalance(&self, side: &mut Side) -> JoinGroupResponse {
        let endpoint = side.cluster().node(LEADER).endpoint();
        let request = static_join("overtaken", &self.topic);
        let joining = thread::spawn(move || Client::open(&endpoint).call(&request));
        wait_for_group(side, "overtaken", |group| group.members[0].member_id != self.returning[1].member_id);
        let invited = side.call(9, &join("overtaken", &self.topic));
        let leaving = LeaveGroupRequest {
            group_id: "overtaken".into(),
            members: vec![MemberIdentity { member_id: invited.member_id, ..Default::default() }],
            ..Default::default()
        };
        let left = in_vain(side, leaving);
        let member = joining.join().unwrap();
        side.note(JoinGroupRequest::NAME, &member);
        left(side);
        member
    }

    /// The writes that timed out have taken effect.
    fn look_at_groups(&self, side: &mut Side) {
        eventually("the writes are committed", || {
            side.client().call(&stable_fetch("offsets")).groups[0].error_code.is_ok()
        });
        let fetched = side.call(9, &fetch("offsets", None));
        assert_eq!(fetched.groups[0].topics[0].partitions[0].committed_offset.0, 6);
        side.call(4, &heartbeat("leaver", &self.leaver));
        side.call(1, &consumer_heartbeat("consumer", "b", -1));
        side.call(4, &heartbeat("classic", &JoinGroupResponse { generation_id: 2, ..self.classic.clone() }));
        side.call(4, &heartbeat("return", &self.returning[0]));
        list_groups(side);
    }

    fn look_at_transactions(&self, side: &mut Side) {
        [&self.idle, &self.busy].iter().for_each(|owner| owner.look(side));
        side.call(2, &ListTransactionsRequest::default());
    }

    fn use_without_writing(&self, side: &mut Side) {
        side.call(3, &self.busy.add(&self.topic, &[0], false));
        side.call(5, &self.busy.add(&self.topic, &[0], true));
        side.call(4, &self.busy.at(0).end(true));
    }

    fn use_transactions(&self, side: &mut Side) {
        self.use_without_writing(side);
        side.call(5, &init(&self.idle.name));
        side.call(3, &self.idle.add(&self.topic, &[0], false));
        side.call(4, &self.busy.end(true));
        self.look_at_transactions(side);
    }
}

fn list_groups(side: &mut Side) {
    side.call(5, &ListGroupsRequest::default());
    side.call(5, &ListGroupsRequest { states_filter: vec!["Stable".into()], ..Default::default() });
}

/// Records an answer, once it has come.
type Answer = Box<dyn FnOnce(&mut Side)>;

/// Sends a request that is going to time out on a connection of its own, so that the waits overlap.
fn in_vain<R: Request + Send + 'static>(side: &mut Side, request: R) -> Answer
where
    R::Response: Send,
{
    let endpoint = side.cluster().node(LEADER).endpoint();
    let asking = thread::spawn(move || Client::open(&endpoint).call(&request));
    Box::new(|side| side.note(R::NAME, &asking.join().unwrap()))
}

#[test]
fn below_the_minimum_isr_writes_of_groups_wait_and_those_of_transactions_are_refused() {
    let start = |engine| start(engine, 9000);
    compare_alone(start, |side| {
        let scene = Scene::set(side);
        side.cluster().stop(FOLLOWER);
        wait_for_isr(side, &[LEADER]);
        scene.use_transactions(side);
        scene.use_groups(side);
        side.cluster().start(FOLLOWER);
        wait_for_isr(side, &[LEADER, FOLLOWER]);
        scene.look_at_groups(side);
        scene.use_transactions(side);
    });
}

#[test]
fn while_a_write_waits_for_a_silent_replica_what_is_committed_can_be_read() {
    let start = |engine| start(engine, 120_000);
    compare_alone(start, |side| {
        let scene = Scene::set(side);
        side.cluster().pause(FOLLOWER);
        // A write waits for the replicas as long as its transaction may last.
        let brief = in_vain(side, InitProducerIdRequest { transaction_timeout_ms: 3000, ..init(&scene.idle.name) });
        let added = in_vain(side, scene.busy.add(&scene.topic, &[1], false));
        scene.use_groups(side);
        brief(side);
        scene.use_without_writing(side);
        side.call(5, &scene.busy.add(&scene.topic, &[1], true));
        side.call(5, &init(&scene.busy.name));
        side.call(4, &scene.busy.end(true));
        side.call(5, &scene.busy.at(0).end(true));
        side.call(3, &scene.busy.at(0).add(&scene.topic, &[0], false));
        scene.look_at_transactions(side);
        side.cluster().resume(FOLLOWER);
        added(side);
        scene.look_at_groups(side);
    });
}

#[test]
fn a_coordinator_that_starts_below_the_minimum_isr_serves_without_committing_its_log() {
    let start = |engine| start(engine, 9000);
    let repeats = RefCell::new(Vec::new());
    let fetches = RefCell::new(Vec::new());
    let assignments = RefCell::new(Vec::new());
    compare_alone(start, |side| {
        let scene = Scene::set(side);
        let unanswered = lasting_owner(side).add(&scene.topic, &[0], false);
        side.cluster().pause(FOLLOWER);
        let (mut client, request) = (side.cluster().connect(LEADER), unanswered.clone());
        thread::spawn(move || client.try_call(&request));
        let request = InitProducerIdRequest { transaction_timeout_ms: 3000, ..init(&scene.idle.name) };
        let rejoin = JoinGroupRequest { member_id: scene.classic.member_id.clone(), ..join("classic", &scene.topic) };
        let second = side.call(9, &rejoin);
        let answers = [
            in_vain(side, request),
            in_vain(side, commit("offsets", &scene.topic, 0, 6)),
            in_vain(side, sync("classic", &second, "next")),
            in_vain(side, static_join("return", &scene.topic)),
        ];
        answers.into_iter().for_each(|note| note(side));
        side.cluster().kill(FOLLOWER);
        wait_for_isr(side, &[LEADER]);
        side.restart(LEADER);
        eventually("both coordinators have loaded", || {
            side.client().call(&describe(&["offsets"])).groups[0].error_code.is_ok()
                && side.client().call(&ListTransactionsRequest::default()).transaction_states.len() == 3
        });

        let answers = [
            in_vain(side, commit("other", &scene.topic, 0, 1)),
            in_vain(side, stable_fetch("offsets")),
            in_vain(side, heartbeat("static", &scene.fixed)),
            in_vain(side, consumer_heartbeat("consumer", "a", scene.epoch)),
        ];
        fetches.borrow_mut().push(side.client().call(&fetch("offsets", None)).groups[0].error_code);
        scene.misbehave(side);
        side.call(5, &sync("classic", &second, ""));
        side.call(4, &heartbeat("return", &scene.returning[0]));
        side.call(9, &rejoin);
        side.call(6, &describe(&["static"]));
        let classic = side.client().call(&describe(&["classic"])).groups.remove(0);
        assignments.borrow_mut().push(classic.members[0].member_assignment.clone());
        list_groups(side);
        scene.use_transactions(side);
        let repeated = side.client().call_at(3, &unanswered).results_by_topic_v3_and_below;
        repeats.borrow_mut().push(repeated[0].results_by_partition[0].partition_error_code);
        answers.into_iter().for_each(|note| note(side));

        side.cluster().start(FOLLOWER);
        wait_for_isr(side, &[LEADER, FOLLOWER]);
        scene.look_at_groups(side);
        scene.use_transactions(side);
        side.call(3, &unanswered);
    });
    // Apache Kafka answers from its own high watermark, which can lie before a commit that was acknowledged.
    assert_eq!(fetches.into_inner(), [ErrorCode::NONE, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS]);
    assert_eq!(assignments.into_inner(), ["mine", "next"]);
    // Apache Kafka trusts a record that can still be lost, and with it the partition's marker.
    assert_eq!(repeats.into_inner(), [ErrorCode::NONE, ErrorCode::COORDINATOR_NOT_AVAILABLE]);
}
