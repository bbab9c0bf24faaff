//! A live copy of a namespace, kept by watches, so that looking at it starts no process.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{mem, thread};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::objects::Objects;
use crate::kubernetes::{items, kubectl, parse, text};
use crate::run;

const KINDS: [(&str, &str); 10] = [
    ("api/v1", "pods"),
    ("api/v1", "persistentvolumeclaims"),
    ("api/v1", "services"),
    ("api/v1", "secrets"),
    ("api/v1", "configmaps"),
    ("apis/policy/v1", "poddisruptionbudgets"),
    ("apis/networking.k8s.io/v1", "networkpolicies"),
    ("apis/kraftd.io/v1alpha1", "kafkaclusters"),
    ("apis/kraftd.io/v1alpha1", "kafkatopics"),
    ("apis/kraftd.io/v1alpha1", "kafkausers"),
];

pub struct Mirror(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    objects: Objects,
    history: Vec<(Instant, Objects)>,
    watches: BTreeMap<&'static str, Child>,
    state: State,
}

#[derive(Debug, Default, PartialEq)]
enum State {
    #[default]
    Live,
    /// With what the API server said.
    Broken(String),
    Closed,
}

impl Mirror {
    pub fn start(namespace: &str) -> Self {
        let shared = Arc::<Mutex<Shared>>::default();
        for (group, kind) in KINDS {
            let path = format!("/{group}/namespaces/{namespace}/{kind}");
            let shared = shared.clone();
            thread::spawn(move || watch(&shared, kind, &path));
        }
        Self(shared)
    }

    pub fn now(&self) -> Objects {
        let shared = self.0.lock();
        assert_eq!(shared.state, State::Live);
        shared.objects.clone()
    }

    /// The namespace as it was at the last call, and after each change of a pod since then.
    pub fn take_history(&self) -> Vec<(Instant, Objects)> {
        let mut shared = self.0.lock();
        let present = (Instant::now(), shared.objects.clone());
        mem::replace(&mut shared.history, vec![present])
    }
}

/// The API server ends a watch now and then. The next goes on from the last version.
fn watch(shared: &Mutex<Shared>, kind: &'static str, path: &str) {
    // With Debian's etcd, a watch cannot begin with the objects that exist.
    let list = parse(&run(&mut kubectl(&format!("get --raw {path}"))));
    let mut version = text(&list, "/metadata/resourceVersion").to_owned();
    for object in items(list) {
        shared.lock().apply(kind, json!({"type": "ADDED", "object": object}));
    }
    loop {
        let mut guard = shared.lock();
        if guard.state != State::Live {
            return;
        }
        let mut command = kubectl(&format!("get --raw {path}?watch=1&allowWatchBookmarks=1&resourceVersion={version}"));
        let mut watch = command.stdout(Stdio::piped()).spawn().expect("kubectl is installed");
        let events = BufReader::new(watch.stdout.take().expect("its output is a pipe"));
        guard.watches.insert(kind, watch).into_iter().for_each(end);
        drop(guard);
        for event in events.lines().map_while(|line| serde_json::from_str::<Value>(&line.ok()?).ok()) {
            version = text(&event, "/object/metadata/resourceVersion").to_owned();
            shared.lock().apply(kind, event);
        }
        thread::sleep(Duration::from_millis(200));
    }
}

fn end(mut watch: Child) {
    // It fails only if the watch has ended by itself.
    let _ = watch.kill().and_then(|()| watch.wait());
}

impl Shared {
    fn apply(&mut self, kind: &str, mut event: Value) {
        let name = format!("{kind}/{}", text(&event, "/object/metadata/name"));
        match text(&event, "/type") {
            "ADDED" | "MODIFIED" => drop(self.objects.0.insert(name, Arc::new(event["object"].take()))),
            "DELETED" => drop(self.objects.0.remove(&name)),
            "BOOKMARK" => return,
            _ => self.state = State::Broken(event.to_string()),
        }
        if kind == "pods" {
            self.history.push((Instant::now(), self.objects.clone()));
        }
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        let mut shared = self.0.lock();
        shared.state = State::Closed;
        mem::take(&mut shared.watches).into_values().for_each(end);
    }
}
