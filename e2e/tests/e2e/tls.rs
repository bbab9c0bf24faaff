//! TLS with the stores that `openssl` and `keytool` make, real clients, and Apache Kafka as a peer.

use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Cluster, Port, Scratch, attempt, eventually, kcat, numbered, run};
use kraftd_wire::{ErrorCode, NodeId};

use crate::differential::configs::{SET, incremental};

/// A CA in `ca.crt`, and a certificate from it in `node.crt`, which `node.pem` has together with its key.
struct Authority(Scratch);

impl Authority {
    fn create() -> Self {
        let this = Self(Scratch::create());
        this.run("openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=CA -keyout ca.key -out ca.crt");
        this.run(
            "openssl req -x509 -nodes -newkey rsa:2048 -subj /O=Test/CN=node -CA ca.crt -CAkey ca.key -keyout node.key \
             -out node.crt -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:localhost",
        );
        this.join("node.pem", "node.key");
        this
    }

    fn run(&self, line: &str) {
        let mut words = line.split_whitespace();
        run(Command::new(words.next().unwrap()).args(words).current_dir(self.0.path()));
    }

    fn join(&self, name: &str, key: &str) {
        self.0.write(name, &[key, "node.crt"].map(|part| fs::read_to_string(self.file(part)).unwrap()).concat());
    }

