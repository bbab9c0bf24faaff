//! One node on real threads and sockets, from binding its ports to its stop.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use futures::future::{BoxFuture, FutureExt, select_all};
use kraftd_config::{Listener, NodeConfig};
use kraftd_network::{Entrance, Network, Service};
use kraftd_node::{Lane, Node};
use tokio::runtime::{Builder, Handle, Runtime};

use crate::host::{Limits, RealHost, Threads, memory, spare};
use crate::http::Status;
use crate::network::{Listening, Port, Tokio, cold_readers};
use crate::tls::{Credentials, Tls};

/// A runtime's blocking threads only look up names.
const LOOKUP_THREADS: usize = 32;

/// A node that has its ports, and has touched no file yet.
pub struct Server {
    config: NodeConfig,
    controller_ports: Vec<Port>,
    broker_ports: Vec<Port>,
}

impl Server {
    /// Binds every listener. Where a listener has port 0, the kernel's choice takes its place in the configuration.
    pub fn bind(mut config: NodeConfig) -> anyhow::Result<Self> {
        let all = config.controller_listeners.iter().chain(&config.broker_listeners);
        let all: Vec<_> = all.map(|listener| listener.bind.clone()).collect();
        let bind = |listener: &mut Listener| -> anyhow::Result<Port> {
            let port = Port::bind_beside(&listener.bind, &all, &config.settings).map_err(cannot_listen(listener))?;
            listener.bind.port = port.number()?;
            if let Some(advertised) = listener.advertised.as_mut().filter(|advertised| advertised.port == 0) {
                advertised.port = listener.bind.port;
            }
            Ok(port)
        };
        let controller_ports = config.controller_listeners.iter_mut().map(bind).collect::<Result<_, _>>()?;
        let broker_ports = config.broker_listeners.iter_mut().map(bind).collect::<Result<_, _>>()?;
        Ok(Self { config, controller_ports, broker_ports })
    }

    pub fn config(&self) -> &NodeConfig {
        &self.config
    }

    /// Runs the node, with this thread as its control thread, until it fails or has stopped after `stop` ended.
    pub fn run(self, limits: Limits, status: &Status, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        memory::keep_returning().context("cannot start the node's threads")?;
        let control = runtime(&mut Builder::new_current_thread(), "lookups")?;
        let data = runtime(Builder::new_multi_thread().worker_threads(limits.cpus), "data")?;
        let result = control.block_on(self.serve(data.handle(), limits, status, stop));
        // Without waiting, since a worker may be stuck on the very disk whose failure stopped the node.
        data.shutdown_background();
        control.shutdown_background();
        result
    }

    async fn serve(
        self,
        data: &Handle,
        limits: Limits,
        status: &Status,
        stop: impl Future<Output = ()>,
    ) -> anyhow::Result<()> {
        let Self { config, controller_ports, broker_ports } = self;
        spare::restock().context("cannot open a file")?;
        let tls = Arc::new(Tls::load(&config)?);
        status.metrics.tls.get_or_init(|| tls.clone());
        let host = RealHost::new(Handle::current(), data.clone(), config.log_dirs.len(), limits, tls.clone())?;
        let node = Node::open(Arc::new(host), config.clone())?;
        let node = status.node.get_or_init(|| node);
        let watched = node.clone();
        tls.keep_current(move || watched.settings())?;

        let mut listening: Vec<BoxFuture<anyhow::Error>> = Vec::new();
        let lanes = [
            (Lane::Control, controller_ports, &config.controller_listeners),
            (Lane::Data, broker_ports, &config.broker_listeners),
        ];
        for (lane, ports, listeners) in lanes.into_iter().filter(|(_, ports, _)| !ports.is_empty()) {
            let traffic = status.metrics.traffic(lane);
            let network = Network::new(Arc::new(Tokio::default()), &config.settings, limits.allowance(lane), traffic);
            let network = Arc::new(network);
            let cold_readers = cold_readers()?;
            let runtime = if lane == Lane::Control { &Handle::current() } else { data };
            for (port, listener) in ports.into_iter().zip(listeners) {
                let entrance = Entrance {
                    listener: listener.clone(),
                    is_between_nodes: lane == Lane::Control || listener.name == config.inter_broker_listener_name,
                    service: node.clone(),
                    network: network.clone(),
                };
                let task = runtime.spawn(listen(lane, port, tls.of(&listener.name), cold_readers.clone(), entrance));
                listening.push(task.map(|ended| ended.unwrap_or_else(anyhow::Error::from)).boxed());
            }
        }

        let stopping = async {
            stop.await;
            node.stop();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            (error, ..) = select_all(listening) => Err(error),
            stopped = node.run() => Ok(stopped?),
            never = stopping => never,
        }
    }
}

fn runtime(builder: &mut Builder, thread_name: &str) -> anyhow::Result<Runtime> {
    let builder = builder.enable_all().thread_name(thread_name).max_blocking_threads(LOOKUP_THREADS);
    builder.build().context("cannot start the node's threads")
}

/// Ends only if the port cannot be listened on.
async fn listen(
    lane: Lane,
    port: Port,
    tls: Option<Arc<Credentials>>,
    cold_readers: Arc<Threads>,
    entrance: Entrance<Node>,
) -> anyhow::Error {
    if lane == Lane::Data {
        entrance.service.broker_may_listen().await;
    }
    let Listener { name, bind, advertised, protocol } = &entrance.listener;
    match port.listen() {
        Err(error) => cannot_listen(&entrance.listener)(error),
        Ok(socket) => {
            let advertised = advertised.as_ref().map(tracing::field::display);
            tracing::info!(listener = %name, address = %bind, advertised, ?protocol, "Listening");
            match entrance.accept(Listening { socket, tls, cold_readers }).await {}
        }
    }
}

fn cannot_listen(listener: &Listener) -> impl Fn(std::io::Error) -> anyhow::Error {
    move |error| {
        let advice = match error.kind() {
            std::io::ErrorKind::AddrInUse => "Stop what uses the port, or choose another.",
            std::io::ErrorKind::PermissionDenied => "Choose a port from 1024 up.",
            _ => "In listeners, name an address of this machine or none; others belong in advertised.listeners.",
        };
        anyhow!("The listener {} cannot have {}: {error}. {advice}", listener.name, listener.bind)
    }
}
