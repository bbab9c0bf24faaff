//! Cuts a connection's bytes into requests.
//!
//! One read takes many small requests. A large one gets memory of its own, but only once it has filled the buffer, and
//! then against the budget. A quiet connection holds no buffer at all.

use std::future::poll_fn;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kraftd_config::broker;
use kraftd_node::Client;

use crate::activity::Activity;
use crate::budget::{Budget, Charge};
use crate::world::Receiver;
use crate::{End, Network};

/// A request that does not fit in this is large.
pub const BUFFER_BYTES: usize = 64 << 10;
const SIZE_BYTES: usize = 4;
/// A large request is read into pieces of this size, which the allocator reuses: one growing block for each stalled
/// request left it holding over twice the budget. The usual request of a megabyte is one piece, and is not copied.
const PIECE_BYTES: usize = 1280 << 10;

/// A whole request, without its size.
pub struct Request<'a> {
    pub frame: Bytes,
    pub charge: Option<Charge<'a>>,
}

pub struct Inbox<'a, R> {
    receiver: R,
    buffer: BytesMut,
    client: &'a Client,
    network: &'a Network,
    activity: &'a Activity<'a>,
}

impl<'a, R: Receiver> Inbox<'a, R> {
    pub fn new(receiver: R, client: &'a Client, network: &'a Network, activity: &'a Activity<'a>) -> Self {
        Self { receiver, buffer: BytesMut::new(), client, network, activity }
    }

    /// Whether the next request is all there, or enough of a large one to begin it.
    pub fn has_arrived(&self) -> Result<bool, End> {
        Ok(self.next_size()?.is_some_and(|size| self.buffer.len() >= (SIZE_BYTES + size).min(BUFFER_BYTES)))
    }

    /// Reads until the next request has arrived.
    pub async fn arrival(&mut self) -> Result<(), End> {
        while !self.has_arrived()? {
            self.fill().await?;
        }
        Ok(())
    }

    /// As much as has been read of the request that has arrived.
    pub fn peek(&self) -> &[u8] {
        let rest = &self.buffer[SIZE_BYTES..];
        &rest[..rest.len().min(self.size())]
    }

    /// Takes the request that has arrived, if all of it has.
    pub fn take_small(&mut self) -> Option<Request<'static>> {
        let size = self.size();
        if self.peek().len() < size {
            return None;
        }
        // A copy, or whoever keeps a few bytes of the request would keep the whole buffer.
        let frame = Bytes::copy_from_slice(self.peek());
        self.buffer.advance(SIZE_BYTES + size);
        Some(Request { frame, charge: None })
    }

    fn size(&self) -> usize {
        u32::from_be_bytes(*self.buffer.first_chunk().expect("a request has arrived")) as usize
    }

    fn next_size(&self) -> Result<Option<usize>, End> {
        let Some(prefix) = self.buffer.first_chunk::<SIZE_BYTES>() else { return Ok(None) };
        let (setting, most) = match self.client.is_authenticated() {
            true => (broker::SOCKET_REQUEST_MAX_BYTES, self.network.max_request_bytes),
            false => (broker::SASL_SERVER_MAX_RECEIVE_SIZE, self.network.max_login_bytes),
        };
        let claimed = i32::from_be_bytes(*prefix);
        match usize::try_from(claimed) {
            Ok(size) if size <= most => Ok(Some(size)),
            _ => Err(End::Refused(match prefix {
                b"GET " | b"HEAD" | b"POST" | b"PUT " | b"DELE" | b"OPTI" | b"PATC" | b"CONN" | b"PRI " => {
                    "the client speaks HTTP, and this port speaks Kafka's protocol".to_owned()
                }
                [0x16, 0x03, ..] => {
                    "the client speaks TLS, and this listener does not: check its security.protocol".to_owned()
                }
                _ => format!("a request claims {claimed} bytes, and {} is {most}", setting.name()),
            })),
        }
    }

    async fn fill(&mut self) -> Result<(), End> {
        let Self { receiver, buffer, .. } = self;
        let read = poll_fn(|context| {
            let room = BUFFER_BYTES - buffer.len();
            buffer.reserve(room);
            let read = receiver.poll_read(context, &mut (&mut *buffer).limit(room));
            if read.is_pending() && buffer.is_empty() {
                *buffer = BytesMut::new();
            }
            read
        });
        let read = read.await?;
        self.count(read)
    }

    /// Reads the rest of the large request that has begun to arrive.
    pub async fn take_large<'b>(&mut self, budget: &'b Budget) -> Result<Request<'b>, End> {
        let network = self.network;
        let size = self.size();
        let mut charge = budget.charge();
        charge.permission().await;
        let (mut full, mut piece) = (Vec::new(), Vec::with_capacity(size.min(PIECE_BYTES)));
        piece.extend_from_slice(&self.buffer[SIZE_BYTES..]);
        self.buffer.clear();
        charge.add(piece.len());
        let (patience, mut waited, mut missing) = (self.network.patience, Duration::ZERO, size - piece.len());
        while missing > 0 {
            if waited >= patience && budget.is_spent() {
                let received = size - missing;
                return Err(End::Refused(format!(
                    "the client took over {patience:?} for {received} of a request's {size} bytes while memory is short"
                )));
            }
            charge.permission().await;
            if piece.len() == PIECE_BYTES {
                full.push(std::mem::replace(&mut piece, Vec::with_capacity(missing.min(PIECE_BYTES))));
            }
            let began = network.runtime.now();
            let room = missing.min(PIECE_BYTES - piece.len());
            let read = poll_fn(|context| self.receiver.poll_read(context, &mut (&mut piece).limit(room)));
            if let Some(read) = network.within(patience / 10, read).await {
                let read = read?;
                self.count(read)?;
                charge.add(read);
                missing -= read;
            }
            waited += network.runtime.now() - began;
        }
        if !full.is_empty() {
            full.push(piece);
            piece = full.concat();
        }
        Ok(Request { frame: piece.into(), charge: Some(charge) })
    }

    fn count(&self, read: usize) -> Result<(), End> {
        self.activity.note();
        self.network.traffic.received_bytes.inc_by(read as u64);
        if read == 0 { Err(End::Gone) } else { Ok(()) }
    }
}
