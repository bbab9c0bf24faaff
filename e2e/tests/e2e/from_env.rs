//! `kraftd server --from-env`, as a container runs it.

use std::process::Command;

use kraftd_e2e::{Client, Port, Process, Scratch, Signal, attempt, eventually, kraftd, run};

struct Container {
    scratch: Scratch,
    clients: Port,
    controllers: Port,
}

impl Container {
    fn new() -> Self {
        Self { scratch: Scratch::create(), clients: Port::claim(), controllers: Port::claim() }
    }

    fn command(&self) -> Command {
        let mut command = kraftd();
        command.args(["server", "--from-env"]).env_clear();
        command.env("KAFKA_NODE_ID", "7").env("KAFKA_PROCESS_ROLES", "broker,controller");
        command.env("KAFKA_CONTROLLER_LISTENER_NAMES", "CONTROLLER").env("KAFKA_HEAP_OPTS", "-Xmx1G");
        command.env("KAFKA_CONTROLLER_QUORUM_VOTERS", format!("7@{}", self.controllers.endpoint()));
        let listeners = format!("PLAINTEXT://{},CONTROLLER://{}", self.clients.endpoint(), self.controllers.endpoint());
        command.env("KAFKA_LISTENERS", listeners).env("KAFKA_LOG_DIRS", self.scratch.path().join("data"));
        command
    }

    fn start(&self, command: &mut Command) -> Process {
        Process::spawn(command, &self.scratch.path().join("node.log"))
    }

    fn tool(&self, line: &str) -> String {
        run(kraftd().args(line.split(' ')).args([
            "--timeout",
            "60",
            "--bootstrap-server",
            &self.clients.endpoint().to_string(),
        ]))
    }

    #[track_caller]
    fn assert_refuses(command: &mut Command, words: &str) {
        let outcome = attempt(command, "");
        assert!(outcome.status.code() == Some(1) && outcome.stderr.contains(words), "{outcome:?}");
    }
}

#[test]
fn an_empty_directory_is_formatted_once_and_never_on_kubernetes() {
    let container = Container::new();
    let data = container.scratch.path().join("data");
    Container::assert_refuses(container.command().env("KUBERNETES_SERVICE_HOST", "cluster"), "On Kubernetes");
    assert!(!data.exists());

    let node = container.start(container.command().env("CLUSTER_ID", "first"));
    container.tool("topics create --topic kept");
    node.signal(Signal::TERM);
    assert!(node.wait().success());
    assert!(!node.output().contains("is not a broker setting"), "{}", node.output());

    Container::assert_refuses(container.command().env("CLUSTER_ID", "second"), "belongs to the cluster first");
    let with_another = format!("{0},{0}-unmounted", data.display());
    Container::assert_refuses(container.command().env("KAFKA_LOG_DIRS", with_another), "is not formatted");

    let _node = container.start(container.command().env("KUBERNETES_SERVICE_HOST", "cluster"));
    let metadata = eventually("the node answers", || Client::try_open(&container.clients.endpoint())?.try_metadata());
    assert_eq!(metadata.cluster_id.as_deref(), Some("first"));
    assert_eq!(container.tool("topics list"), "kept\n");
}

#[test]
fn variables_name_the_stores_and_the_files_with_their_passwords() {
    let container = Container::new();
    let path = |name: &str| container.scratch.path().join(name).display().to_string();
    let pem = path("node.pem");
    let request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=node -addext subjectAltName=IP:127.0.0.1";
    run(Command::new("openssl").args(request.split(' ')).args(["-keyout", &pem, "-out", &pem]));
    run(Command::new("openssl").args([
        "pkcs12",
        "-export",
        "-passout",
        "pass:secret",
        "-in",
        &pem,
        "-out",
        &path("node.p12"),
    ]));
    let password = container.scratch.write("password", "secret\n");

    let clients = container.clients.endpoint();
    let mut command = container.command();
    command.arg(container.scratch.write("mounted.properties", "inter.broker.listener.name=SSL\nnode.id=1\n"));
    command.env("KAFKA_LISTENERS", format!("SSL://{clients},CONTROLLER://{}", container.controllers.endpoint()));
    command.env("KAFKA_ADVERTISED_LISTENERS", format!("SSL://{clients}"));
    command.env("KAFKA_LISTENER_SECURITY_PROTOCOL_MAP", "SSL:SSL,CONTROLLER:PLAINTEXT");
    command.env("KAFKA_SSL_KEYSTORE_FILENAME", path("node.p12")).env("KAFKA_SSL_TRUSTSTORE_LOCATION", &pem);
    command.env("KAFKA_SSL_KEY_CREDENTIALS", &password).env("KAFKA_SSL_KEYSTORE_CREDENTIALS", path("absent"));
    Container::assert_refuses(&mut command, "KAFKA_SSL_KEYSTORE_CREDENTIALS: cannot read");

    let _node = container.start(command.env("KAFKA_SSL_KEYSTORE_CREDENTIALS", &password));
    let client =
        container.scratch.write("client.properties", &format!("security.protocol=SSL\nssl.truststore.location={pem}"));
    assert!(container.tool(&format!("quorum describe -o json --command-config {client}")).contains("\"leaderId\": 7"));
}
