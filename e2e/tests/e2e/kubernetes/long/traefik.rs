//! The Gateway API's definitions, and Traefik as a gateway. `e2e/kubernetes/image traefik` fetches both.

use std::path::PathBuf;

use kraftd_e2e::kubernetes::{Namespace, kubectl, registry};
use kraftd_e2e::{attempt, run, target_dir};
use serde_json::{Value, json};

const GROUP: &str = "gateway.networking.k8s.io";
const PORT: u16 = 8443;

/// The Gateway `public`, in a namespace of its own. Dropping it removes the Gateway API again.
pub struct Traefik {
    pub namespace: Namespace,
}

fn definitions() -> PathBuf {
    target_dir().join("gateway-api")
}

fn object(version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    fields["apiVersion"] = json!(version);
    fields["kind"] = json!(kind);
    fields["metadata"]["name"] = json!(name);
    fields
}

impl Traefik {
    /// Cluster DNS stands in for a public zone: each of these names is a Service that leads to the gateway on port 443.
    pub fn name_hosts(namespace: &Namespace, names: &[&str]) {
        let spec = json!({"selector": {"app": "traefik"}, "ports": [{"port": 443, "targetPort": PORT}]});
        for name in names {
            namespace.apply(&object("v1", "Service", name, json!({"spec": spec})));
        }
    }

    /// At first it takes routes only from its own namespace.
    pub fn install(namespace: Namespace) -> Self {
        let traefik = Self { namespace };
        run(kubectl("apply --server-side -f").arg(definitions()));
        run(kubectl("wait --for condition=Established -f").arg(definitions()));
        traefik.start_pod();
        let class = json!({"spec": {"controllerName": "traefik.io/gateway-controller"}});
        traefik.namespace.apply(&object(&format!("{GROUP}/v1"), "GatewayClass", "traefik", class));
        traefik.allow_routes_from("Same");
        traefik.namespace.kubectl("wait gateway/public --for condition=Programmed --timeout 2m");
        traefik
    }

    pub fn allow_routes_from(&self, namespaces: &str) {
        let listener = json!({
            "name": "kafka", "port": PORT, "protocol": "TLS", "tls": {"mode": "Passthrough"},
            "allowedRoutes": {"namespaces": {"from": namespaces}},
        });
        let spec = json!({"gatewayClassName": "traefik", "listeners": [listener]});
        self.namespace.apply(&object(&format!("{GROUP}/v1"), "Gateway", "public", json!({"spec": spec})));
    }

    fn start_pod(&self) {
        let namespace = &self.namespace;
        let name = &namespace.name;
        let read = ["namespaces", "services", "secrets", "configmaps", "endpointslices"];
        let rules = json!([
            {"apiGroups": ["", "discovery.k8s.io"], "resources": read, "verbs": ["get", "list", "watch"]},
            {"apiGroups": [GROUP], "resources": ["*"], "verbs": ["get", "list", "watch", "update"]},
        ]);
        namespace.apply(&object("rbac.authorization.k8s.io/v1", "ClusterRole", name, json!({"rules": rules})));
        namespace
            .kubectl(&format!("create clusterrolebinding {name} --clusterrole {name} --serviceaccount {name}:default"));
        let container = json!({
            "name": "traefik",
            "image": format!("{}/kraftd-traefik:dev", registry()),
            "args": [
                "--providers.kubernetesgateway",
                format!("--entrypoints.kafka.address=:{PORT}"),
                "--global.checknewversion=false",
                "--log.level=INFO",
            ],
            "securityContext": {
                "runAsNonRoot": true,
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        });
        let pod = json!({"metadata": {"labels": {"app": "traefik"}}, "spec": {"containers": [container]}});
        namespace.apply(&object("v1", "Pod", "traefik", pod));
    }
}

impl Drop for Traefik {
    fn drop(&mut self) {
        if std::thread::panicking() {
            attempt(&mut self.namespace.command("logs traefik --tail 30"), "");
        }
        attempt(&mut kubectl(&format!("delete clusterrole,clusterrolebinding {}", self.namespace.name)), "");
        attempt(kubectl("delete -f").arg(definitions()), "");
    }
}
