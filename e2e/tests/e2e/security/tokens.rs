//! Delegation tokens: who may make, see and end them, logins with them, and their way between the two programs.

use kraftd_auth::{scram, token};
use kraftd_client::session::{Login, Mechanism};
use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::{Broker, Combined};
use kraftd_e2e::differential::{Side, versions};
use kraftd_e2e::{Client, Cluster, Port, apache_kafka, eventually, kraftd, run, sasl};
use kraftd_protocol::create_delegation_token_request::CreatableRenewers;
use kraftd_protocol::describe_delegation_token_request::DescribeDelegationTokenOwner;
use kraftd_protocol::*;
use kraftd_wire::{Endpoint, ErrorCode, NodeId};

use super::{Guarded, allow, compare};

const SCRAM: &str = "SCRAM-SHA-256";
const NODE: NodeId = NodeId(1);

type Token = CreateDelegationTokenResponse;

fn log_in(endpoint: &Endpoint, token: &Token) -> Result<Client, kraftd_client::Error> {
    let mechanism = Mechanism::Token(scram::Mechanism::Sha256);
    let login = Login { mechanism, user: token.token_id.clone(), password: token::password(&token.hmac) };
    Client::try_open_as(endpoint, Some(login))
}

fn creation(owner: &str) -> CreateDelegationTokenRequest {
    let renewer =
        CreatableRenewers { principal_type: "User".into(), principal_name: "renewer".into(), ..Default::default() };
    CreateDelegationTokenRequest {
        owner_principal_type: Some("User".into()),
        owner_principal_name: Some(owner.into()),
        renewers: vec![renewer],
        ..Default::default()
    }
}

fn renewal(token: &Token) -> RenewDelegationTokenRequest {
    RenewDelegationTokenRequest { hmac: token.hmac.clone(), renew_period_ms: -1, ..Default::default() }
}

fn expiry(token: &Token, expiry_time_period_ms: i64) -> ExpireDelegationTokenRequest {
    ExpireDelegationTokenRequest { hmac: token.hmac.clone(), expiry_time_period_ms, ..Default::default() }
}

fn description(owners: Option<&[&str]>) -> DescribeDelegationTokenRequest {
    let owner = |name: &&str| DescribeDelegationTokenOwner {
        principal_type: "User".into(),
        principal_name: (*name).into(),
        ..Default::default()
    };
    DescribeDelegationTokenRequest {
        owners: owners.map(|names| names.iter().map(owner).collect()),
        ..Default::default()
    }
}

/// Sends `request` as `user`, records the answer, and waits until the broker has what it changed.
#[track_caller]
fn ask<R: Request>(side: &mut Side, user: &str, version: i16, request: &R) -> R::Response {
    let answer = sasl::log_in(&Guarded::endpoints(side.cluster())[0], user).call_at(version, request);
    side.note(&format!("{} v{version} by {user}", R::KEY), &answer);
    side.topic(1, &[]);
    answer
}

/// Records the answer to each of the four requests.
#[track_caller]
fn ask_all(side: &mut Side, client: &mut Client, token: &Token) {
    side.note("create", &client.call(&creation("")));
    side.note("renew", &client.call(&renewal(token)));
    side.note("expire", &client.call(&expiry(token, -1)));
    side.note("describe", &client.call(&description(None)));
}

#[test]
fn tokens_are_made_shown_used_and_ended_by_the_same_people_as_on_apache_kafka() {
    compare(|side| {
        side.id_field("token_id");
        side.id_field("hmac");
        let times = ["issue_timestamp_ms", "expiry_timestamp_ms", "max_timestamp_ms"];
        for field in times.into_iter().chain(["issue_timestamp", "expiry_timestamp", "max_timestamp"]) {
            side.time_field(field);
        }
        let [endpoint, _] = Guarded::endpoints(side.cluster());
        for version in versions::<CreateDelegationTokenRequest>() {
            let token =
                ask(side, "owner", version, &CreateDelegationTokenRequest { max_lifetime_ms: 1 << 27, ..creation("") });
            let lifetimes = [token.expiry_timestamp_ms, token.max_timestamp_ms].map(|ms| ms - token.issue_timestamp_ms);
            side.note("lifetimes", &lifetimes);
            ask(side, "owner", version, &description(None));
            ask(side, "owner", version.min(2), &expiry(&token, -1));
        }

        ask(side, "agent", 3, &creation("owner"));
        let creations = vec![allow("agent", 13, 7, "User:owner"), allow("owner", 8, 2, "owners-only")];
        side.call(3, &CreateAclsRequest { creations, ..Default::default() });
        side.cluster().create_topic("owners-only", 1, 1, &[]);
        let token = ask(side, "agent", 3, &creation("owner"));
        for user in ["owner", "renewer", "agent", "auditor"] {
            ask(side, user, 3, &description(None));
            ask(side, user, 2, &renewal(&token));
            ask(side, user, 2, &expiry(&token, 3_600_000));
        }
        for owners in [&[][..], &["agent"], &["renewer", "nobody"], &["nobody"]] {
            ask(side, "owner", 3, &description(Some(owners)));
        }
        for (user, right) in
            [("auditor", allow("auditor", 14, 7, "User:owner")), ("burster", allow("burster", 8, 6, &token.token_id))]
        {
            side.call(3, &CreateAclsRequest { creations: vec![right], ..Default::default() });
            side.topic(1, &[]);
            assert_eq!(ask(side, user, 3, &description(None)).tokens.len(), 1);
        }

        let mut holder = log_in(&endpoint, &token).unwrap();
        let topics = holder.try_metadata().unwrap().topics;
        assert!(topics.iter().any(|topic| topic.name.as_deref() == Some("owners-only")), "it has its owner's rights");
        ask_all(side, &mut holder, &token);
        ask_all(side, &mut side.cluster().client(), &token);
        side.note("on a controller", &side.cluster().connect_controller(NODE).call(&creation("")));
        assert!(log_in(&endpoint, &Token { hmac: "guess".into(), ..token.clone() }).is_err());
        assert!(sasl::try_scram(&endpoint, &token.token_id, &token::password(&token.hmac)).is_err());

        ask(side, "renewer", 2, &expiry(&token, 0));
        ask(side, "renewer", 2, &renewal(&token));
        ask(side, "renewer", 2, &expiry(&token, 1000));
        assert!(log_in(&endpoint, &token).and_then(|mut client| client.try_metadata()).is_err());
        ask(side, "renewer", 2, &expiry(&token, -1));
        ask(side, "renewer", 2, &expiry(&token, -1));
    });
}

