//! What is parsed as text: SASL messages, JAAS entries, principal mapping rules and properties files.

use kraftd_auth::scram::{Claim, Credential, Mechanism, Server};
use kraftd_auth::{Jaas, JaasFile, MappingRules, plain};
use kraftd_config::{NodeConfig, Properties};

const USERS: &str = r#"org.apache.kafka.common.security.plain.PlainLoginModule required user_a="b";"#;

/// Every parser gets every input. A `|` parts the first message from the second.
pub fn parse(input: &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == b'|');
    let (first, second) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let mechanism = Mechanism::from_code(1).expect("it is SHA-256");
    let credential = |_: Claim| Some(Credential::new(mechanism, &[0; 32], b"salt", 4096));
    if let Ok((server, _)) = Server::begin(mechanism, first, 0, credential) {
        assert!(server.finish(second).is_err(), "a proof was made without the password");
    }
    let users = USERS.parse().expect("the entry is valid");
    assert!(plain::check(input, &users).is_none_or(|user| user == "a" && input.ends_with(b"\0b")));

    let text = String::from_utf8_lossy(first);
    drop(text.parse::<Jaas>());
    drop(text.parse::<JaasFile>().map(|file| file.entry(&["KafkaServer"], |name| Some(name.to_owned()))));
    if let Ok(rules) = text.parse::<MappingRules>() {
        rules.apply(&String::from_utf8_lossy(second));
    }
    if let Ok(properties) = Properties::parse(input) {
        drop(NodeConfig::new(&properties, "localhost"));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let scram = format!("n,,n=a=2Cb,r=x|c=biws,r=x{:032},p=AAAA", 0);
    let properties = "process.roles=broker,controller\r\nnode.id : 1\ncontroller.quorum.voters=1@[::1]:9093\n\
        controller.listener.names=C\nlistener.security.protocol.map=C:PLAINTEXT,\\\n  B:SASL_SSL\n\
        inter.broker.listener.name=B\nlisteners=B://:9092,C://:9093\nlog.dirs=/\\u0061 # no\nnum.partitons=3\n";
    let rules = "RULE:^CN=(.*?),OU=(.*)$/$1@$2/L,DEFAULT|CN=a,OU=b";
    let file = format!("KafkaServer {{ {USERS} m optional k=\"${{v}}\"; }};");
    [&scram, &file, "a\0a\0b", USERS, rules, properties].map(|seed| seed.as_bytes().to_vec()).into()
}
