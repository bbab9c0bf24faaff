//! One connection, as one task: requests take effect in order, and their answers leave in that order.

use std::io;
use std::sync::Arc;

use kraftd_node::{Caller, Client, Reply};

use crate::activity::Activity;
use crate::admission::Seat;
use crate::budget::Budget;
use crate::inbox::{Inbox, Request};
use crate::outbox::{Answer, Outbox};
use crate::world::{Receiver, Sender};
use crate::{End, Network, Service};

pub struct Connection<'a, S> {
    pub service: &'a S,
    pub network: &'a Network,
    pub client: &'a Arc<Client>,
    pub seat: &'a Seat,
    /// Whether nodes use its listener.
    pub is_between_nodes: bool,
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

impl<S: Service> Connection<'_, S> {
    /// Serves the connection to its end.
    pub async fn serve(&self, receiver: impl Receiver, sender: impl Sender) -> End {
        let Self { network, client, .. } = *self;
        let activity = Activity::new(&*network.runtime);
        let exchange = async {
            let mut inbox = Inbox::new(receiver, client, network, &activity);
            let mut outbox = Outbox::new(sender, network, &activity);
            loop {
                match self.answer_next(&mut inbox, &mut outbox).await {
                    Ok(()) => {}
                    Err(Stop::Sending(error)) => return error.into(),
                    Err(Stop::Receiving(end)) => return outbox.flush().await.map_or_else(End::from, |()| end),
                }
            }
        };
        tokio::select! {
            biased;
            end = exchange => end,
            reason = client.expelled() => End::Refused(reason),
            () = activity.ceases_for(network.max_idle) => End::Gone,
            () = self.fails_to_log_in() => {
                End::Refused(format!("the client did not log in within {:?}", network.login_time))
            }
        }
    }

    async fn fails_to_log_in(&self) {
        if !self.client.is_authenticated() {
            self.network.sleep(self.network.login_time).await;
        }
        if self.client.is_authenticated() {
            std::future::pending().await
        }
    }

    async fn answer_next<'a, R: Receiver, W: Sender>(
        &'a self,
        inbox: &mut Inbox<'_, R>,
        outbox: &mut Outbox<'a, W>,
    ) -> Result<(), Stop> {
        // A client that never lets the socket run dry must not keep its worker to itself.
        R::take_turns().await;
        if !inbox.has_arrived()? {
            outbox.before(inbox.arrival()).await??;
        }
        self.judge(inbox.peek())?;
        // These waits come before any charge, since a client that does not read could make them last.
        if !S::may_pipeline(inbox.peek()) {
            outbox.flush().await?;
        }
        outbox.room().await?;
        let Request { frame, charge } = match inbox.take_small() {
            Some(request) => request,
            None => outbox.behind(inbox.take_large(self.budget_for(inbox.peek()))).await?,
        };
        let stopwatch = self.network.traffic.time_request(&frame);
        let size = frame.len();
        let reply = outbox.behind(self.service.handle(self.client, frame)).await;
        drop(charge);
        match reply {
            Reply::Now(response) => outbox.push(Answer::Now(response), size),
            Reply::Later(response) => outbox.push(Answer::Later(response, stopwatch), size),
            Reply::Nothing => {}
            Reply::Last(response, reason) => {
                outbox.push(Answer::Now(response), size);
                return Err(Stop::Receiving(End::Refused(reason)));
            }
            Reply::Close(reason) => return Err(Stop::Receiving(End::Refused(reason))),
        }
        Ok(())
    }

    /// Notes whose a connection is as soon as a request shows that, which decides the trial of one past a limit.
    fn judge(&self, frame: &[u8]) -> Result<(), End> {
        if !self.seat.awaits_verdict() {
            return Ok(());
        }
        match self.service.caller(self.client, frame) {
            Caller::Node => self.seat.note_node(),
            Caller::Unknown => {}
            Caller::Client => match self.seat.obstacle() {
                Some(obstacle) => return Err(End::Refused(obstacle.to_owned())),
                None => self.seat.note_client(),
            },
        }
        Ok(())
    }

    fn budget_for(&self, frame: &[u8]) -> &Budget {
        let is_node = self.is_between_nodes && self.service.caller(self.client, frame) == Caller::Node;
        if is_node { &self.network.nodes_budget } else { &self.network.budget }
    }
}
