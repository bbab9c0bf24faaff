//! Where a store is, and how to log in to it.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Location {
    /// `s3://BUCKET/PATH`, `gs://BUCKET/PATH`, `az://CONTAINER/PATH` or `file:///DIRECTORY`. Nothing in it is escaped.
    pub url: String,
    /// By the names of the `object_store` crate, such as `endpoint`, `region` and `access_key_id`.
    pub options: BTreeMap<String, String>,
}

impl Location {
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), options: BTreeMap::new() }
    }

    #[must_use]
    pub fn with(mut self, option: &str, value: impl Into<String>) -> Self {
        self.options.insert(option.to_owned(), value.into());
        self
    }
}

/// The names of the options only, since their values may be secrets.
impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Location").field("url", &self.url).field("options", &self.options.keys()).finish()
    }
}
