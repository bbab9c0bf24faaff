//! What tiering and backups need of an object store.

mod location;
mod memory;

use std::ops::Range;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;

pub use location::Location;
pub use memory::MemoryStore;

/// Why a call failed. Each names the object, and never a credential.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("{0} is not in the store")]
    NotFound(String),
    #[error("{0} is already in the store")]
    Exists(String),
    /// A write may or may not have taken effect. It can be tried again.
    #[error("{0}")]
    Failed(String),
}

pub type Reply<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    pub key: String,
    pub size: u64,
}

/// A path in an object store. Keys are relative to it, with `/` between their parts.
///
/// Every call ends within a limit of time, and can be awaited on any executor. An object appears whole or not at all, and
/// is durable once its write has returned. Callers check lengths and contents, since a store may give less than was asked.
pub trait Store: Send + Sync + 'static {
    /// The path, as a person would write it, without credentials.
    fn url(&self) -> String;

    /// A whole object. One of more than `limit` bytes is an error, and is not read.
    fn get<'a>(&'a self, key: &'a str, limit: u64) -> Reply<'a, Bytes>;

    fn get_range<'a>(&'a self, key: &'a str, range: Range<u64>) -> Reply<'a, Bytes>;

    fn size<'a>(&'a self, key: &'a str) -> Reply<'a, u64>;

    fn put<'a>(&'a self, key: &'a str, bytes: Bytes) -> Reply<'a, ()>;

    /// Writes an object only if there is none, and gives [`StoreError::Exists`] otherwise.
    fn create<'a>(&'a self, key: &'a str, bytes: Bytes) -> Reply<'a, ()>;

    /// Writes an object of any size from pieces of any size, in bounded memory. A piece that fails abandons the object.
    fn upload<'a>(&'a self, key: &'a str, pieces: BoxStream<'static, Result<Bytes, StoreError>>) -> Reply<'a, ()>;

    /// It is no error if the object is not there.
    fn delete<'a>(&'a self, key: &'a str) -> Reply<'a, ()>;

    /// Every object under `folder`, at any depth and in no order. The folder has no `/` at its end, and may be empty.
    fn list(&self, folder: &str) -> BoxStream<'static, Result<Object, StoreError>>;

    /// The names of the folders directly in `folder`.
    fn folders<'a>(&'a self, folder: &'a str) -> Reply<'a, Vec<String>>;
}
