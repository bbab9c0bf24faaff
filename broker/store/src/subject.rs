//! The object that a call to a cloud is about, and what the call's failure says of it.

use std::error::Error as _;

use kraftd_remote::store::StoreError;
use object_store::Error;

use crate::runtime;

const LONGEST_CAUSE: usize = 600;

#[derive(Clone)]
pub struct Subject {
    pub key: String,
    pub url: String,
}

impl Subject {
    /// Starts a call to which "not found" is an answer.
    pub fn read<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        call: F,
    ) -> impl Future<Output = Result<T, StoreError>> + Send + use<T, F> {
        let subject = self.clone();
        runtime::start(self.url.clone(), async move {
            call.await.map_err(|error| match &error {
                Error::NotFound { .. } if !lacks_bucket(&error) => StoreError::NotFound(subject.key),
                _ => subject.failed(&error),
            })
        })
    }

    /// Starts a call to which it is a failure.
    pub fn write<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        call: F,
    ) -> impl Future<Output = Result<T, StoreError>> + Send + use<T, F> {
        let subject = self.clone();
        runtime::start(self.url.clone(), async move {
            call.await.map_err(|error| match error {
                Error::AlreadyExists { .. } => StoreError::Exists(subject.key),
                _ => subject.failed(&error),
            })
        })
    }

    fn failed(&self, error: &Error) -> StoreError {
        let mut cause = error.to_string();
        // After its message, S3's answer to a bad signature repeats the request's headers, with any token.
        if let Some(end) = cause.find("</Message>") {
            cause.truncate(end);
        }
        let innermost =
            std::iter::successors(error.source(), |error| (*error).source()).last().map(|it| it.to_string());
        if let Some(innermost) = innermost.filter(|it| !it.contains("</Message>") && !cause.contains(it)) {
            cause = format!("{cause}: {innermost}");
        }
        let line: String = cause.chars().map(|it| if it.is_control() { ' ' } else { it }).take(LONGEST_CAUSE).collect();
        StoreError::Failed(format!("{}: {line}", self.url))
    }
}

/// A wrong name of a bucket must not look like a lost object.
fn lacks_bucket(error: &Error) -> bool {
    let text = error.to_string();
    text.contains("NoSuchBucket") || text.contains("ContainerNotFound")
}
