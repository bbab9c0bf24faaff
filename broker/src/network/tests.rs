//! Connections over loopback sockets, to a stand-in for the node whose requests say what to answer.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use kraftd_config::{BrokerConfig, Listener, SecurityProtocol};
use kraftd_log::{Disk, DiskFile};
use kraftd_network::{Allowance, BUFFER_BYTES, Entrance, MAX_WAITING, Network, Service};
use kraftd_node::{Caller, Client, Reply, Response};
use kraftd_wire::{Endpoint, FileRegion, Frame, Records};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use super::*;
use crate::host::RealDisk;

const FILE_BYTES: usize = 8 << 20;
const CONNECTIONS: usize = 100;
const RESERVED: usize = 8;
const NEVER: Duration = Duration::from_secs(3600);

#[derive(Clone)]
struct StandIn {
    settings: BrokerConfig,
    handled: Arc<AtomicUsize>,
    /// Each permit lets one `later` answer out.
    replicated: Arc<Semaphore>,
    file: Arc<dyn DiskFile>,
}

impl Service for StandIn {
    async fn handle(&self, _: &Arc<Client>, frame: Bytes) -> Reply {
        self.handled.fetch_add(1, Ordering::SeqCst);
        let mut echo = Response::from(Frame::from(frame.clone()));
        let region = |position, len| Records::File(FileRegion { file: self.file.clone(), position, len });
        match &frame[..] {
            b"nothing" => Reply::Nothing,
            b"close" => Reply::Close("it was asked to".to_owned()),
            b"throttle" => {
                echo.throttle = NEVER;
                Reply::Now(echo)
            }
            b"hot" | b"cold" => {
                let parts =
                    vec![region(1, 10), frame.clone().into(), region(0, 0), region(0, FILE_BYTES), region(2, 3)];
                (echo.frame.parts, echo.cold) = (parts, frame == "cold");
                Reply::Now(echo)
            }
            later if later.starts_with(b"later") => {
                let this = self.clone();
                Reply::Later(Box::pin(async move {
                    this.replicated.acquire().await.unwrap().forget();
                    echo
                }))
            }
            _ => Reply::Now(echo),
        }
    }

    fn connection_rates(&self) -> Arc<kraftd_node::ConnectionRates> {
        Arc::default()
    }

    fn may_pipeline(frame: &[u8]) -> bool {
        frame.starts_with(b"later")
    }

    fn caller(&self, _: &Client, frame: &[u8]) -> Caller {
        match frame {
            b"login" => Caller::Unknown,
            node if node.starts_with(b"node") => Caller::Node,
            _ => Caller::Client,
        }
    }

    fn settings(&self) -> BrokerConfig {
        self.settings.clone()
    }
}

struct Bench {
    service: StandIn,
    network: Arc<Network>,
    address: SocketAddr,
}

fn file_contents() -> Vec<u8> {
    let mut contents = (0..=250).collect::<Vec<u8>>().repeat(FILE_BYTES / 250);
    contents.truncate(FILE_BYTES);
    contents
}

impl Bench {
    fn start(settings: &[(&str, &str)]) -> Self {
        Self::with(settings, SecurityProtocol::Plaintext, NEVER)
    }

    fn with(settings: &[(&str, &str)], protocol: SecurityProtocol, patience: Duration) -> Self {
        Self::listen(settings, protocol, patience, false)
    }

    /// A listener that clients share with the nodes.
    fn shared(settings: &[(&str, &str)]) -> Self {
        Self::listen(settings, SecurityProtocol::Plaintext, NEVER, true)
    }

