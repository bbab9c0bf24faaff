//! Replay of a log, in which a transaction's records (KIP-868) count only once it has ended.

use bytes::Bytes;
use kraftd_protocol::MetadataRecord;

use crate::{Image, ReplayError};

/// Builds images from the records of a snapshot and of the log after it.
#[derive(Debug, Clone, Default)]
pub struct Loader {
    image: Image,
    /// The image with the open transaction's records so far.
    transaction: Option<Image>,
}

impl Loader {
    /// Applies the value of the next record.
    pub fn apply(&mut self, value: Bytes) -> Result<(), ReplayError> {
        let (record, _) = MetadataRecord::decode(value)?;
        let misplaced = ReplayError::MisplacedMarker(record.name());
        match record {
            MetadataRecord::BeginTransaction(_) if self.in_transaction() => return Err(misplaced),
            MetadataRecord::BeginTransaction(_) => self.transaction = Some(self.image.clone()),
            MetadataRecord::EndTransaction(_) => self.image = self.transaction.take().ok_or(misplaced)?,
            MetadataRecord::AbortTransaction(_) => drop(self.transaction.take().ok_or(misplaced)?),
            record => self.transaction.as_mut().unwrap_or(&mut self.image).replay(&record)?,
        }
        Ok(())
    }

    /// The metadata without the open transaction, if there is one.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// While this holds, the last offset applied is not the image's, so no snapshot may be taken at it.
    pub fn in_transaction(&self) -> bool {
        self.transaction.is_some()
    }
}
