//! The object store, and the threads on which its calls run.

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::channel::oneshot;
use kraftd_remote::archive::Archive;
use kraftd_remote::reader::SegmentReader;
use kraftd_remote::settings::TieringSettings;

use crate::host::Host;
use crate::shared::{Fatal, Shared};

#[derive(Clone)]
pub(crate) struct RemoteStore {
    host: Arc<dyn Host>,
    archive: Arc<Archive>,
    pub reader: Arc<SegmentReader>,
    /// `rsm.config.owner`.
    pub(super) owner: Option<String>,
    /// What this broker has that a copy of it would not.
    pub(super) site: String,
}

impl RemoteStore {
    /// `None` unless this is a broker with tiered storage. It reads files, and asks nothing of the store.
    pub fn open(shared: &Shared) -> Result<Option<Self>, Fatal> {
        let Shared { host, config, .. } = shared;
        if !config.roles.is_broker() {
            return Ok(None);
        }
        let read_file =
            |path: &str| host.disk().read(Path::new(path))?.map(Bytes::from).ok_or(io::ErrorKind::NotFound.into());
        let Some(settings) = TieringSettings::of(&config.settings, &read_file).map_err(Fatal)? else { return Ok(None) };
        let store = host.open_store(&settings.location).map_err(Fatal)?;
        let seeds = host.clone();
        let archive = Arc::new(Archive::new(store, settings.format, Arc::new(move || seeds.seed())));
        let addresses = config.broker_listeners.iter().filter_map(|it| Some(it.advertised.as_ref()?.to_string()));
        let site = Vec::from_iter(addresses.chain(host.identity_of(&config.metadata_log_dir))).join(" ");
        let reader = Arc::new(SegmentReader::new(archive.clone()));
        Ok(Some(Self { host: host.clone(), archive, reader, owner: settings.owner, site }))
    }

    /// Runs `work` apart from the workers, since it may check, compress and encrypt megabytes. It runs to its end.
    pub async fn write<T, F>(&self, work: impl FnOnce(Arc<Archive>) -> F) -> T
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        self.run(work(self.archive.clone())).await
    }

    /// The same for reading batches.
    pub async fn read<T, F>(&self, work: impl FnOnce(Arc<SegmentReader>) -> F) -> T
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        self.run(work(self.reader.clone())).await
    }

    async fn run<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> T {
        let (done, result) = oneshot::channel();
        self.host.spawn_for_store(Box::pin(async { drop(done.send(work.await)) }));
        match result.await {
            Ok(value) => value,
            // The host is stopping.
            Err(oneshot::Canceled) => std::future::pending().await,
        }
    }
}
