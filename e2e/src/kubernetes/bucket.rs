//! SeaweedFS in a namespace of its own: an S3 server that outlives the clusters which use it.

use std::process::Command;

use serde_json::{Value, json};

use super::{Namespace, in_time, registry, restricted, text};
use crate::attempt;
use crate::seaweedfs::{ACCESS_KEY, BUCKET, REGION, SECRET_KEY};

const PORT: u16 = 8333;
/// The name of the Secret that [`Bucket::give_keys`] makes.
const KEYS: &str = "s3";

/// The test's process calls it directly, so it needs the project's own Kubernetes.
#[derive(Debug)]
pub struct Bucket {
    namespace: Namespace,
    address: String,
}

impl Bucket {
    /// Waits until it takes a write.
    pub fn start() -> Self {
        let namespace = Namespace::create();
        let credentials = json!([{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]);
        let identities = json!({"identities": [{"name": "tests", "credentials": credentials, "actions": ["Admin"]}]});
        let script = "printf %s \"$0\" >identities.json; exec weed server -dir=. -ip=127.0.0.1 -ip.bind=0.0.0.0 \
                      -master.peers=none -master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=100 \
                      -volume.minFreeSpace=64MiB -s3 -s3.port.iceberg=0 -s3.config=identities.json";
        let container = restricted(json!({
            "name": "s3",
            "image": format!("{}/kraftd-seaweedfs:dev", registry()),
            "command": ["sh", "-c", script, identities.to_string()],
            "workingDir": "/tmp",
        }));
        let metadata = json!({"name": "s3", "labels": {"app": "s3"}});
        // It would take the variable S3_PORT for a flag.
        let spec = json!({"containers": [container], "enableServiceLinks": false, "terminationGracePeriodSeconds": 1});
        namespace.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
        namespace.kubectl(&format!("expose pod s3 --port {PORT}"));
        namespace.kubectl("wait pod/s3 --for condition=Ready --timeout 2m");
        let address = format!("{}:{PORT}", text(&namespace.get("pod/s3"), "/status/podIP"));
        let bucket = Self { namespace, address };
        in_time("SeaweedFS takes a write", || {
            // It is refused once the bucket exists.
            _ = bucket.request("PUT", "", &[]);
            bucket.request("PUT", "/ready", &["--data", "yes"])
        });
        bucket
    }

    /// The value of `tieredStorage`, `backup` or `restore` for a path.
    pub fn store(&self, path: &str) -> Value {
        let endpoint = format!("http://s3.{}.svc:{PORT}", self.namespace.name);
        json!({"url": format!("s3://{BUCKET}/{path}"), "endpoint": endpoint, "region": REGION, "secretName": KEYS})
    }

    /// Makes the Secret that [`Self::store`] names.
    pub fn give_keys(&self, namespace: &Namespace) {
        self.give_secret_key(namespace, SECRET_KEY);
    }

    pub fn give_secret_key(&self, namespace: &Namespace, key: &str) {
        let entries = json!({"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": key});
        namespace
            .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": KEYS}, "stringData": entries}));
    }

    /// Whether pods that connect from now on get through. Connections that are open last.
    pub fn set_reachable(&self, is_reachable: bool) {
        let selector = json!({"spec": {"selector": {"app": if is_reachable { "s3" } else { "none" }}}});
        self.namespace.kubectl(&format!("patch service s3 --type merge --patch {selector}"));
    }

    /// The keys below a path, up to a thousand.
    #[track_caller]
    pub fn objects(&self, path: &str) -> Vec<String> {
        let listing =
            self.request("GET", &format!("?list-type=2&prefix={path}%2F"), &[]).expect("the bucket is listed");
        listing.split("<Key>").skip(1).filter_map(|rest| Some(rest.split_once("</Key>")?.0.to_owned())).collect()
    }

    /// Copies every object below one path to another.
    #[track_caller]
    pub fn copy(&self, from: &str, to: &str) {
        for key in self.objects(from) {
            let source = format!("x-amz-copy-source: /{BUCKET}/{key}");
            self.request("PUT", &format!("/{}", key.replacen(from, to, 1)), &["--header", &source])
                .expect("it is copied");
        }
    }

    #[track_caller]
    pub fn overwrite(&self, key: &str, content: &str) {
        self.request("PUT", &format!("/{key}"), &["--data", content]).expect("the object is written");
    }

    fn request(&self, method: &str, rest: &str, flags: &[&str]) -> Result<String, String> {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--fail-with-body", "--max-time", "10", "--noproxy", "*", "--request", method])
            .args(flags);
        curl.args(["--aws-sigv4", &format!("aws:amz:{REGION}:s3"), "--user", &format!("{ACCESS_KEY}:{SECRET_KEY}")]);
        curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        let outcome = attempt(curl.arg(format!("http://{}/{BUCKET}{rest}", self.address)), "");
        if outcome.status.success() { Ok(outcome.stdout) } else { Err(format!("{outcome:?}")) }
    }
}
