//! A JAAS file that Java's options name.

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::differential::compare_alone;
use kraftd_e2e::{Client, Cluster, Port, attempt, kraftd, run, sasl};
use kraftd_wire::NodeId;

const NODE: NodeId = NodeId(1);
const FILE: &str = r#"
    /* For the listeners that have no section of their own. */
    KafkaServer {
        org.apache.kafka.common.security.plain.PlainLoginModule required
            username="node" password="${node.password}"
            user_node="${node.password}"
            user_ann="ann-secret";
        org.apache.kafka.common.security.scram.ScramLoginModule required user_eve="eve-secret";
    };
    own.KafkaServer { org.apache.kafka.common.security.plain.PlainLoginModule required user_bob="bob-secret"; };
    KafkaClient { org.apache.kafka.common.security.plain.PlainLoginModule required username=ann password="ann-secret"; };
"#;

#[test]
fn each_listener_takes_its_users_from_the_same_place_as_on_apache_kafka() {
    let ports = [(); 3].map(|()| Port::claim());
    let options = |cluster: &Cluster| {
        format!("-Dnode.password=p -Djava.security.auth.login.config={}", cluster.scratch().write("jaas.conf", FILE))
    };
    let start = |engine| {
        let mut cluster = Cluster::of(1, engine, Combined).prepare();
        let options = options(&cluster);
        let node = cluster.node_mut(NODE);
        let [shared, own, set] = ports.each_ref().map(Port::endpoint);
        node.set("listeners", format!("{},SHARED://{shared},OWN://{own},SET://{set}", node.setting("listeners")))
            .set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT,SHARED:SASL_PLAINTEXT,OWN:SASL_PLAINTEXT,SET:SASL_PLAINTEXT")
            .set("sasl.enabled.mechanisms", "PLAIN")
            .set("sasl.mechanism.controller.protocol", "PLAIN")
            .set("sasl.jaas.config", sasl::jaas("PLAIN", "eve", &["eve".to_owned()]))
            .set("listener.name.set.plain.sasl.jaas.config", sasl::jaas("PLAIN", "cy", &["cy".to_owned()]));
        // The harness starts Java itself, without the script that reads KAFKA_OPTS.
        node.set_variable(if engine == Kraftd { "KAFKA_OPTS" } else { "JDK_JAVA_OPTIONS" }, options);
        cluster.start_all();
        cluster
    };
    compare_alone(start, |side| {
        let admitted = ports.each_ref().map(|port| {
            let gets_in = |user: &&str| {
                sasl::authenticate(&mut Client::open(&port.endpoint()), user, &sasl::password(user)).is_ok()
            };
            Vec::from_iter(["ann", "bob", "cy", "eve"].into_iter().filter(gets_in))
        });
        assert_eq!(admitted, [["ann"], ["bob"], ["cy"]]);
        side.note("admitted", &admitted);
        let cluster = side.cluster();
        let settings = cluster.scratch().write("client", "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN");
        let target = ["--bootstrap-server", &ports[0].endpoint().to_string(), "--command-config", &settings];
        run(kraftd().args(["topics", "list"]).args(target).env("KAFKA_OPTS", options(cluster)));
        cluster.stop(NODE);
    });
}

#[test]
fn a_broken_file_is_named_and_not_quoted() {
    let mut cluster = Cluster::of(1, Kraftd, Combined).prepare();
    let file = cluster.scratch().write("jaas.conf", r#"KafkaServer { m required user_a="hunter2" };"#);
    let node = cluster.node_mut(NODE);
    let _port = node.add_sasl_listener("PLAIN");
    node.unset("listener.name.users.plain.sasl.jaas.config");
    let options = format!("-Djava.security.auth.login.config={file}");
    let said = attempt(kraftd().arg("server").arg(node.config_file()).env("KAFKA_OPTS", options), "").stderr;
    assert!(said.contains(&file) && said.contains("semicolon") && !said.contains("hunter2"), "{said}");
}
