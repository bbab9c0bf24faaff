//! What connections need from the world. The binary has tokio's and the kernel's, and the simulator its own.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::task::{Context, Poll};

use bytes::{BufMut, Bytes};
use futures::future::BoxFuture;
use kraftd_node::Principal;
use kraftd_wire::{FileRegion, Instant};

/// The clock and the tasks of one lane.
pub trait Runtime: Send + Sync + 'static {
    fn now(&self) -> Instant;

    /// Ends at `deadline`, which may be past, or [`Instant::NEVER`].
    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()>;

    fn spawn(&self, task: BoxFuture<'static, ()>);

    fn resolve(&self, host: &str) -> BoxFuture<'static, io::Result<Vec<IpAddr>>>;
}

/// A port that listens.
pub trait Acceptor: Send + 'static {
    type Socket: Socket;

    fn accept(&mut self) -> impl Future<Output = io::Result<(Self::Socket, SocketAddr)>> + Send;
}

/// A connection from which nothing has been read. It closes when it is dropped, or both of its halves are.
pub trait Socket: Send + 'static {
    type Receiver: Receiver;
    type Sender: Sender;

    /// Waits for the first byte, and leaves it unread. False if the connection ends before.
    fn speaks(&mut self) -> impl Future<Output = bool> + Send;

    /// Shakes hands if the listener has TLS. The principal is that of the client's certificate, if it gave one.
    fn open(self) -> impl Future<Output = io::Result<(Self::Receiver, Self::Sender, Principal)>> + Send;
}

/// The bytes that come in.
pub trait Receiver: Send + 'static {
    /// Appends what has arrived, or gives 0 at the end.
    fn poll_read(&mut self, context: &mut Context<'_>, buffer: &mut impl BufMut) -> Poll<io::Result<usize>>;

    /// Lets the thread's other tasks run, if this one has had its turn.
    fn take_turns() -> impl Future<Output = ()> + Send;
}

/// The bytes that go out. Clones are the same connection.
pub trait Sender: Clone + Send + Sync + 'static {
    /// Whether a file region must pass through memory anyway.
    fn encrypts(&self) -> bool;

    /// While corked, only full packets leave. An answer of many pieces then wakes its reader once, and not for each.
    fn cork(&self, is_corked: bool) -> io::Result<()>;

    /// Whether sending `region` would not wait for the disk.
    fn is_cached(&self, region: &FileRegion) -> bool;

    /// The region's bytes, unless reading them would wait for the disk.
    fn read_cached(&self, region: &FileRegion) -> io::Result<Option<Bytes>>;

    /// Sends `parts` with as few system calls as possible.
    fn send_bytes(&self, parts: &[Bytes]) -> impl Future<Output = io::Result<()>> + Send;

    /// Sends some of `region`, and returns how much. If it is `cold`, another thread waits for the disk. No thread ever
    /// waits for the client, and no file is held open for it.
    fn send_file(&self, region: &FileRegion, cold: bool) -> impl Future<Output = io::Result<usize>> + Send;
}
