//! SeaweedFS on loopback: a real S3 server, with one bucket.

use std::process::Command;
use std::sync::Arc;

use kraftd_remote::store::{Location, Store};

use crate::{Port, Process, Scratch, Signal, eventually, run};

pub const BUCKET: &str = "bucket";
pub const REGION: &str = "us-east-1";
pub const ACCESS_KEY: &str = "access";
pub const SECRET_KEY: &str = "secret-of-the-tests";

/// The first is S3's own.
const PORT_OPTIONS: [&str; 8] = [
    "s3.port",
    "s3.port.grpc",
    "master.port",
    "master.port.grpc",
    "volume.port",
    "volume.port.grpc",
    "filer.port",
    "filer.port.grpc",
];

/// It ends when it is dropped.
pub struct SeaweedFs {
    process: Process,
    ports: [Port; 8],
    /// Last, so that it is dropped after the process that writes to it.
    _scratch: Scratch,
}

impl SeaweedFs {
    /// Waits until the bucket takes a write.
    pub fn start() -> Self {
        let scratch = Scratch::create();
        let ports = PORT_OPTIONS.map(|_| Port::claim());
        let identities = serde_json::json!({"identities": [{
            "name": "tests",
            "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
            "actions": ["Admin", "Read", "Write", "List", "Tagging"],
        }]});
        let mut command = Command::new(run(&mut Command::new(crate::e2e_dir().join("seaweedfs"))).trim());
        command.current_dir(scratch.path()).args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]);
        command.args(["-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=256"]);
        command.args(["-volume.max=100", "-volume.minFreeSpace=64MiB", "-filer.localSocket=filer.socket"]);
        command.args(["-s3", "-s3.port.iceberg=0", "-s3.localSocket=s3.socket", "-s3.config"]);
        command.arg(scratch.write("identities.json", &identities.to_string()));
        command.args(PORT_OPTIONS.iter().zip(&ports).map(|(option, port)| format!("-{option}={}", port.number())));
        let process = Process::spawn(&mut command, &scratch.path().join("seaweedfs.log"));
        let server = Self { process, ports, _scratch: scratch };

        let store = server.store("");
        eventually("SeaweedFS takes a write", || {
            assert_eq!(server.process.status(), None, "SeaweedFS has ended");
            server.request("PUT", "");
            block_on(store.put("ready", "yes".into()))
        });
        block_on(store.delete("ready")).expect("SeaweedFS deletes an object");
        server
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.ports[0].endpoint())
    }

    /// The variables with which a program logs in.
    pub fn variables(&self) -> [(&'static str, String); 4] {
        [
            ("AWS_ENDPOINT_URL", self.endpoint()),
            ("AWS_REGION", REGION.to_owned()),
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY.to_owned()),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.to_owned()),
        ]
    }

    pub fn location(&self, path: &str) -> Location {
        let location = Location::new(format!("s3://{BUCKET}/{path}")).with("endpoint", self.endpoint());
        location.with("region", REGION).with("access_key_id", ACCESS_KEY).with("secret_access_key", SECRET_KEY)
    }

    pub fn store(&self, path: &str) -> Arc<dyn Store> {
        kraftd_store::open(&self.location(path)).expect("the location is valid")
    }

    /// The body of the answer to a request about the bucket. It is empty if there is no answer.
    pub fn request(&self, method: &str, query: &str) -> String {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--max-time", "10", "--noproxy", "*", "--request", method]);
        curl.args(["--aws-sigv4", &format!("aws:amz:{REGION}:s3"), "--user", &format!("{ACCESS_KEY}:{SECRET_KEY}")]);
        crate::attempt(curl.arg(format!("{}/{BUCKET}{query}", self.endpoint())), "").stdout
    }

    /// It falls silent, and its sockets stay open.
    pub fn pause(&self) {
        self.process.signal(Signal::STOP);
    }

    pub fn resume(&self) {
        self.process.signal(Signal::CONT);
    }
}

/// Waits for a call to a store.
pub fn block_on<T>(call: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().expect("a runtime starts").block_on(call)
}
