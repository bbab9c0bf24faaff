//! A blocking connection to one node, which retries nothing.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::Bytes;
use kraftd_client::session::Login;
use kraftd_client::{Connection, Error, Options};
use kraftd_protocol::list_offsets_response::ListOffsetsPartitionResponse;
use kraftd_protocol::produce_response::PartitionProduceResponse;
use kraftd_protocol::{
    ApiVersionsRequest, MetadataResponse, Request, describe_quorum_response, encode_request, fetch_response,
};
use kraftd_wire::{Endpoint, Offset};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};

use crate::{PATIENCE, Topic, requests};

/// A connection. The calls whose names lack `try_` panic if no answer comes.
pub struct Client {
    connection: Connection,
    runtime: Runtime,
}

#[track_caller]
fn answered<T>(result: Result<T, Error>) -> T {
    match result {
        Ok(answer) => answer,
        Err(error) => panic!("{error}"),
    }
}

#[track_caller]
fn only<T>(items: Vec<T>) -> T {
    assert_eq!(items.len(), 1, "one was asked about, so the answer must have one");
    items.into_iter().next().expect("the length is one")
}

/// A connection that has had one answer. Unlike a [`Client`] it takes one descriptor, so there can be thousands.
pub fn idle_connection(endpoint: &Endpoint) -> TcpStream {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let open = || {
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
        let mut stream = TcpStream::connect((endpoint.host.as_str(), endpoint.port))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let request = encode_request(&ApiVersionsRequest::default(), 0, 0, None);
        stream.write_all(&[&(request.len() as u32).to_be_bytes(), &request[..]].concat())?;
        let mut size = [0; 4];
        stream.read_exact(&mut size)?;
        stream.read_exact(&mut vec![0; u32::from_be_bytes(size) as usize]).map(|()| stream)
    };
    open().unwrap_or_else(|error: std::io::Error| panic!("cannot talk to {endpoint}: {error}"))
}

impl Client {
    pub fn try_open(endpoint: &Endpoint) -> Result<Self, Error> {
        Self::try_open_as(endpoint, None)
    }

    pub fn try_open_as(endpoint: &Endpoint, login: Option<Login>) -> Result<Self, Error> {
        let runtime = Builder::new_current_thread().enable_all().build().expect("a test has descriptors to spare");
        let options = Options { client_id: "e2e".to_owned(), request_timeout: PATIENCE, login, ..Default::default() };
        Ok(Self { connection: runtime.block_on(Connection::open(endpoint, &options))?, runtime })
    }

    #[track_caller]
    pub fn open(endpoint: &Endpoint) -> Self {
        answered(Self::try_open(endpoint))
    }

    /// Waits for any of the client's admin calls.
    pub fn run<T>(&mut self, call: impl AsyncFnOnce(&mut Connection) -> T) -> T {
        self.runtime.block_on(call(&mut self.connection))
    }

    pub fn try_call<R: Request>(&mut self, request: &R) -> Result<R::Response, Error> {
        self.runtime.block_on(self.connection.call(request))
    }

    pub fn try_call_at<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response, Error> {
        self.runtime.block_on(self.connection.call_at(version, request))
    }

    pub fn try_metadata(&mut self) -> Result<MetadataResponse, Error> {
        self.runtime.block_on(self.connection.metadata())
    }

    pub fn try_describe_quorum(&mut self) -> Result<describe_quorum_response::PartitionData, Error> {
        self.runtime.block_on(self.connection.describe_quorum()).map(|quorum| quorum.state)
    }

    /// Sends `request` at the highest version that the node serves.
    #[track_caller]
    pub fn call<R: Request>(&mut self, request: &R) -> R::Response {
        answered(self.try_call(request))
    }

    #[track_caller]
    pub fn call_at<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        answered(self.try_call_at(version, request))
    }

    /// Sends a request that gets no answer.
    #[track_caller]
    pub fn send_at<R: Request>(&mut self, version: i16, request: &R) {
        answered(self.runtime.block_on(self.connection.send_at(version, request)));
    }

    #[track_caller]
    pub fn produce(&mut self, topic: &Topic, partition: i32, acks: i16, batch: Bytes) -> PartitionProduceResponse {
        only(only(self.call(&requests::produce(topic, partition, acks, batch)).responses).partition_responses)
    }

    #[track_caller]
    pub fn fetch(&mut self, topic: &Topic, partition: i32, offset: Offset) -> fetch_response::PartitionData {
        only(only(self.call(&requests::fetch(topic, partition, offset)).responses).partitions)
    }

    #[track_caller]
    pub fn list_offset(&mut self, topic: &Topic, partition: i32, time: i64) -> ListOffsetsPartitionResponse {
        only(only(self.call(&requests::list_offsets(topic, partition, time)).topics).partitions)
    }
}