    fn file(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// Has kcat trust this CA, and show the certificate of `own`.
    fn kcat(&self, own: Option<&Self>) -> Command {
        let mut command = Command::new("kcat");
        command.args(["-X", "security.protocol=SSL", "-X", &format!("ssl.ca.location={}", self.file("ca.crt"))]);
        if let Some(own) = own {
            command.args(["-X", &format!("ssl.key.location={}", own.file("node.key"))]);
            command.args(["-X", &format!("ssl.certificate.location={}", own.file("node.crt"))]);
        }
        command
    }
}

/// Puts the controllers and replication behind mutual TLS. The plain listener stays, for the harness.
fn secure(cluster: &mut Cluster, id: NodeId, settings: &[(&str, &str)]) -> Port {
    let (node, port) = (cluster.node_mut(id), Port::claim());
    let (plain, controller, secure) = (node.endpoint(), node.controller_endpoint(), port.endpoint());
    node.set("listeners", format!("PLAINTEXT://{plain},CONTROLLER://{controller},SECURE://{secure}"))
        .set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:SSL,SECURE:SSL")
        .set("inter.broker.listener.name", "SECURE")
        .set("ssl.client.auth", "required");
    for (key, value) in settings {
        node.set(key, value);
    }
    port
}

#[test]
fn a_mixed_cluster_replicates_over_mutual_tls_from_every_kind_of_store() {
    let ca = Authority::create();
    ca.run("openssl pkcs12 -export -in node.crt -inkey node.key -certfile ca.crt -name node -passout pass:secret -out node.p12");
    ca.run("openssl pkcs8 -topk8 -in node.key -passout pass:other-secret -out locked.key");
    ca.join("locked.pem", "locked.key");
    ca.run(
        "keytool -importkeystore -srckeystore node.p12 -srcstorepass secret -srcalias node -destkeystore node.jks \
         -deststoretype JKS -deststorepass secret -destkeypass other-secret",
    );
    ca.run("keytool -importcert -noprompt -file ca.crt -keystore trust.jks -storetype JKS -storepass secret");
    ca.run("keytool -importcert -noprompt -file ca.crt -keystore trust.p12 -storetype PKCS12 -storepass secret");
    let [node_jks, trust_jks, node_p12, trust_p12, locked_pem] =
        ["node.jks", "trust.jks", "node.p12", "trust.p12", "locked.pem"].map(|name| ca.file(name));
    let stores = |key, trust| {
        let passwords = [("ssl.keystore.password", "secret"), ("ssl.truststore.password", "secret")];
        [[("ssl.keystore.location", key), ("ssl.truststore.location", trust)], passwords].concat()
    };
    let pkcs12 = stores(&*node_p12, &*trust_p12);
    let more =
        vec![("ssl.key.password", "other-secret"), ("listener.name.controller.ssl.keystore.location", &locked_pem)];
    let jks_and_pem = [stores(&node_jks, &trust_jks), more].concat();

    let mut cluster = Cluster::of(2, Kraftd, Combined).nodes(1, ApacheKafka, Combined).prepare();
    let ports = [(1, &jks_and_pem), (2, &pkcs12), (3, &pkcs12)].map(|(id, it)| secure(&mut cluster, NodeId(id), it));
    cluster.start_all();
    let replicas: [&[i32]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];
    cluster.create_topic_on("secrets", &replicas, &[("min.insync.replicas", "3")]);

    let bootstrap = ports[0].endpoint().to_string();
    let load = numbered::Load::new(&bootstrap, "secrets").records(30_000).set("security.protocol", "SSL");
    let report = pkcs12.iter().fold(load, |load, (key, value)| load.set(key, value)).start().finish();
    assert_eq!((report.acknowledged.len(), report.failed.len()), (30_000, 0));
    let read = run(ca.kcat(Some(&ca)).args(kcat::read_arguments(&bootstrap, "secrets")));
    report.check(&numbered::Read::parse_all(&read));
    assert!(!cluster.node(NodeId(1)).log().contains("other-secret"));
}

#[test]
fn renewed_files_decide_who_gets_in_without_a_restart() {
    let (old, new) = (Authority::create(), Authority::create());
    let mut cluster = Cluster::of(1, Kraftd, Combined).prepare();
    // As Kubernetes mounts a Secret: a link to a folder, which is swapped at a renewal.
    let mounted = cluster.directory().join("mounted");
    let mount = |authority: &Authority| {
        let staged: PathBuf = mounted.with_extension("new");
        std::os::unix::fs::symlink(authority.0.path(), &staged).and_then(|()| fs::rename(&staged, &mounted)).unwrap();
    };
    mount(&old);
    let [key, trust] = ["node.pem", "ca.crt"].map(|name| mounted.join(name).display().to_string());
    let port = secure(&mut cluster, NodeId(1), &[("ssl.keystore.location", &key), ("ssl.truststore.location", &trust)]);
    let http = Port::claim();
    cluster.node_mut(NodeId(1)).serve_http(&http);
    cluster.start_all();
    let failed_logins = || -> u64 {
        let url = format!("http://{}/metrics", http.endpoint());
        let page = run(Command::new("curl").args(["--silent", "--noproxy", "*", &url]));
        let (_, rest) = page.split_once(r#"failed_authentication_total{listener="SECURE"} "#).unwrap();
        rest.lines().next().unwrap().parse().unwrap()
    };
    let address = port.endpoint().to_string();
    let lists =
        |mut kcat: Command, seconds| attempt(kcat.args(["-L", "-m", seconds, "-b", &address]), "").status.success();
    let refused = |kcat: &dyn Fn() -> Command, cause| {
        eventually(cause, || {
            assert!(!lists(kcat(), "1"));
            cluster.node(NodeId(1)).log().contains(cause)
        });
    };

    assert!(lists(old.kcat(Some(&old)), "30"));
    refused(&|| Command::new("kcat"), "does not speak TLS");
    assert_eq!(failed_logins(), 0);
    refused(&|| old.kcat(None), "peer sent no certificates");
    assert!(failed_logins() > 0);
    mount(&new);
    eventually("the new certificate is served", || lists(new.kcat(Some(&new)), "1"));
    let before = failed_logins();
    refused(&|| new.kcat(Some(&old)), "invalid peer certificate");
    assert!(failed_logins() > before);
}

#[test]
fn a_replaced_trust_store_never_counts_again() {
    const NODE: NodeId = NodeId(1);
    let [old, new] = [(); 2].map(|()| Authority::create());
    let mut cluster = Cluster::of(1, Kraftd, Combined).prepare();
    let [key, trust] = ["node.pem", "ca.crt"].map(|name| old.file(name));
    let [for_clients, for_admins] = [(); 2].map(|()| Port::claim());
    let node = cluster.node_mut(NODE);
    let more = format!("CLIENTS://{},ADMINS://{}", for_clients.endpoint(), for_admins.endpoint());
    node.set("listeners", format!("{},{more}", node.setting("listeners")))
        .set("controller.listener.names", "CONTROLLER,ADMINS")
        .set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,CLIENTS:SSL,ADMINS:SSL")
        .set("ssl.client.auth", "required")
        .set("ssl.keystore.location", key)
        .set("ssl.truststore.location", trust);
    cluster.start_all();
    let listeners = [("admins", &for_admins), ("clients", &for_clients)];
    // Under TLS 1.2 a client hears within the handshake whether it is believed.
    let believes = |port: &Port, own: &Authority| {
        let address = port.endpoint().to_string();
        eventually("the port is open", || TcpStream::connect(&address));
        let files = ["-cert", &own.file("node.crt"), "-key", &own.file("node.key")];
        attempt(Command::new("openssl").args(["s_client", "-tls1_2", "-connect", &address]).args(files), "")
            .status
            .success()
    };
    for (listener, port) in listeners {
        assert!(believes(port, &old));
        let name = format!("listener.name.{listener}.ssl.truststore.location");
        let replace = |file: &str| {
            let request = incremental((4, "1"), &[(SET, &name, Some(&new.file(file)))]);
            cluster.client().call(&request).responses[0].error_code
        };
        assert_eq!(["missing", "ca.key"].map(replace), [ErrorCode::INVALID_REQUEST; 2]);
        assert_eq!(replace("ca.crt"), ErrorCode::NONE);
        eventually("the new store counts", || believes(port, &new));
    }

    let mut restart = || {
        cluster.stop(NODE);
        cluster.node_mut(NODE).spawn();
        assert_eq!(listeners.map(|(_, port)| believes(port, &old)), [false; 2]);
        listeners.map(|(_, port)| believes(port, &new))
    };
    assert_eq!(restart(), [true; 2]);
    fs::rename(new.file("ca.crt"), new.file("away")).unwrap();
    assert_eq!(restart(), [false; 2]);
    fs::rename(new.file("away"), new.file("ca.crt")).unwrap();
    eventually("the store is loaded", || believes(&for_clients, &new));
}
