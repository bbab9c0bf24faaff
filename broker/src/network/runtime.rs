//! The clock and the tasks of whichever tokio runtime a listener runs on.

use std::io;
use std::net::IpAddr;

use futures::future::BoxFuture;
use kraftd_network::world::Runtime;
use kraftd_wire::Instant;

pub struct Tokio {
    started: tokio::time::Instant,
}

impl Default for Tokio {
    fn default() -> Self {
        Self { started: tokio::time::Instant::now() }
    }
}

impl Runtime for Tokio {
    fn now(&self) -> Instant {
        Instant::ZERO + self.started.elapsed()
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        match self.started.checked_add(deadline - Instant::ZERO).filter(|_| deadline != Instant::NEVER) {
            Some(deadline) => Box::pin(tokio::time::sleep_until(deadline)),
            None => Box::pin(std::future::pending()),
        }
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        tokio::spawn(task);
    }

    fn resolve(&self, host: &str) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> {
        let lookup = tokio::net::lookup_host((host.to_owned(), 0));
        Box::pin(async { Ok(lookup.await?.map(|address| address.ip()).collect()) })
    }
}
