//! How clients reach a cluster, and who they may be.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::UserCredential;
use crate::values::{OBJECT_NAME, is_default};

/// A port for clients.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.authentication) || self.authentication.type != 'Tls' || has(self.tls)",
        "message": "authentication by certificate needs TLS: add tls: {}",
    },
    {
        "rule": "(has(self.type) && self.type == 'LoadBalancer') || !(has(self.loadBalancerClass) || has(self.sourceRanges))",
        "message": "loadBalancerClass and sourceRanges need type: LoadBalancer",
    },
    {
        "rule": "(has(self.type) && self.type != 'Internal') || !has(self.annotations)",
        "message": "annotations go on a listener's own Services, which an Internal listener does not have",
    },
    {
        "rule": "(has(self.type) && self.type == 'NodePort') || !(has(self.bootstrapNodePort) || has(self.firstNodePort))",
        "message": "bootstrapNodePort and firstNodePort need type: NodePort",
    },
    {
        "rule": "(has(self.type) && self.type == 'Gateway') || !(has(self.parentRefs) || has(self.advertisedPort))",
        "message": "parentRefs and advertisedPort need type: Gateway",
    },
    {
        "rule": "!has(self.type) || self.type != 'Gateway' || has(self.parentRefs)",
        "message": "name the gateway, as in parentRefs: [{name: public, namespace: gateways}]",
    },
    {
        "rule": "!has(self.type) || self.type != 'Gateway' || has(self.tls)",
        "message": "a gateway tells the brokers apart by the host in the TLS handshake: add tls: {}",
    },
    {
        "rule": "!has(self.type) || self.type != 'Gateway' || (has(self.advertisedHost) \
                 && self.advertisedHost.contains('{id}') && !self.advertisedHost.matches('(^|[.])[-.]|-[.]|[-.]$'))",
        "message": "a gateway needs a host name for each broker: set advertisedHost to one such as kafka-{id}.example.com",
    },
    {
        "rule": "!has(self.type) || self.type != 'Gateway' || !has(self.firstAdvertisedPort)",
        "message": "all brokers share a gateway's port: use advertisedPort in place of firstAdvertisedPort",
    },
    // A stored listener passes these two while it is unchanged. Kubernetes' own ratcheting would not do: before 1.33
    // it does not cover writes of status.
    {
        "rule": "!has(self.type) || self.type == 'Internal' || has(self.authentication) \
                 || (oldSelf.hasValue() && self == oldSelf.value())",
        "optionalOldSelf": true,
        "message": "anyone outside who reaches this listener would get in: add authentication of the type Scram or Tls, \
                    or ask for that with authentication: {type: None}",
    },
    {
        "rule": "!has(self.type) || self.type == 'Internal' || has(self.tls) || !has(self.authentication) \
                 || self.authentication.type in ['Tls', 'None'] \
                 || (has(self.authentication.allowPlaintext) && self.authentication.allowPlaintext) \
                 || (oldSelf.hasValue() && self == oldSelf.value())",
        "optionalOldSelf": true,
        "message": "logins by password or token would leave Kubernetes unencrypted: add tls: {}, or ask for that with \
                    authentication.allowPlaintext: true",
    },
    {
        "rule": "!has(self.authentication) || !has(self.authentication.allowPlaintext) || !self.authentication.allowPlaintext \
                 || (!(self.authentication.type in ['Tls', 'None']) && !has(self.tls) && has(self.type) && self.type != 'Internal')",
        "message": "remove allowPlaintext: it is for passwords and tokens on a NodePort or LoadBalancer listener without tls",
    },
]))]
pub struct Listener {
    /// Names it in status and on Services: at most 15 lower-case letters and digits.
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-z][a-z0-9]{0,14}$') && !(self in ['controller', 'replication', 'http'])",
        "message": "give the listener a name of at most 15 lower-case letters and digits, other than controller, \
                    replication and http",
    }]))]
    pub name: String,

    /// The port of the pods and of the Services: from 1024 up, but for 9090, 9091 and 9404.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self >= 1024 && self <= 65535 && !(self in [9090, 9091, 9404])",
        "message": "choose a port from 1024 to 65535, other than 9090, 9091 and 9404",
    }]))]
    pub port: u16,

    #[serde(rename = "type", default, skip_serializing_if = "is_default")]
    pub kind: ListenerType,

    /// Present: connections are encrypted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tls: Option<ListenerTls>,

    /// Absent: every client is `User:ANONYMOUS`. A listener that goes outside must have it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub authentication: Option<ListenerAuthentication>,

    /// For a Gateway listener: the gateways that its TLSRoutes attach to.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 8))]
    pub parent_refs: Vec<ParentRef>,

    /// The host that each broker advertises, in which {id} stands for its node id. A Gateway listener's clients begin at
    /// the host with `bootstrap` in that place.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^([a-z0-9.-]|[{]id[}])+$')",
        "message": "give a host name such as kafka-{id}.example.com",
    }]))]
    pub advertised_host: Option<String>,

    /// For a Gateway listener: the port at which clients reach the gateway. By default 443.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub advertised_port: Option<u16>,

    /// The port that broker 0 advertises. Each other broker adds its node id.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 56535))]
    pub first_advertised_port: Option<u16>,

    /// For a NodePort listener: the bootstrap Service's node port. By default Kubernetes chooses one, which then stays.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub bootstrap_node_port: Option<u16>,

    /// For a NodePort listener: broker 0's node port. Each other broker adds its node id. By default Kubernetes chooses.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 56535))]
    pub first_node_port: Option<u16>,

    /// For the listener's Services and TLSRoutes. In a value, {id} stands for the node id, or for `bootstrap`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,

    /// As in a Service.
    #[serde(default, skip_serializing_if = "is_default")]
    pub load_balancer_class: Option<String>,

    /// The networks that the load balancers admit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source_ranges: Vec<String>,

    /// The peers that the cluster's NetworkPolicy admits to this port. By default, the cluster's own namespace for an
    /// Internal listener with no login, and otherwise all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub network_policy_peers: Vec<NetworkPolicyPeer>,
}

