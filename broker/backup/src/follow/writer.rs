//! All that a run writes: packs, several at once, and then the state that makes them count.
//!
//! A state is only ever created, under the next number. So of two runs on one path, only one goes on.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use bytes::Bytes;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use kraftd_remote::store::StoreError;

use super::Fault;
use crate::format::pack::{self, Chunk};
use crate::format::{History, PackId, State, Stored, run_key, state_key};
use crate::{Archive, Error};

const UPLOADS_AT_ONCE: usize = 4;
/// How many states may refer to one whole state.
const STATES_ON_A_BASE: u64 = 360;

type Pack = (PackId, Bytes);

pub struct Writer {
    archive: Archive,
    pack_bytes: usize,
    next_pack: PackId,
    chunks: Vec<(Chunk, Bytes)>,
    chunk_bytes: usize,
    /// Not yet begun, or to be tried again.
    unsent: Vec<Pack>,
    uploads: FuturesUnordered<LocalBoxFuture<'static, Result<(), (Pack, StoreError)>>>,
    failure: Option<StoreError>,
    base: Option<State>,
    /// A state that may or may not be in the store. Nothing else can take its number.
    unconfirmed: Option<(History, Bytes)>,
    confirmed: History,
}

impl Writer {
    /// Takes the path over from any earlier run, and gives the state to go on from.
    pub async fn open(archive: &Archive, cluster_id: &str, pack_bytes: usize) -> Result<(Self, State), Fault> {
        let mut own_run = None;
        loop {
            let mut state = last_state(archive, cluster_id).await?;
            let run = match own_run {
                Some(run) => run,
                None => *own_run.insert(begin_run(archive, &state.history).await?),
            };
            let mut writer = Self::new(archive, run, pack_bytes);
            match writer.save(&mut state).await {
                // The earlier run has stored one more state.
                Err(Fault::Superseded) if !writer.has_successor().await? => {}
                outcome => return outcome.map(|()| (writer, state)),
            }
        }
    }

    fn new(archive: &Archive, run: u32, pack_bytes: usize) -> Self {
        Self {
            archive: archive.clone(),
            pack_bytes,
            next_pack: PackId { run, number: 0 },
            chunks: Vec::new(),
            chunk_bytes: 0,
            unsent: Vec::new(),
            uploads: FuturesUnordered::new(),
            failure: None,
            base: None,
            unconfirmed: None,
            confirmed: History::default(),
        }
    }

    /// That of the last state which is known to be stored.
    pub fn confirmed(&self) -> &History {
        &self.confirmed
    }

    pub fn push(&mut self, chunk: Chunk, batches: Bytes) {
        self.chunk_bytes += batches.len();
        self.chunks.push((chunk, batches));
        if self.chunk_bytes >= self.pack_bytes {
            self.close_pack();
        }
    }

    fn close_pack(&mut self) {
        if !self.chunks.is_empty() {
            self.unsent.push((self.next_pack, pack::encode(self.next_pack, std::mem::take(&mut self.chunks))));
            self.next_pack.number += 1;
            self.chunk_bytes = 0;
        }
    }

