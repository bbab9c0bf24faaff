//! The alerts that depend on the operator's metrics and on time, run by Prometheus's own `promtool` on made-up series.

use kraftd_e2e::prometheus::{program, rendered};
use kraftd_e2e::{Scratch, run};
use serde_json::json;

const CLUSTER: &str = r#"namespace="n",kafka_cluster="demo""#;

/// A series and its values, one a minute. `1x9` is ten times 1, and `_x9` nine minutes without a sample.
type Series = (String, String);

fn series(name: &str, labels: &str, values: &str) -> Series {
    (format!("{name}{{{labels}}}"), values.to_owned())
}

fn condition(operator: &str, kind: &str, status: &str, reason: &str, values: &str) -> Series {
    let labels = format!(r#"{CLUSTER},pod="{operator}",condition="{kind}",status="{status}",reason="{reason}""#);
    series("kraftd_cluster_condition_info", &labels, values)
}

fn leader(operator: &str, values: &str) -> Series {
    series("kraftd_operator_leader", &format!(r#"pod="{operator}""#), values)
}

/// Asserts, for each of some minutes, whether the alert fires.
#[track_caller]
fn check(input: &[Series], alert: &str, expected: &[(u32, bool)]) {
    let scratch = Scratch::create();
    let expr = format!("count(ALERTS{{alertname='{alert}',alertstate='firing'}}) or vector(0)");
    let at = |&(minute, fires): &(u32, bool)| {
        let samples = json!([{"labels": "{}", "value": u8::from(fires)}]);
        json!({"expr": expr, "eval_time": format!("{minute}m"), "exp_samples": samples})
    };
    let test = json!({
        "interval": "1m",
        "input_series": Vec::from_iter(input.iter().map(|(series, values)| json!({"series": series, "values": values}))),
        "promql_expr_test": Vec::from_iter(expected.iter().map(at)),
    });
    let rules = scratch.write("rules.yaml", &rendered("PrometheusRule", "")[0]["spec"].to_string());
    let file = json!({"rule_files": [rules], "evaluation_interval": "1m", "tests": [test]});
    run(program("promtool").args(["test", "rules", &scratch.write("test.yaml", &file.to_string())]));
}

#[test]
fn an_alert_outlasts_the_operator_and_ends_when_the_next_one_says_so() {
    let input = [
        leader("a", "1x20 stale"),
        condition("a", "Available", "False", "NoQuorum", "1x20 stale"),
        condition("a", "Stalled", "True", "QuorumLost", "1x20 stale"),
        series("kraftd_resources_not_ready", &format!(r#"{CLUSTER},pod="a",kind="KafkaUser""#), "2x20 stale"),
        leader("b", "_x90 1x30"),
        condition("b", "Available", "False", "PartitionsOffline", "_x92 1x7 stale"),
        condition("b", "Available", "True", "Serving", "_x100 1x20"),
        condition("b", "Stalled", "False", "NotStalled", "_x92 1x28"),
        series("kraftd_resources_not_ready", &format!(r#"{CLUSTER},pod="b",kind="KafkaUser""#), "_x92 0x28"),
    ];
    check(&input, "KafkaUnavailable", &[(2, false), (4, true), (22, true), (91, true), (93, true), (101, false)]);
    for alert in ["KafkaClusterStalled", "KafkaResourcesNotReady"] {
        check(&input, alert, &[(9, false), (19, true), (91, true), (93, false)]);
    }
}

#[test]
fn disk_pressure_alerts_once_it_has_lasted() {
    let input = [
        leader("a", "1x30"),
        condition("a", "DiskPressure", "True", "Filling", "1x20 stale"),
        condition("a", "DiskPressure", "False", "EnoughRoom", "_x21 1x9"),
    ];
    check(&input, "KafkaClusterDiskPressure", &[(3, false), (7, true), (19, true), (24, false)]);
}

#[test]
fn a_store_alerts_while_it_fails_or_nothing_is_known_of_it_but_not_in_a_stopped_cluster() {
    for (kind, alert) in [("TieringHealthy", "KafkaTieringFailing"), ("BackupCurrent", "KafkaBackupBehind")] {
        let input = [
            leader("a", "1x50"),
            condition("a", kind, "False", "StoreFailing", "1x14 stale"),
            condition("a", kind, "Unknown", "NoAnswer", "_x15 1x14 stale"),
            condition("a", kind, "False", "Stopped", "_x30 1x20"),
        ];
        check(&input, alert, &[(3, false), (12, true), (28, true), (45, false)]);
    }
    let missed = [leader("a", "1x9"), condition("a", "BackupCurrent", "False", "RecordsMissed", "1x9")];
    check(&missed, "KafkaBackupMissedRecords", &[(3, true)]);
}

#[test]
fn a_cluster_that_goes_unreported_counts_as_deleted_only_if_the_operator_is_well_and_its_nodes_are_gone() {
    let gone = [leader("a", "1x60"), condition("a", "Available", "False", "NoQuorum", "1x20 stale")];
    check(&gone, "KafkaUnavailable", &[(20, true), (22, false)]);
    let failing = series("kraftd_operator_reconcile_errors_total", r#"pod="a""#, "0x19 1+5x40");
    for reason_to_doubt in [failing, series("kraftd_ready", CLUSTER, "0x60")] {
        check(&[&gone[..], &[reason_to_doubt]].concat(), "KafkaUnavailable", &[(22, true), (59, true)]);
    }
}

#[test]
fn an_operator_that_is_cut_off_warns_and_neither_it_nor_a_stop_is_an_outage() {
    let input = [
        leader("a", "1x40"),
        condition("a", "Available", "Unknown", "OperatorCutOff", "1x19 stale"),
        condition("a", "Available", "False", "Stopped", "_x20 1x20"),
    ];
    check(&input, "KafkaUnavailable", &[(15, false), (35, false)]);
    check(&input, "KafkaAvailabilityUnknown", &[(2, false), (15, true), (35, false)]);
}

#[test]
fn a_certificate_alerts_only_once_its_renewal_is_overdue_however_short_its_life() {
    let expiry = |values: &str| {
        let labels = format!(r#"{CLUSTER},secret="s""#);
        let known = condition("a", "Available", "True", "Serving", "1x600 stale");
        [leader("a", "1x600 stale"), known, series("kraftd_certificate_expiry_timestamp_seconds", &labels, values)]
    };
    // Each lives for six hours, and the first is renewed after four. The operator is gone from the tenth hour on.
    let short_lived = expiry("21600x239 36000x360 stale");
    check(&short_lived, "KafkaCertificateExpiring", &[(239, false), (480, false), (530, true), (700, true)]);
    // One of a year gives way to one of a day.
    check(&expiry("31536000x99 92400x500"), "KafkaCertificateExpiring", &[(90, false), (500, false)]);
}
