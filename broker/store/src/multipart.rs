//! An upload in parts, which is aborted unless it is completed.

use std::collections::VecDeque;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{FutureExt, TryStreamExt};
use kraftd_remote::store::{Reply, StoreError};
use object_store::{MultipartUpload, PutPayload};

use crate::runtime;
use crate::subject::Subject;

/// The least that S3 takes. Its 10,000 parts make 48 GiB, and some servers want all but the last of one size.
pub const PART_BYTES: usize = 5 << 20;
const PARTS_IN_FLIGHT: usize = 2;

/// Cuts pieces of any size into parts.
pub struct Parts {
    pieces: Option<BoxStream<'static, Result<Bytes, StoreError>>>,
    rest: Bytes,
}

impl Parts {
    pub fn of(pieces: BoxStream<'static, Result<Bytes, StoreError>>) -> Self {
        Self { pieces: Some(pieces), rest: Bytes::new() }
    }

    /// One that is not full is the last, and may be empty.
    pub async fn next(&mut self) -> Result<PutPayload, StoreError> {
        let mut part = Vec::new();
        let mut room = PART_BYTES;
        while room > 0 {
            if self.rest.is_empty() {
                let Some(pieces) = &mut self.pieces else { break };
                match pieces.try_next().await? {
                    Some(piece) => self.rest = piece,
                    None => self.pieces = None,
                }
                continue;
            }
            let taken = self.rest.split_to(room.min(self.rest.len()));
            room -= taken.len();
            part.push(taken);
        }
        Ok(PutPayload::from_iter(part))
    }
}

pub struct Multipart {
    subject: Subject,
    /// `None` once it is complete or aborted.
    upload: Option<Box<dyn MultipartUpload>>,
    in_flight: VecDeque<Reply<'static, ()>>,
}

impl Multipart {
    pub fn new(subject: Subject, upload: Box<dyn MultipartUpload>) -> Self {
        Self { subject, upload: Some(upload), in_flight: VecDeque::new() }
    }

    /// The pieces are drawn on the caller's executor, since making them may be work.
    pub async fn send(mut self, first: PutPayload, mut parts: Parts) -> Result<(), StoreError> {
        let mut part = first;
        while let Some(upload) = self.upload.as_mut().filter(|_| part.content_length() > 0) {
            let sent = upload.put_part(part);
            self.in_flight.push_back(self.subject.write(sent).boxed());
            self.leave_in_flight(PARTS_IN_FLIGHT - 1).await?;
            part = parts.next().await?;
        }
        self.leave_in_flight(0).await?;
        let subject = self.subject.clone();
        subject.write(self.complete()).await
    }

    async fn leave_in_flight(&mut self, most: usize) -> Result<(), StoreError> {
        while self.in_flight.len() > most
            && let Some(oldest) = self.in_flight.pop_front()
        {
            oldest.await?;
        }
        Ok(())
    }

    async fn complete(mut self) -> object_store::Result<()> {
        if let Some(upload) = &mut self.upload {
            upload.complete().await?;
        }
        self.upload = None;
        Ok(())
    }
}

/// The parts of an upload that nobody ends are in no listing, and are paid for all the same.
impl Drop for Multipart {
    fn drop(&mut self) {
        self.in_flight.clear();
        if let Some(mut upload) = self.upload.take() {
            runtime::detach(async move { _ = upload.abort().await });
        }
    }
}
