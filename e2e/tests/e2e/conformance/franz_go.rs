//! franz-go's own tests of its package `kgo`, unmodified, at the version in `e2e/go.mod`.

use std::process::Command;
use std::time::Duration;

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Cluster, Port, Process, e2e_dir};
use kraftd_wire::NodeId;

const SHARE: &str = "TestShareGroup|TestConsumeRegexShareSkipsInternal";

/// These need a broker that takes unsigned tokens, or one that, unlike Kafka, hides Produce version 2.
const LEFT_OUT: &str = "TestOAuthAuth|TestIssueProduceBrokerTooOldFailsRecords";

/// It stops reading too early if records of `__consumer_offsets` come first, and so fails now and then on Kafka too.
const RACY: &str = "Test848RegexBrokerResolves";

/// Three nodes, each with a second listener for SCRAM.
fn start() -> (Cluster, [Port; 3]) {
    let user = ["--add-scram", "SCRAM-SHA-256=[name=ann,password=ann-secret]"];
    let mut cluster = Cluster::of(3, Kraftd, Combined).format_with(user).prepare();
    let ports = [1, 2, 3].map(|id| cluster.node_mut(NodeId(id)).add_sasl_listener("SCRAM-SHA-256"));
    cluster.start_all();
    (cluster, ports)
}

fn passes(run: &str, skip: &str) {
    let (cluster, scram) = start();
    let mut go = Command::new("go");
    go.current_dir(e2e_dir()).args(["test", "-v", "-count=1", "-vet=off", "-timeout=20m", "-run", run, "-skip", skip]);
    go.arg("github.com/twmb/franz-go/pkg/kgo");
    go.env("KGO_SEEDS", cluster.bootstrap()).env("KGO_TEST_RECORDS", "20000");
    go.env("KGO_TEST_SCRAM_SEEDS", scram[0].endpoint().to_string()).env("KGO_TEST_SCRAM", "ann:ann-secret");
    let suite = Process::spawn(&mut go, &cluster.directory().join("franz-go.log"));
    // The suite bounds its own time.
    let status = suite.wait_within(Duration::MAX);
    let output = suite.output();
    let results = |result| output.lines().filter(|line| line.starts_with(result)).collect::<Vec<_>>();
    let (passed, skipped, failed) = (results("--- PASS"), results("--- SKIP"), results("--- FAIL"));
    println!("{} of franz-go's tests passed", passed.len());
    assert!(skipped.is_empty(), "the suite found something missing: {skipped:#?}");
    assert!(status.success() && !passed.is_empty(), "the suite ended with {status}: {failed:#?}");
}

#[test]
fn the_short_tests_pass() {
    passes("^Test", &format!("{LEFT_OUT}|{RACY}|{SHARE}|TestGroupETL|TestTxnEtl"));
}

#[test]
fn the_share_tests_pass() {
    passes(SHARE, LEFT_OUT);
}

#[test]
fn the_group_pipeline_passes() {
    passes("^TestGroupETL$", LEFT_OUT);
}

#[test]
fn the_transactional_pipeline_passes() {
    passes("^TestTxnEtl$", LEFT_OUT);
}
