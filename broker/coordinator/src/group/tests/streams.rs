//! Streams groups, where time, a change of coordinator or a lost answer comes into it. The differential test has the rest.

use kraftd_protocol::streams_group_heartbeat_request::{
    CopartitionGroup, Endpoint, Subtopology, TaskIds, TopicInfo, Topology,
};

use super::*;

/// One thread of an application.
#[derive(Debug, Clone, Default)]
struct Thread {
    id: String,
    process: String,
    instance_id: Option<String>,
    epoch: i32,
    active: BTreeSet<i32>,
    standby: BTreeSet<i32>,
    endpoints_epoch: i32,
}

fn internal(name: &str, partitions: i32) -> TopicInfo {
    TopicInfo { name: name.into(), partitions, ..Default::default() }
}

fn subtopology(id: &str, sources: &[&str], repartitioned: &[(&str, i32)], sinks: &[&str]) -> Subtopology {
    Subtopology {
        subtopology_id: id.into(),
        source_topics: sources.iter().map(|name| (*name).into()).collect(),
        repartition_source_topics: repartitioned.iter().map(|(name, size)| internal(name, *size)).collect(),
        repartition_sink_topics: sinks.iter().map(|name| (*name).into()).collect(),
        ..Default::default()
    }
}

impl Thread {
    fn new(id: &str, process: &str) -> Self {
        Self { id: id.into(), process: process.into(), ..Self::default() }
    }

    /// Its topology has one subtopology, which reads `a` and has the changelog `log`.
    fn request(&self) -> StreamsGroupHeartbeatRequest {
        let list = |tasks: &BTreeSet<i32>| {
            let entry =
                TaskIds { subtopology_id: "0".into(), partitions: Vec::from_iter(tasks.clone()), ..Default::default() };
            Some(if tasks.is_empty() { vec![] } else { vec![entry] })
        };
        let stateful =
            Subtopology { state_changelog_topics: vec![internal("log", 0)], ..subtopology("0", &["a"], &[], &[]) };
        StreamsGroupHeartbeatRequest {
            group_id: GROUP.into(),
            member_id: self.id.clone(),
            member_epoch: self.epoch,
            instance_id: self.instance_id.clone(),
            rebalance_timeout_ms: REBALANCE_SECONDS as i32 * 1000,
            topology: (self.epoch == 0).then(|| Topology { subtopologies: vec![stateful], ..Default::default() }),
            process_id: Some(self.process.clone()),
            user_endpoint: Some(Endpoint { host: self.process.clone(), port: 80, ..Default::default() }),
            endpoint_information_epoch: self.endpoints_epoch,
            active_tasks: list(&self.active),
            standby_tasks: list(&self.standby),
            warmup_tasks: Some(vec![]),
            ..Default::default()
        }
    }

    fn start_over(&mut self) {
        *self = Self::new(&self.id, &self.process);
    }
}

impl Bench {
    fn for_streams(settings: &[(&str, &str)]) -> Self {
        let prompt = [("group.streams.initial.rebalance.delay.ms", "0"), ("group.streams.assignment.interval.ms", "0")];
        let mut bench = Self::with(&[&prompt[..], settings].concat());
        bench.create_topic("log", Uuid(1001), 4);
        bench
    }

    fn ask(&mut self, request: StreamsGroupHeartbeatRequest) -> Result<StreamsAnswer, ErrorCode> {
        let beat = StreamsHeartbeat::new(request).map_err(|error| error.code)?;
        self.run(|shard, now| shard.streams_heartbeat(beat, &caller(1), now)).map_err(|error| error.code)
    }

    /// A heartbeat, after which the thread does at once as it is told.
    fn step(&mut self, thread: &mut Thread) -> Result<StreamsGroupHeartbeatResponse, ErrorCode> {
        let response = self.ask(thread.request())?.response;
        thread.epoch = response.member_epoch;
        thread.endpoints_epoch = response.endpoint_information_epoch;
        if let Some((active, standby)) = response.active_tasks.as_ref().zip(response.standby_tasks.as_ref()) {
            thread.active = active.iter().flat_map(|it| it.partitions.clone()).collect();
            thread.standby = standby.iter().flat_map(|it| it.partitions.clone()).collect();
        }
        Ok(response)
    }

    fn stabilise(&mut self, threads: &mut [Thread]) {
        for _ in 0..6 {
            for thread in threads.iter_mut() {
                if self.step(thread) == Err(ErrorCode::FENCED_MEMBER_EPOCH) {
                    thread.start_over();
                }
            }
        }
        assert_eq!(self.listed(), "streams Stable");
    }