    fn listen(
        settings: &[(&str, &str)],
        protocol: SecurityProtocol,
        patience: Duration,
        is_between_nodes: bool,
    ) -> Self {
        let settings = BrokerConfig::from_pairs(settings.iter().copied()).unwrap();
        let file = RealDisk.create(&tempfile::tempdir().unwrap().path().join("log")).unwrap();
        file.write_all_at(&[&file_contents()], 0).unwrap();
        let bind = Endpoint::new("127.0.0.1", 0);
        let socket = Port::bind(&bind, &settings).unwrap().listen().unwrap();
        let address = socket.local_addr().unwrap();
        let allowance =
            Allowance { connections: CONNECTIONS, reserved_connections: RESERVED, request_bytes: 4 * BUFFER_BYTES };
        let mut network = Network::new(Arc::new(Tokio::default()), &settings, allowance, Arc::default());
        network.patience = patience;
        network.login_time = patience;
        let network = Arc::new(network);
        let service = StandIn { settings, handled: Arc::default(), replicated: Arc::new(Semaphore::new(0)), file };
        let listener = Listener { name: "TEST".into(), bind, advertised: None, protocol };
        let entrance = Entrance { listener, is_between_nodes, service: service.clone(), network: network.clone() };
        tokio::spawn(entrance.accept(Listening { socket, tls: None, cold_readers: cold_readers().unwrap() }));
        Self { service, network, address }
    }

    async fn send(&self, bytes: &[u8]) -> TcpStream {
        let mut client = TcpStream::connect(self.address).await.unwrap();
        client.write_all(bytes).await.unwrap();
        client
    }

    fn handled(&self) -> usize {
        self.service.handled.load(Ordering::SeqCst)
    }

    /// The node has one thread here, so whatever it could do before this call it has done by its end.
    async fn settle(&self) {
        for _ in 0..3 {
            assert_eq!(answer(&mut self.send(&frames(["ping"])).await).await.unwrap(), b"ping");
            self.service.handled.fetch_sub(1, Ordering::SeqCst);
        }
    }
}

fn frames<F: AsRef<[u8]>>(frames: impl IntoIterator<Item = F>) -> Vec<u8> {
    let framed = |frame: F| [&u32::try_from(frame.as_ref().len()).unwrap().to_be_bytes(), frame.as_ref()].concat();
    frames.into_iter().map(framed).collect::<Vec<_>>().concat()
}

/// `None` once the connection has been closed.
async fn answer(client: &mut TcpStream) -> Option<Vec<u8>> {
    let mut frame = vec![0; client.read_u32().await.ok()? as usize];
    client.read_exact(&mut frame).await.ok()?;
    Some(frame)
}

async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect("the condition comes true");
}

#[tokio::test]
async fn requests_come_whole_however_their_bytes_were_cut() {
    let bench = Bench::start(&[]);
    let mut rng = fastrand::Rng::with_seed(1);
    let sizes = [0, 1, 100, BUFFER_BYTES - 5, BUFFER_BYTES - 4, BUFFER_BYTES - 3, BUFFER_BYTES, 3 << 20];
    let requests: Vec<Vec<u8>> = (0..40).map(|n| vec![n; sizes[rng.usize(..sizes.len())]]).collect();
    let bytes = frames(&requests);
    let (mut read, mut write) = bench.send(&[]).await.into_split();
    tokio::spawn(async move {
        let mut rest = bytes.as_slice();
        while !rest.is_empty() {
            let most = [3, 1000, 200_000][rng.usize(..3)].min(rest.len());
            write.write_all(rest.split_off(..rng.usize(1..=most)).unwrap()).await.unwrap();
            tokio::task::yield_now().await;
        }
    });
    let mut answers = Vec::new();
    read.read_to_end(&mut answers).await.unwrap();
    assert!(answers == frames(&requests));
    assert_eq!(bench.network.traffic.request_memory.get(), 0);
}

#[tokio::test]
async fn writes_are_pipelined_and_anything_else_waits_for_their_answers() {
    let bench = Bench::start(&[]);
    let mut client = bench.send(&frames(["later 1", "later 2", "nothing", "read", "close", "unseen"])).await;
    until(|| bench.handled() == 2).await;
    bench.settle().await;
    assert_eq!(bench.handled(), 2);
    bench.service.replicated.add_permits(2);
    for expected in ["later 1", "later 2", "read"] {
        assert_eq!(answer(&mut client).await.unwrap(), expected.as_bytes());
    }
    assert_eq!((answer(&mut client).await, bench.handled()), (None, 5));
}

#[tokio::test]
async fn only_so_many_answers_may_wait() {
    let bench = Bench::start(&[]);
    let mut client = bench.send(&frames(["later"; 2 * MAX_WAITING])).await;
    until(|| bench.handled() >= MAX_WAITING).await;
    bench.settle().await;
    assert_eq!(bench.handled(), MAX_WAITING);
    bench.service.replicated.add_permits(2 * MAX_WAITING);
    for _ in 0..2 * MAX_WAITING {
        assert_eq!(answer(&mut client).await.unwrap(), b"later");
    }
}

