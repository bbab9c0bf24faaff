//! Load balancers that restart: ports refuse other nodes, and drop their connections, while the process behind lives.

use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use futures::future::{BoxFuture, Either, select};
use kraftd_node::{Link, Signal};
use kraftd_wire::Endpoint;

use crate::executor::Executor;
use crate::network::endpoint;
use crate::plan::{BROKER_PORT, CONTROLLER_PORT, Plan};

/// The ports that refuse. One is listed once for each outage that covers it.
#[derive(Clone, Default)]
pub struct Balancers(Arc<Signal<Vec<Endpoint>>>);

/// The ports of one broker or more.
pub fn some_broker_ports(plan: &Plan, rng: &mut Rng) -> Vec<Endpoint> {
    let mut ports: Vec<_> = plan.brokers.iter().map(|id| endpoint(*id, BROKER_PORT)).collect();
    ports.sort_by_cached_key(|_| rng.u32(..));
    ports.truncate(rng.u32(1..=ports.len() as u32) as usize);
    ports
}

/// Those, and perhaps some of the controllers'.
pub fn some_ports(plan: &Plan, rng: &mut Rng) -> Vec<Endpoint> {
    let mut ports = some_broker_ports(plan, rng);
    ports.extend(plan.controllers.iter().filter(|_| rng.u8(..3) == 0).map(|id| endpoint(*id, CONTROLLER_PORT)));
    ports
}

impl Balancers {
    pub async fn refuse(&self, ports: &[Endpoint], executor: &Executor, duration: Duration) {
        self.0.set([&self.0.get()[..], ports].concat());
        executor.sleep(duration).await;
        let mut rest = self.0.get().to_vec();
        for port in ports {
            rest.remove(rest.iter().position(|other| other == port).expect("only this call removes it"));
        }
        self.0.set(rest);
    }

    /// Makes a connection to `port` through its balancer.
    pub async fn pass(
        self,
        port: Endpoint,
        connecting: impl Future<Output = io::Result<Box<dyn Link>>>,
    ) -> io::Result<Box<dyn Link>> {
        let link = connecting.await?;
        if self.0.peek().contains(&port) {
            return Err(ErrorKind::ConnectionRefused.into());
        }
        Ok(Box::new(Balanced { balancers: self, port, link: Some(link) }))
    }
}

/// An idle one that nobody looks at outlasts an outage.
struct Balanced {
    balancers: Balancers,
    port: Endpoint,
    /// `None` once the balancer has dropped it.
    link: Option<Box<dyn Link>>,
}

impl Balanced {
    async fn unless_dropped<T>(&mut self, work: impl FnOnce(&mut dyn Link) -> BoxFuture<'_, T>) -> Option<T> {
        let outage = self.balancers.0.wait_until(|refusing| refusing.contains(&self.port));
        let outcome = match select(pin!(outage), work(self.link.as_deref_mut()?)).await {
            Either::Left(_) => None,
            Either::Right((value, _)) => Some(value),
        };
        self.link.take_if(|_| outcome.is_none());
        outcome
    }
}

impl Link for Balanced {
    fn exchange(&mut self, request: Bytes) -> BoxFuture<'_, io::Result<Bytes>> {
        Box::pin(async move {
            let answer = self.unless_dropped(|link| link.exchange(request)).await;
            answer.unwrap_or(Err(ErrorKind::ConnectionReset.into()))
        })
    }

    fn closed(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async { self.unless_dropped(|link| link.closed()).await.unwrap_or_default() })
    }
}