impl Listener {
    /// How its clients prove who they are.
    pub fn login(&self) -> Login {
        self.authentication.as_ref().map_or(Login::None, |it| it.kind)
    }

    pub fn has_login(&self) -> bool {
        self.login() != Login::None
    }

    /// The kind of KafkaUser that can log in to it.
    pub fn credential(&self) -> Option<UserCredential> {
        match self.login() {
            Login::Scram => Some(UserCredential::Scram),
            Login::Tls => Some(UserCredential::Tls),
            Login::ServiceAccount => Some(UserCredential::ServiceAccount),
            Login::OAuth | Login::None => None,
        }
    }

    /// Its `authentication`, if that is by tokens.
    pub fn tokens(&self) -> Option<&ListenerAuthentication> {
        self.authentication.as_ref().filter(|it| matches!(it.kind, Login::OAuth | Login::ServiceAccount))
    }
}

/// Where a listener is reached from: `Internal`, the default, or from outside by a `NodePort`, a `LoadBalancer` or a
/// `Gateway`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ListenerType {
    #[default]
    Internal,
    NodePort,
    LoadBalancer,
    Gateway,
}

/// A gateway, as a route of the Gateway API names one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ParentRef {
    /// The Gateway's name.
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub name: String,

    /// Its namespace; by default the cluster's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 63), regex(pattern = OBJECT_NAME))]
    pub namespace: Option<String>,

    /// The name of one of its listeners; by default all that fit.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub section_name: Option<String>,

    /// Only its listeners on this port.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub port: Option<u16>,

    /// By default Gateway. A ListenerSet is another.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 63))]
    pub kind: Option<String>,

    /// That kind's API group; by default gateway.networking.k8s.io.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub group: Option<String>,
}

/// A listener's certificate: by default one from the cluster's CA for clients.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(has(self.secretName) && has(self.extraNames))",
    "message": "the operator cannot add names to a certificate of yours: remove extraNames",
}]))]
pub struct ListenerTls {
    /// A Secret with tls.crt and tls.key, as cert-manager keeps one. Renewals need no restart.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub secret_name: Option<String>,

    /// Further host names and IP addresses for the certificate.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(inner(regex(pattern = r"^(\*\.)?[a-z0-9.:-]+$")))]
    pub extra_names: Vec<String>,
}

/// How a listener's clients prove who they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "self.type != 'OAuth' || (has(self.issuer) && has(self.audience))",
        "message": "OAuth needs the issuer and the audience that its tokens have",
    },
    {
        "rule": "self.type == 'OAuth' || !has(self.allowApacheKafka) || !self.allowApacheKafka",
        "message": "allowApacheKafka needs type: OAuth",
    },
    {
        "rule": "self.type == 'OAuth' || !(has(self.issuer) || has(self.audience) || has(self.usernameClaim) || has(self.caSecretName))",
        "message": "issuer, audience, usernameClaim and caSecretName need type: OAuth",
    },
]))]
pub struct ListenerAuthentication {
    #[serde(rename = "type")]
    pub kind: Login,

    /// For OAuth: the provider, exactly as its tokens name it. Its keys are found through OpenID's discovery.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 512), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^https://[^ $]+$')",
        "message": "give an issuer such as https://id.example.com/realms/a",
    }]))]
    pub issuer: Option<String>,

    /// For OAuth: what a token's audience must include.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 512), regex(pattern = "^[^ ,$]+$"))]
    pub audience: Option<String>,

    /// For OAuth: the claim that names the user. By default `sub`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256), regex(pattern = "^[^ $]+$"))]
    pub username_claim: Option<String>,

    /// For OAuth: a Secret whose ca.crt has signed the provider's certificate. By default the public CAs count.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub ca_secret_name: Option<String>,

    /// For OAuth: lets brokers run Apache Kafka, which takes any name that the issuer signs, even that of the nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_apache_kafka: bool,

    /// Allows passwords or tokens without TLS on a listener that goes outside, as behind a load balancer that ends TLS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_plaintext: bool,
}

/// `Scram` for a password, `Tls` for a certificate from the cluster's CA for users, `ServiceAccount` for a pod's own token,
/// `OAuth` for an identity provider's, or `None` for no login.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Login {
    Scram,
    Tls,
    ServiceAccount,
    OAuth,
    None,
}

/// With it, ACLs are enforced, and what they do not allow is denied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Authorization {
    /// Principals that may do anything, such as User:admin. The nodes and the operator always may.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(inner(regex(pattern = "^User:[^;]+$")))]
    pub super_users: Vec<String>,
}

/// The cluster's two CAs: one for its nodes, and one for its listeners and users.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Certificates {
    /// A Secret with the tls.crt and tls.key of a CA of yours, for listeners and users.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub client_ca_secret_name: Option<String>,

    /// Any change of this text replaces the CAs that the operator made. The current time is a good value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaced_at: Option<String>,

    /// How long applications get to load a new CA, and then again a new certificate. By default a week.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overlap_seconds: Option<u32>,
}
