//! A path in a bucket of S3, Google Cloud Storage or Azure.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use kraftd_remote::store::{Object, Reply, Store, StoreError};
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectStore, ObjectStoreExt, PutMode, PutOptions, PutPayload};

use crate::clouds::Client;
use crate::multipart::{Multipart, PART_BYTES, Parts};
use crate::subject::Subject;

const LISTED_AT_ONCE: usize = 1000;

pub struct Bucket {
    client: Client,
    url: String,
    /// Empty, or with a `/` at its end.
    prefix: String,
}

impl Bucket {
    pub fn new(client: Client, bucket_url: String, path: &str) -> Result<Self, String> {
        let path = Path::parse(path).map_err(|error| error.to_string())?;
        Ok(match path.is_root() {
            true => Self { client, url: bucket_url, prefix: String::new() },
            false => Self { client, url: format!("{bucket_url}/{path}"), prefix: format!("{path}/") },
        })
    }

    fn locate(&self, key: &str) -> Result<(Arc<dyn ObjectStore>, Path, Subject), StoreError> {
        let subject = Subject { key: key.to_owned(), url: format!("{}/{key}", self.url) };
        // `parse` keeps a key as it is, where `from` would escape some characters, and Aiven's plug-in would not find it.
        match Path::parse(format!("{}{key}", self.prefix)) {
            Ok(path) => Ok((self.client.objects.clone(), path, subject)),
            Err(_) => Err(StoreError::Failed(format!("{} is not the name of an object", subject.url))),
        }
    }

    async fn write(&self, key: &str, payload: PutPayload, options: PutOptions) -> Result<(), StoreError> {
        let (objects, path, subject) = self.locate(key)?;
        subject.write(async move { objects.put_opts(&path, payload, options).await.map(drop) }).await
    }
}

impl Store for Bucket {
    fn url(&self) -> String {
        self.url.clone()
    }

    fn get<'a>(&'a self, key: &'a str, limit: u64) -> Reply<'a, Bytes> {
        Box::pin(async move {
            let (objects, path, subject) = self.locate(key)?;
            subject.read(async move { body(objects.get(&path).await?, limit).await }).await
        })
    }

    fn get_range<'a>(&'a self, key: &'a str, range: Range<u64>) -> Reply<'a, Bytes> {
        Box::pin(async move {
            let (objects, path, subject) = self.locate(key)?;
            let limit = range.end.saturating_sub(range.start);
            let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
            subject.read(async move { body(objects.get_opts(&path, options).await?, limit).await }).await
        })
    }

    fn size<'a>(&'a self, key: &'a str) -> Reply<'a, u64> {
        Box::pin(async move {
            let (objects, path, subject) = self.locate(key)?;
            subject.read(async move { Ok(objects.head(&path).await?.size) }).await
        })
    }

    fn put<'a>(&'a self, key: &'a str, bytes: Bytes) -> Reply<'a, ()> {
        Box::pin(self.write(key, bytes.into(), PutOptions::default()))
    }

    fn create<'a>(&'a self, key: &'a str, bytes: Bytes) -> Reply<'a, ()> {
        Box::pin(self.write(key, bytes.into(), PutMode::Create.into()))
    }

    fn upload<'a>(&'a self, key: &'a str, pieces: BoxStream<'static, Result<Bytes, StoreError>>) -> Reply<'a, ()> {
        Box::pin(async move {
            let attributes = self.client.upload_attributes.clone();
            let mut parts = Parts::of(pieces);
            let first = parts.next().await?;
            if first.content_length() < PART_BYTES {
                return self.write(key, first, attributes.into()).await;
            }
            let (objects, path, subject) = self.locate(key)?;
            let begun = subject.clone().write(async move {
                Ok(Multipart::new(subject, objects.put_multipart_opts(&path, attributes.into()).await?))
            });
            begun.await?.send(first, parts).await
        })
    }

    fn delete<'a>(&'a self, key: &'a str) -> Reply<'a, ()> {
        Box::pin(async move {
            let (objects, path, subject) = self.locate(key)?;
            match subject.read(async move { objects.delete(&path).await }).await {
                Err(StoreError::NotFound(_)) => Ok(()),
                outcome => outcome,
            }
        })
    }

    fn list(&self, folder: &str) -> BoxStream<'static, Result<Object, StoreError>> {
        let (objects, path, subject) = match self.locate(folder) {
            Ok(located) => located,
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        let pages = stream::try_unfold(objects.list(Some(&path)).fuse(), move |mut unread| {
            subject.write(async move {
                let page: Vec<_> = unread.by_ref().take(LISTED_AT_ONCE).try_collect().await?;
                Ok((!page.is_empty()).then_some((page, unread)))
            })
        });
        let prefix = self.prefix.clone();
        let relative = move |found: object_store::ObjectMeta| {
            Some(Ok(Object { key: found.location.as_ref().strip_prefix(&prefix)?.to_owned(), size: found.size }))
        };
        pages.map_ok(move |page| stream::iter(page.into_iter().filter_map(relative.clone()))).try_flatten().boxed()
    }

    fn folders<'a>(&'a self, folder: &'a str) -> Reply<'a, Vec<String>> {
        Box::pin(async move {
            let (objects, path, subject) = self.locate(folder)?;
            let found = subject.write(async move { objects.list_with_delimiter(Some(&path)).await }).await?;
            Ok(found.common_prefixes.iter().filter_map(|folder| Some(folder.filename()?.to_owned())).collect())
        })
    }
}

/// Takes no more memory than `limit`, whatever the server says or sends.
async fn body(answer: GetResult, limit: u64) -> object_store::Result<Bytes> {
    let wrong = |cause: String| object_store::Error::Generic { store: "object", source: cause.into() };
    let promised = answer.range.end.saturating_sub(answer.range.start);
    if promised > limit {
        return Err(wrong(format!("it has {promised} bytes, and may have {limit}")));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(promised as usize).map_err(|error| wrong(error.to_string()))?;
    let mut pieces = answer.into_stream();
    while let Some(piece) = pieces.try_next().await? {
        if (bytes.len() + piece.len()) as u64 > promised {
            return Err(wrong(format!("the server sent more than the {promised} bytes that it announced")));
        }
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes.into())
}