    /// Awaits `work`, while the uploads go on.
    pub async fn beside<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            self.drive(context);
            work.as_mut().poll(context)
        })
        .await
    }

    /// Waits until every full pack is under way, which bounds the memory.
    pub async fn make_room(&mut self) -> Result<(), Fault> {
        self.wait_until(|writer| writer.unsent.is_empty()).await
    }

    /// Waits until all that was pushed is stored.
    pub async fn flush(&mut self) -> Result<(), Fault> {
        self.close_pack();
        self.wait_until(|writer| writer.unsent.is_empty() && writer.uploads.is_empty()).await
    }

    async fn wait_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<(), Fault> {
        poll_fn(|context| {
            self.drive(context);
            match self.failure.take() {
                Some(error) => Poll::Ready(Err(error.into())),
                None if is_done(self) => Poll::Ready(Ok(())),
                None => Poll::Pending,
            }
        })
        .await
    }

    fn drive(&mut self, context: &mut std::task::Context) {
        loop {
            while self.failure.is_none()
                && self.uploads.len() < UPLOADS_AT_ONCE
                && let Some((id, object)) = self.unsent.pop()
            {
                let store = self.archive.store.clone();
                let upload = async move { store.put(&id.key(), object.clone()).await.map_err(|it| ((id, object), it)) };
                self.uploads.push(upload.boxed_local());
            }
            match self.uploads.poll_next_unpin(context) {
                Poll::Ready(Some(Ok(()))) => {}
                Poll::Ready(Some(Err((pack, error)))) => {
                    self.unsent.push(pack);
                    self.failure = Some(error);
                }
                Poll::Ready(None) | Poll::Pending => return,
            }
        }
    }

    /// Stores `state` under the next number. If it is to be a restore point, flush and confirm before it is stamped.
    pub async fn save(&mut self, state: &mut State) -> Result<(), Fault> {
        self.confirm().await?;
        self.flush().await?;
        state.history.number += 1;
        state.history.packs.insert(self.next_pack.run, self.next_pack.number);
        // Before a restore point, and after a change of topics, nearly everything would differ from the base.
        let is_close = |base: &&State| base.history.point().is_some() && base.catalog == state.catalog;
        let is_recent = |base: &&State| state.history.number - base.history.number < STATES_ON_A_BASE;
        let base = self.base.as_ref().filter(is_close).filter(is_recent);
        let stored = Stored::new(state, base);
        if stored.base.is_none() {
            self.base = Some(state.clone());
        }
        self.unconfirmed = Some((state.history.clone(), stored.encode()));
        self.confirm().await
    }

    /// Finishes the storing of a state that the store has not confirmed.
    pub async fn confirm(&mut self) -> Result<(), Fault> {
        let Some((history, object)) = &self.unconfirmed else { return Ok(()) };
        // The number alone would not stop a run that has stood still until its next state had expired.
        if self.has_successor().await? {
            return Err(Fault::Superseded);
        }
        self.check_store().await?;
        let key = state_key(history.number);
        let size = object.len() as u64;
        match self.archive.store.create(&key, object.clone()).await {
            Err(StoreError::Exists(_)) if self.archive.store.size(&key).await? != size => {
                return Err(Fault::Superseded);
            }
            Err(StoreError::Exists(_)) if self.archive.stored(history.number).await?.history != *history => {
                return Err(Fault::Superseded);
            }
            Err(StoreError::Exists(_)) => {}
            outcome => outcome?,
        }
        self.confirmed = history.clone();
        self.unconfirmed = None;
        Ok(())
    }

    /// In a store that was emptied, each new restore point would lack the earlier records.
    async fn check_store(&self) -> Result<(), StoreError> {
        match self.archive.store.size(&run_key(self.next_pack.run)).await {
            Err(StoreError::NotFound(key)) => Err(StoreError::Failed(format!(
                "{key}, which this run wrote, has gone from {}. Put the objects back, or start again on an empty path.",
                self.archive.url()
            ))),
            outcome => outcome.map(drop),
        }
    }

    async fn has_successor(&self) -> Result<bool, StoreError> {
        match self.archive.store.size(&run_key(self.next_pack.run + 1)).await {
            Err(StoreError::NotFound(_)) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }
}

async fn begin_run(archive: &Archive, history: &History) -> Result<u32, StoreError> {
    let mut run = history.packs.keys().next_back().copied().unwrap_or_default();
    loop {
        run += 1;
        match archive.store.create(&run_key(run), Bytes::new()).await {
            Err(StoreError::Exists(_)) => {}
            outcome => return outcome.map(|()| run),
        }
    }
}

/// The newest sound state, under the newest number. What only damaged states knew of is copied again.
async fn last_state(archive: &Archive, cluster_id: &str) -> Result<State, Fault> {
    let numbers = archive.state_numbers().await?;
    let Some(&newest) = numbers.last() else {
        let history = History { cluster_id: cluster_id.to_owned(), ..History::default() };
        return Ok(State { history, ..State::default() });
    };
    let mut number = newest;
    let mut state = loop {
        match archive.state(number).await {
            // The store contradicts its own listing, and may do better next time.
            Err(Error::Store(StoreError::NotFound(key))) if numbers.iter().any(|it| key.ends_with(&state_key(*it))) => {
                return Err(StoreError::NotFound(key).into());
            }
            Err(error) if error.is_loss() && numbers.binary_search(&number.saturating_sub(1)).is_ok() => {
                tracing::warn!("Going on from an earlier state, since {error}");
                number -= 1;
            }
            Err(error) if error.is_loss() => {
                return Err(Error::Refused(format!("No state is left to go on from: {error}. Use a new path.")).into());
            }
            outcome => break outcome?,
        }
    };
    if state.history.cluster_id != cluster_id {
        return Err(Fault::NotOwner(format!(
            "{} holds a backup of cluster {}, and this is {cluster_id}. Give this cluster a path of its own.",
            archive.url(),
            state.history.cluster_id
        )));
    }
    state.history.number = newest;
    state.partitions.values_mut().for_each(|saved| saved.cut = None);
    Ok(state)
}
