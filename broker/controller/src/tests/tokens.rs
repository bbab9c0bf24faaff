//! The times of delegation tokens, which no test on a real clock can pin down.

use kraftd_protocol::{CreateDelegationTokenRequest, ExpireDelegationTokenRequest, RenewDelegationTokenRequest};

use super::*;

const ANN: &str = "User:ann";

fn cluster() -> Cluster {
    let file = [
        ("delegation.token.secret.key", "key"),
        ("delegation.token.expiry.time.ms", "10000"),
        ("delegation.token.max.lifetime.ms", "15000"),
        ("delegation.token.expiry.check.interval.ms", "20000"),
    ];
    Cluster::new(WITH_ELR, 0, &file)
}

#[test]
fn a_token_is_renewed_up_to_its_lifetime_by_any_controller_and_then_swept() {
    let mut cluster = cluster();
    let token = cluster.call_as(ANN, &CreateDelegationTokenRequest { max_lifetime_ms: i64::MAX, ..Default::default() });
    assert_eq!((token.expiry_timestamp_ms, token.max_timestamp_ms), (10_000, 15_000));
    cluster.fail_over();
    let mut renew_after = |seconds, renew_period_ms| {
        cluster.pass(Duration::from_secs(seconds), &[]);
        let request = RenewDelegationTokenRequest { hmac: token.hmac.clone(), renew_period_ms, ..Default::default() };
        let answer = cluster.call_as(ANN, &request);
        answer.error_code.into_result().map(|()| answer.expiry_timestamp_ms)
    };
    assert_eq!(renew_after(1, 2000), Ok(3000));
    assert_eq!(renew_after(2, i64::MAX), Ok(13_000));
    assert_eq!(renew_after(10, -1), Ok(15_000));
    assert_eq!(renew_after(3, -1), Err(ErrorCode::DELEGATION_TOKEN_EXPIRED));
    assert_eq!(renew_after(4, -1), Err(ErrorCode::DELEGATION_TOKEN_NOT_FOUND));
    assert_eq!(cluster.controller.image().delegation_tokens().count(), 0);
}

#[test]
fn expiring_a_token_later_does_not_pass_its_lifetime() {
    let mut cluster = cluster();
    let hmac = cluster.call_as(ANN, &CreateDelegationTokenRequest::default()).hmac;
    let request = ExpireDelegationTokenRequest { hmac, expiry_time_period_ms: i64::MAX, ..Default::default() };
    assert_eq!(cluster.call_as(ANN, &request).expiry_timestamp_ms, 15_000);
}
