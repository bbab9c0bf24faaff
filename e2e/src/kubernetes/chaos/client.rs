//! An application that knows only what its KafkaUser's Secret says.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kraftd_auth::scram::Mechanism;
use kraftd_client::session::{self, Login};
use kraftd_client::{Connection, Options};
use kraftd_protocol::{DescribeQuorumRequest, MetadataRequest, Request, describe_quorum_request};
use kraftd_wire::{Endpoint, Offset};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio::runtime::{Builder, Runtime};

use super::objects::{Objects, TOPIC, without_kind};
use crate::{Batch, Topic, records, requests};

const TIMEOUT: Duration = Duration::from_secs(3);

/// What a user's Secret holds.
#[derive(Clone, PartialEq)]
pub struct Access {
    servers: String,
    authority: String,
    proof: Proof,
}

#[derive(Clone, PartialEq)]
enum Proof {
    Password { user: String, password: String },
    Certificate { chain: String, key: String },
}

impl Access {
    pub fn of(user: &str, objects: &Objects) -> Option<Self> {
        let secret = without_kind(user);
        let entry = |key| objects.secret_entry(secret, key);
        let proof = match entry("password") {
            Some(password) => Proof::Password { user: entry("username")?, password },
            None => Proof::Certificate { chain: entry("tls.crt")?, key: entry("tls.key")? },
        };
        Some(Self { servers: objects.bootstrap_servers(secret)?, authority: entry("ca.crt")?, proof })
    }

    fn options(&self) -> Result<Options> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&self.authority));
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, and is the one library that kraftd uses")]
        let tls = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let tls = tls.with_safe_default_protocol_versions()?.with_root_certificates(roots);
        let mut options = Options { connect_timeout: TIMEOUT, request_timeout: TIMEOUT, ..Options::default() };
        options.tls = Some(Arc::new(match self.proof.clone() {
            Proof::Password { user, password } => {
                options.login = Some(Login { mechanism: session::Mechanism::Scram(Mechanism::Sha512), user, password });
                tls.with_no_client_auth()
            }
            Proof::Certificate { chain, key } => {
                let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok().context("tls.key holds no key")?;
                tls.with_client_auth_cert(certificates(&chain), key)?
            }
        }));
        Ok(options)
    }
}

fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect()
}

/// Where the topic's partitions are.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    pub brokers: BTreeMap<i64, Endpoint>,
    pub partitions: BTreeMap<i32, Partition>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Partition {
    pub leader: i64,
    pub replicas: Vec<i64>,
    pub in_sync: usize,
}

/// The value at each offset of each partition.
pub type Contents = BTreeMap<(i32, Offset), String>;

pub struct Session {
    bootstrap: Vec<Endpoint>,
    options: Options,
    connections: BTreeMap<Vec<Endpoint>, Connection>,
    topic: Topic,
    runtime: Runtime,
}

impl Session {
    /// It connects as it needs to.
    pub fn new(access: &Access) -> Result<Self> {
        Ok(Self {
            bootstrap: access.servers.split(',').map(str::parse).collect::<Result<_, _>>()?,
            options: access.options()?,
            connections: BTreeMap::new(),
            topic: Topic { name: without_kind(TOPIC).to_owned(), id: Default::default() },
            runtime: Builder::new_current_thread().enable_all().build()?,
        })
    }

    fn call<R: Request>(&mut self, any_of: Vec<Endpoint>, request: &R) -> Result<R::Response> {
        let mut connection = match self.connections.remove(&any_of) {
            Some(connection) => connection,
            None => self.runtime.block_on(Connection::open_any(&any_of, &self.options))?,
        };
        let response = self.runtime.block_on(connection.call(request))?;
        self.connections.insert(any_of, connection);
        Ok(response)
    }

    fn call_leader<R: Request>(&mut self, placement: &Placement, partition: i32, request: &R) -> Result<R::Response> {
        let leader = placement.brokers.get(&placement.partitions[&partition].leader);
        self.call(vec![leader.with_context(|| format!("partition {partition} has no leader"))?.clone()], request)
    }

    pub fn locate(&mut self) -> Result<Placement> {
        let metadata = self.call(self.bootstrap.clone(), &MetadataRequest { topics: None, ..Default::default() })?;
        let topic = metadata.topics.iter().find(|topic| topic.name.as_ref() == Some(&self.topic.name));
        let topic = topic.filter(|topic| !topic.partitions.is_empty()).context("the topic is not listed")?;
        self.topic.id = topic.topic_id;
        let mut placement = Placement::default();
        for broker in &metadata.brokers {
            placement.brokers.insert(broker.node_id.0.into(), Endpoint::new(&broker.host, broker.port.try_into()?));
        }
        for listed in &topic.partitions {
            let replicas = listed.replica_nodes.iter().map(|replica| replica.0.into()).collect();
            let partition = Partition { leader: listed.leader_id.0.into(), replicas, in_sync: listed.isr_nodes.len() };
            placement.partitions.insert(listed.partition_index, partition);
        }
        Ok(placement)
    }

    pub fn find_quorum(&mut self) -> Result<()> {
        let topic = describe_quorum_request::TopicData {
            topic_name: "__cluster_metadata".to_owned(),
            partitions: vec![Default::default()],
            ..Default::default()
        };
        let request = DescribeQuorumRequest { topics: vec![topic], ..Default::default() };
        let answer = self.call(self.bootstrap.clone(), &request)?;
        let quorum = answer.topics.first().and_then(|topic| topic.partitions.first());
        let code = quorum.map_or(answer.error_code, |quorum| quorum.error_code);
        ensure!(code.is_ok(), "asked for the quorum: {code}");
        Ok(())
    }

    /// Writes one record at acks=all.
    pub fn write(&mut self, placement: &Placement, partition: i32, value: &str) -> Result<Offset> {
        let request = requests::produce(&self.topic, partition, -1, Batch::of([value]).encode());
        let answer = self.call_leader(placement, partition, &request)?;
        let answer = answer.responses.first().and_then(|topic| topic.partition_responses.first());
        let answer = answer.context("the answer has no partition")?;
        ensure!(answer.error_code.is_ok(), "wrote to partition {partition}: {}", answer.error_code);
        Ok(answer.base_offset)
    }

    pub fn read_all(&mut self) -> Result<Contents> {
        let placement = self.locate()?;
        let mut contents = Contents::new();
        for &partition in placement.partitions.keys() {
            let mut next = Some(Offset(0));
            while let Some(offset) = next {
                let answer =
                    self.call_leader(&placement, partition, &requests::fetch(&self.topic, partition, offset))?;
                let answer = answer.responses.first().and_then(|topic| topic.partitions.first());
                let answer = answer.context("the answer has no partition")?;
                ensure!(answer.error_code.is_ok(), "read partition {partition}: {}", answer.error_code);
                for record in records::decode(&answer.records) {
                    contents.insert((partition, record.offset), record.value.unwrap_or_default());
                }
                next = records::next_offset(&answer.records).filter(|&next| next < answer.high_watermark);
            }
        }
        Ok(contents)
    }
}