#[tokio::test]
async fn a_client_that_does_not_read_is_not_read() {
    let bench = Bench::start(&[("socket.send.buffer.bytes", "65536")]);
    let _client = bench.send(&frames(["hot"; 100])).await;
    until(|| bench.handled() > 0).await;
    bench.settle().await;
    assert_eq!(bench.handled(), 1);
}

#[tokio::test]
async fn a_throttled_client_gets_its_answer_and_then_waits() {
    let bench = Bench::start(&[]);
    let mut client = bench.send(&frames(["throttle"])).await;
    assert_eq!(answer(&mut client).await.unwrap(), b"throttle");
    client.write_all(&frames(["next"])).await.unwrap();
    bench.settle().await;
    assert_eq!(bench.handled(), 1);
}

#[tokio::test]
async fn file_regions_arrive_in_place_whether_hot_or_cold() {
    let (bench, file) = (Bench::start(&[]), file_contents());
    let mut client = bench.send(&frames(["hot", "cold"])).await;
    for request in ["hot", "cold"] {
        assert!(answer(&mut client).await.unwrap() == [&file[1..11], request.as_bytes(), &file, &file[2..5]].concat());
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn regions_that_were_taken_for_hot_arrive_after_they_have_left_the_page_cache() {
    let (bench, file) = (Bench::start(&[]), file_contents());
    bench.service.file.sync().unwrap();
    rustix::fs::fadvise(bench.service.file.descriptor().unwrap(), 0, None, rustix::fs::Advice::DontNeed).unwrap();
    let answer = answer(&mut bench.send(&frames(["hot"])).await).await.unwrap();
    assert!(answer == [&file[1..11], b"hot", &file, &file[2..5]].concat());
}

#[tokio::test]
async fn a_region_that_was_truncated_closes_the_connection() {
    let bench = Bench::start(&[]);
    bench.service.file.truncate(100).unwrap();
    for request in ["hot", "cold"] {
        assert_eq!(answer(&mut bench.send(&frames([request])).await).await, None);
    }
}

#[tokio::test]
async fn a_size_that_is_only_claimed_costs_nothing() {
    let bench = Bench::start(&[]);
    let mut liars = Vec::new();
    for _ in 0..50 {
        liars.push(bench.send(&[&100_000_000_u32.to_be_bytes(), b"a few bytes".as_slice()].concat()).await);
    }
    bench.settle().await;
    assert_eq!(bench.network.traffic.request_memory.get(), 0);
}

#[tokio::test]
async fn half_read_requests_that_use_up_the_budget_all_finish() {
    let bench = Bench::start(&[]);
    let request = frames([vec![7; 16 * BUFFER_BYTES]]);
    let (first, rest) = request.split_at(BUFFER_BYTES + 100);
    let mut clients = Vec::new();
    for _ in 0..10 {
        clients.push(bench.send(first).await);
    }
    until(|| bench.network.is_short_of_memory()).await;
    bench.settle().await;
    assert!(bench.network.traffic.request_memory.get() < 6 * BUFFER_BYTES as i64);
    let finish = |mut client: TcpStream| async move {
        client.write_all(rest).await.unwrap();
        answer(&mut client).await.unwrap().len()
    };
    assert_eq!(futures::future::join_all(clients.into_iter().map(finish)).await, [16 * BUFFER_BYTES; 10]);
}

#[tokio::test]
async fn a_stalled_request_gives_up_memory_that_is_short() {
    let bench = Bench::with(&[], SecurityProtocol::Plaintext, Duration::from_millis(50));
    let mut stalled = bench.send(&frames([vec![7; 16 * BUFFER_BYTES]])[..5 * BUFFER_BYTES]).await;
    assert_eq!(answer(&mut stalled).await, None);
    assert!(!bench.network.is_short_of_memory());
}

#[tokio::test]
async fn a_size_beyond_the_limit_closes_the_connection_after_earlier_answers() {
    let bench = Bench::start(&[("socket.request.max.bytes", "4")]);
    for next in [b"\0\0\0\x05".as_slice(), b"\xff\xff\xff\xff", b"GET / HTTP/1.1\r\n"] {
        let mut client = bench.send(&[&frames(["fits"]), next].concat()).await;
        assert_eq!(answer(&mut client).await.unwrap(), b"fits");
        assert_eq!(answer(&mut client).await, None);
    }
}

#[tokio::test]
async fn an_idle_connection_is_closed() {
    let bench = Bench::start(&[("connections.max.idle.ms", "10")]);
    assert_eq!(answer(&mut bench.send(&[0]).await).await, None);
}

#[tokio::test]
async fn a_connection_over_a_limit_is_closed_until_another_leaves() {
    for limit in
        [("max.connections", "1"), ("max.connections.per.ip", "1"), ("max.connections.per.ip.overrides", "localhost:1")]
    {
        let bench = Bench::start(&[limit]);
        let mut first = bench.send(&frames(["ping"])).await;
        assert!(answer(&mut first).await.is_some());
        assert_eq!(answer(&mut bench.send(&[]).await).await, None, "{limit:?}");
        drop(first);
        until(|| bench.network.traffic.connections.get() == 0).await;
        assert!(answer(&mut bench.send(&frames(["ping"])).await).await.is_some());
    }
}

#[tokio::test]
async fn a_node_gets_in_past_every_limit_and_a_client_does_not() {
    for limit in [("max.connections.per.ip", "3"), ("max.connections.per.ip", "1000")] {
        let bench = Bench::shared(&[limit]);
        let mut crowd = Vec::new();
        for _ in 0..CONNECTIONS + 3 * RESERVED {
            crowd.push(bench.send(&[]).await);
        }
        let mut node = bench.send(&frames(["login", "node"])).await;
        assert_eq!(answer(&mut node).await.unwrap(), b"login");
        assert_eq!(answer(&mut node).await.unwrap(), b"node");
        for _ in 0..3 * RESERVED {
            crowd.push(bench.send(&frames(["login"])).await);
        }
        let mut client = bench.send(&frames(["login", "ping"])).await;
        assert_eq!(answer(&mut client).await.unwrap(), b"login");
        assert_eq!(answer(&mut client).await, None);
        node.write_all(&frames(["anything"])).await.unwrap();
        assert_eq!(answer(&mut node).await.unwrap(), b"anything");
        assert!(bench.network.traffic.connections.get() <= (CONNECTIONS + RESERVED) as i64);
    }
}

#[tokio::test]
async fn a_large_request_of_a_node_does_not_wait_for_those_of_clients() {
    let bench = Bench::shared(&[]);
    let request = frames([vec![7; 16 * BUFFER_BYTES]]);
    let _overdrawn = bench.send(&request[..6 * BUFFER_BYTES]).await;
    until(|| bench.network.traffic.request_memory.get() > 5 * BUFFER_BYTES as i64).await;
    let large = b"node".repeat(BUFFER_BYTES / 2);
    let mut node = bench.send(&frames([&large])).await;
    let answered = tokio::time::timeout(Duration::from_secs(60), answer(&mut node)).await;
    assert!(answered.unwrap().unwrap() == large);
}

#[tokio::test]
async fn a_client_that_has_not_logged_in_gets_little_room_and_little_time() {
    let bench = Bench::with(&[("sasl.server.max.receive.size", "4")], SecurityProtocol::SaslPlaintext, NEVER);
    let mut client = bench.send(&frames(["fits", "longer"])).await;
    assert_eq!((answer(&mut client).await.unwrap(), answer(&mut client).await), (b"fits".into(), None));

    let bench = Bench::with(&[], SecurityProtocol::SaslPlaintext, Duration::from_millis(10));
    assert_eq!(answer(&mut bench.send(&[0]).await).await, None);
}

#[tokio::test]
async fn a_connection_that_never_speaks_is_closed_without_complaint() {
    let bench = Bench::with(&[], SecurityProtocol::SaslPlaintext, Duration::from_millis(10));
    assert_eq!(answer(&mut bench.send(&[]).await).await, None);
    until(|| bench.network.traffic.connections.get() == 0).await;
    assert_eq!(bench.network.traffic.refused_connections.get(), 0);
}