/// A listener for SCRAM on each broker, in their order.
fn with_tokens(cluster: &mut Cluster) -> Vec<Port> {
    let brokers = cluster.brokers();
    let open = |id| cluster.node_mut(id).set("delegation.token.secret.key", "key").add_sasl_listener(SCRAM);
    brokers.into_iter().map(open).collect()
}

fn as_ann(cluster: &Cluster, port: &Port) -> Client {
    sasl::set_scram(&mut cluster.client(), "ann", Some(&sasl::password("ann")));
    eventually("ann is known", || sasl::try_scram(&port.endpoint(), "ann", &sasl::password("ann")))
}

#[test]
fn a_tokens_connections_end_when_it_expires_or_is_removed() {
    let mut cluster = Cluster::of(1, Kraftd, Combined).prepare();
    let ports = with_tokens(&mut cluster);
    cluster.start_all();
    let mut ann = as_ann(&cluster, &ports[0]);
    let [mut removed, mut expiring, mut staying] = [(); 3].map(|()| {
        let token = ann.call(&creation(""));
        (eventually("the token is known", || log_in(&ports[0].endpoint(), &token)), token)
    });
    ann.call(&expiry(&removed.1, -1));
    ann.call(&expiry(&expiring.1, 1500));
    let closed = || cluster.node(NODE).log().matches(r#"the delegation token of "ann" has expired"#).count();
    eventually("both idle connections are closed", || closed() == 2);
    assert_eq!([&mut removed, &mut expiring, &mut staying].map(|it| it.0.try_metadata().is_ok()), [false, false, true]);
    assert!(log_in(&ports[0].endpoint(), &expiring.1).is_err());
}

#[test]
fn a_token_works_on_both_programs_whichever_made_it() {
    const BROKER: NodeId = NodeId(2);
    let mut cluster = Cluster::of(1, ApacheKafka, Combined).nodes(1, Kraftd, Broker).prepare();
    let ports = with_tokens(&mut cluster);
    cluster.start_all();
    let log_in_everywhere = |token: &Token| {
        for port in &ports {
            eventually("the token logs in", || log_in(&port.endpoint(), token)).try_metadata().unwrap();
        }
    };
    // Each request goes through the broker, to a controller that runs the other program.
    let old = as_ann(&cluster, &ports[1]).call(&creation(""));
    log_in_everywhere(&old);
    let checked = run(kraftd().args(["storage", "check", "-c"]).arg(cluster.node(NODE).config_file()));
    assert!(checked.contains("Nothing stands in the way"), "{checked}");

    for (id, engine) in [(BROKER, ApacheKafka), (NODE, Kraftd)] {
        cluster.stop(id);
        cluster.node_mut(id).set_engine(engine);
        cluster.start(id);
    }
    let mut ann = as_ann(&cluster, &ports[1]);
    let new = ann.call(&creation(""));
    for token in [old, new] {
        log_in_everywhere(&token);
        assert_eq!(ann.call(&renewal(&token)).error_code, ErrorCode::NONE);
        assert_eq!(ann.call(&expiry(&token, -1)).error_code, ErrorCode::NONE);
        for port in &ports {
            eventually("the token is gone", || log_in(&port.endpoint(), &token).is_err());
        }
    }
}

#[test]
fn without_a_key_there_are_no_tokens() {
    let mut cluster = Cluster::of(1, Kraftd, Combined).prepare();
    let port = cluster.node_mut(NODE).add_sasl_listener("PLAIN");
    cluster.start_all();
    let mut ann = sasl::log_in(&port.endpoint(), "ann");
    let codes = [
        ann.call(&creation("")).error_code,
        ann.call(&renewal(&Token::default())).error_code,
        ann.call(&expiry(&Token::default(), -1)).error_code,
        ann.call(&description(None)).error_code,
    ];
    assert_eq!(codes, [ErrorCode::DELEGATION_TOKEN_AUTH_DISABLED; 4]);
}

#[test]
fn the_java_client_makes_a_token_writes_with_it_and_ends_it() {
    let mut cluster = Cluster::of(1, Kraftd, Combined).prepare();
    let ports = with_tokens(&mut cluster);
    cluster.start_all();
    as_ann(&cluster, &ports[0]);
    let topic = cluster.create_topic("t", 1, 1, &[]);
    let login = sasl::jaas(SCRAM, "ann", &[]);
    let said = run(apache_kafka::program("TokenHolder").args([&ports[0].endpoint().to_string(), &login, "t"]));
    assert_eq!(
        Vec::from_iter(said.lines()),
        ["User:ann", "UnsupportedByAuthenticationException", "SaslAuthenticationException"]
    );
    assert_eq!(cluster.read(&topic, 0), ["by token"]);
}