    /// The internal topics that a topology is found to lack, with their sizes.
    fn sizes_for(&mut self, subtopologies: Vec<Subtopology>) -> Result<String, ErrorCode> {
        let topology = Some(Topology { subtopologies, ..Default::default() });
        let group_id = self.log.len().to_string();
        let answer =
            self.ask(StreamsGroupHeartbeatRequest { group_id, topology, ..Thread::new("1", "p").request() })?;
        Ok(Vec::from_iter(answer.missing_topics.iter().map(|it| format!("{}:{}", it.name, it.num_partitions)))
            .join(" "))
    }
}

#[test]
fn the_first_assignment_waits_for_more_members() {
    let mut bench = Bench::for_streams(&[("group.streams.initial.rebalance.delay.ms", "3000")]);
    let mut threads = [Thread::new("1", "p"), Thread::new("2", "q")];
    for thread in &mut threads {
        assert_eq!(bench.step(thread).unwrap().status.unwrap()[0].status_code, 5);
        bench.wait(2);
    }
    for thread in &mut threads {
        bench.step(thread).unwrap();
        assert_eq!(thread.active.len(), 2);
    }
}

#[test]
fn a_member_that_falls_silent_or_keeps_a_revoked_task_is_removed() {
    let mut bench = Bench::for_streams(&[]);
    let mut threads = [Thread::new("1", "p"), Thread::new("2", "q")];
    bench.stabilise(&mut threads[..1]);
    bench.step(&mut threads[1]).unwrap();
    bench.ask(threads[0].request()).unwrap();
    bench.fail_over();
    bench.wait(REBALANCE_SECONDS);
    assert_eq!(bench.step(&mut threads[0]).err(), Some(ErrorCode::UNKNOWN_MEMBER_ID));
    bench.step(&mut threads[1]).unwrap();
    assert_eq!(threads[1].active.len(), 4);
    bench.wait(45);
    assert_eq!(bench.listed(), "streams Empty");
}

#[test]
fn an_assignment_is_repeated_until_it_is_confirmed() {
    let mut bench = Bench::for_streams(&[]);
    let mut threads = [Thread::new("1", "p"), Thread::new("2", "q")];
    bench.stabilise(&mut threads[..1]);
    for turn in [1, 0, 0] {
        bench.step(&mut threads[turn]).unwrap();
    }
    let terse = StreamsGroupHeartbeatRequest {
        active_tasks: None,
        standby_tasks: None,
        warmup_tasks: None,
        ..threads[1].request()
    };
    let lost = bench.ask(terse.clone()).unwrap().response.active_tasks;
    assert_eq!(lost.as_ref().map(Vec::len), Some(1));
    bench.fail_over();
    assert_eq!(bench.ask(terse.clone()).unwrap().response.active_tasks, lost);
    bench.stabilise(&mut threads);
    assert_eq!(bench.ask(terse).unwrap().response.active_tasks, None);
}

#[test]
fn a_static_member_whose_join_went_unanswered_may_join_again() {
    let mut bench = Bench::for_streams(&[]);
    let mut thread = Thread { instance_id: Some("i".into()), ..Thread::new("1", "p") };
    bench.ask(thread.request()).unwrap();
    bench.step(&mut thread).unwrap();
    assert_eq!(thread.active.len(), 4);
}

#[test]
fn endpoints_are_sent_again_when_a_member_leaves_and_when_the_coordinator_changes() {
    let mut bench = Bench::for_streams(&[]);
    let mut threads = [Thread::new("1", "p"), Thread::new("2", "q")];
    bench.stabilise(&mut threads);
    let endpoints =
        |bench: &mut Bench, thread: &mut _| bench.step(thread).unwrap().partitions_by_user_endpoint.map(|it| it.len());
    assert_eq!(endpoints(&mut bench, &mut threads[0]), None);
    bench.fail_over();
    assert_eq!(endpoints(&mut bench, &mut threads[0]), Some(2));
    bench.ask(StreamsGroupHeartbeatRequest { member_epoch: -1, ..threads[1].request() }).unwrap();
    assert_eq!(endpoints(&mut bench, &mut threads[0]), Some(1));
}

#[test]
fn tasks_are_taken_away_while_a_source_is_missing() {
    let mut bench = Bench::for_streams(&[]);
    let mut threads = [Thread::new("1", "p")];
    bench.stabilise(&mut threads);
    bench.apply(RemoveTopicRecord { topic_id: A, ..Default::default() });
    bench.step(&mut threads[0]).unwrap();
    assert_eq!(bench.listed(), "streams NotReady");
    assert_eq!(threads[0].active, [].into());
    bench.create_topic("a", Uuid(1002), 4);
    bench.stabilise(&mut threads);
    assert_eq!(threads[0].active.len(), 4);
}

