//! Whether a store's Secret can log a pod in.

use kraftd_api::{Cloud, ObjectStore};

use super::layout::Layout;
use crate::note::{Failure, Note};
use crate::observe::stores::Keys;

impl Layout {
    /// What changes with the store's Secret, if it has one. A pod reads that only at its start.
    pub fn keys_of(&self, store: &ObjectStore) -> Result<Option<&str>, Failure> {
        let Some(name) = &store.secret_name else { return Ok(None) };
        let (prefix, example) = match store.cloud() {
            Cloud::Amazon => ("AWS_", "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
            Cloud::Google => ("GOOGLE_", "GOOGLE_SERVICE_ACCOUNT_KEY"),
            Cloud::Azure => ("AZURE_", "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY"),
        };
        let unusable = |fault: &str| {
            let message = format!("The Secret {name}, for {}, {fault}. It needs entries such as {example}", store.url);
            Failure::Lasting(Note::new("SecretUnusable", message))
        };
        let unknown = |why: &str| Failure::Passing(Note::new("Updating", format!("Reading the Secret {name}{why}")));
        match self.secrets.get(name) {
            Some(Keys::Found { digest, entries }) if entries.iter().any(|it| it.starts_with(prefix)) => {
                Ok(Some(digest))
            }
            // The pod would go on to try its machine's own login.
            Some(Keys::Found { .. }) => Err(unusable("has none of that cloud's variables")),
            Some(Keys::Missing) => Err(unusable("does not exist")),
            Some(Keys::Unknown(why)) => Err(unknown(&format!(": {why}"))),
            None => Err(unknown("")),
        }
    }
}
