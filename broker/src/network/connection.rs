//! One connection, as one task: requests take effect in order, and their answers leave in that order.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use kraftd_node::{Client, Reply};
use tokio::time::Instant;

use super::inbox::{Inbox, Request};
use super::outbox::{Answer, Outbox};
use super::transport::{Receiver, Sender};
use super::{End, Network, Service};

/// Serves a connection to its end.
pub async fn serve<S: Service>(
    service: &S,
    network: &Network,
    client: &Arc<Client>,
    halves: (Receiver, Sender),
) -> End {
    let activity = Activity { opened: Instant::now(), last_ms: AtomicU64::new(0) };
    let exchange = async {
        let mut inbox = Inbox::new(halves.0, client, network, &activity);
        let mut outbox = Outbox::new(halves.1, network, &activity);
        loop {
            match answer_next(service, network, client, &mut inbox, &mut outbox).await {
                Ok(()) => {}
                Err(Stop::Sending(error)) => return error.into(),
                Err(Stop::Receiving(end)) => return outbox.flush().await.map_or_else(End::from, |()| end),
            }
        }
    };
    tokio::select! {
        biased;
        end = exchange => end,
        () = activity.ceases_for(network.max_idle) => End::Gone,
        () = fails_to_log_in(client, network.login_time) => {
            End::Refused(format!("the client did not log in within {:?}", network.login_time))
        }
    }
}

async fn fails_to_log_in(client: &Client, time: Duration) {
    if !client.is_authenticated() {
        tokio::time::sleep(time).await;
    }
    if client.is_authenticated() {
        std::future::pending().await
    }
}

/// Which direction ended. If it was the requests', earlier ones are still answered.
enum Stop {
    Receiving(End),
    Sending(io::Error),
}

impl From<End> for Stop {
    fn from(end: End) -> Self {
        Self::Receiving(end)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Sending(error)
    }
}

async fn answer_next<'a, S: Service>(
    service: &S,
    network: &'a Network,
    client: &Arc<Client>,
    inbox: &mut Inbox<'_>,
    outbox: &mut Outbox<'a>,
) -> Result<(), Stop> {
    // A client that never lets the socket run dry must not keep its worker to itself.
    tokio::task::coop::consume_budget().await;
    if !inbox.has_arrived()? {
        outbox.before(inbox.arrival()).await??;
    }
    // These waits come before any charge, since a client that does not read could make them last.
    if !S::may_pipeline(inbox.peek()) {
        outbox.flush().await?;
    }
    outbox.room().await?;
    let Request { frame, charge } = outbox.behind(inbox.take()).await?;
    let stopwatch = network.traffic.time_request(&frame);
    let size = frame.len();
    let reply = outbox.behind(service.handle(client, frame)).await;
    drop(charge);
    match reply {
        Reply::Now(response) => outbox.push(Answer::Now(response), size),
        Reply::Later(response) => outbox.push(Answer::Later(response, stopwatch), size),
        Reply::Nothing => {}
        Reply::Close(reason) => return Err(Stop::Receiving(End::Refused(reason))),
    }
    Ok(())
}

/// When a connection last moved a byte. Noting that is cheaper than moving a timer.
pub struct Activity {
    opened: Instant,
    last_ms: AtomicU64,
}

impl Activity {
    pub fn note(&self) {
        self.last_ms.store(self.opened.elapsed().as_millis() as u64, Ordering::Relaxed);
    }

    async fn ceases_for(&self, limit: Option<Duration>) {
        let Some(limit) = limit else { return std::future::pending().await };
        loop {
            let idle =
                self.opened.elapsed().saturating_sub(Duration::from_millis(self.last_ms.load(Ordering::Relaxed)));
            if idle >= limit {
                return;
            }
            tokio::time::sleep(limit - idle).await;
        }
    }
}