#[test]
fn a_refused_join_leaves_nothing_behind_and_a_deleted_group_only_tombstones() {
    let mut bench = Bench::for_streams(&[]);
    let huge = subtopology("0", &["a"], &[], &vec!["x".repeat(200).as_str(); 6000]);
    assert_eq!(bench.sizes_for(vec![huge]), Err(ErrorCode::UNKNOWN_SERVER_ERROR));
    assert_eq!(bench.listed(), "");
    assert_eq!(bench.log, []);

    bench.commit(committing("", -1, "a", 0, 5));
    bench.stabilise(&mut [Thread::new("1", "p")]);
    bench.wait(45);
    assert_eq!(bench.run(|shard, now| shard.delete(GROUP, now)), Ok(()));
    bench.fail_over();
    assert_eq!(bench.listed(), "");
    bench.compact(true);
    assert_eq!(bench.log, []);
}

#[test]
fn a_topology_that_could_never_run_is_refused() {
    let mut bench = Bench::for_streams(&[]);
    let reader = || subtopology("0", &["a"], &[], &[]);
    let dangling = vec![CopartitionGroup { source_topics: vec![0, -1], ..Default::default() }];
    for subtopologies in [
        vec![reader(), reader()],
        vec![reader(), subtopology("1", &["a"], &[], &[])],
        vec![subtopology("0", &[], &[("r", -1)], &[])],
        vec![Subtopology { copartition_groups: dangling, ..reader() }],
    ] {
        assert_eq!(bench.sizes_for(subtopologies), Err(ErrorCode::STREAMS_INVALID_TOPOLOGY));
    }
}

#[test]
fn a_fixed_repartition_topic_binds_only_its_own_join_where_the_fixed_sizes_differ() {
    let joined = vec![CopartitionGroup { repartition_source_topics: vec![0, 1], ..Default::default() }];
    let sizes = Bench::for_streams(&[]).sizes_for(vec![
        subtopology("0", &["a"], &[], &["r", "s", "t"]),
        Subtopology { copartition_groups: joined, ..subtopology("1", &[], &[("r", 2), ("s", 0)], &[]) },
        subtopology("2", &[], &[("t", 7)], &[]),
    ]);
    assert_eq!(sizes.unwrap(), "r:2 s:2 t:7");
}

#[test]
fn under_churn_no_task_is_active_twice_nor_twice_in_a_process_and_a_compacted_log_gives_the_same_group() {
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut bench = Bench::for_streams(&[("group.streams.num.standby.replicas", "1")]);
        let mut threads = vec![Thread::new("first", "p")];
        bench.stabilise(&mut threads);
        for turn in 0..150 {
            let chosen = rng.usize(..threads.len());
            match rng.u8(..12) {
                0 => threads.push(Thread::new(&turn.to_string(), rng.choice(["p", "q", "r"]).unwrap())),
                1 if chosen > 0 => {
                    let request = threads.remove(chosen).request();
                    _ = bench.ask(StreamsGroupHeartbeatRequest { member_epoch: -1, topology: None, ..request });
                }
                2 => _ = bench.ask(threads[chosen].request()),
                3 => {
                    let before = bench.shard.describe_streams(GROUP);
                    bench.compact(rng.bool());
                    bench.fail_over();
                    assert_eq!(bench.shard.describe_streams(GROUP), before, "seed {seed}");
                }
                _ => {
                    if let Err(code) = bench.step(&mut threads[chosen]) {
                        assert_eq!(code, ErrorCode::FENCED_MEMBER_EPOCH);
                        threads[chosen].start_over();
                    }
                }
            }
            let active = Vec::from_iter(threads.iter().flat_map(|it| &it.active));
            assert_eq!(BTreeSet::from_iter(&active).len(), active.len(), "seed {seed}: {threads:?}");
            let copies =
                threads.iter().flat_map(|it| it.active.iter().chain(&it.standby).map(|task| (&it.process, task)));
            let copies = Vec::from_iter(copies);
            assert_eq!(BTreeSet::from_iter(&copies).len(), copies.len(), "seed {seed}: {threads:?}");
        }
        bench.stabilise(&mut threads);
        let has_standbys = threads.iter().any(|it| it.process != "p");
        assert_eq!(threads.iter().map(|it| it.active.len()).sum::<usize>(), 4, "seed {seed}");
        assert_eq!(
            threads.iter().map(|it| it.standby.len()).sum::<usize>(),
            if has_standbys { 4 } else { 0 },
            "seed {seed}"
        );
    }
}
