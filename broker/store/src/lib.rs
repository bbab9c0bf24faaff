//! The real object stores, behind [`kraftd_remote::store::Store`].

mod bucket;
mod clouds;
mod credentials_file;
mod directory;
mod error;
mod multipart;
mod runtime;
mod subject;
#[cfg(test)]
mod tests;
mod trust;

use std::path::Path;
use std::sync::Arc;

use kraftd_remote::store::{Location, Store};

use bucket::Bucket;
use clouds::Cloud;
use directory::Directory;
pub use error::OpenError;

/// Opens a store, with the cloud's usual environment variables beneath the options. It sends no request.
///
/// A directory must exist, so that a volume that is not mounted is noticed. Beside the options of `object_store` there are
/// `ca_bundle` (a PEM file), `storage_class`, S3's `credentials_file` and Azure's `connection_string`. `endpoint` counts
/// for every cloud, and may begin with `http://`.
pub fn open(location: &Location) -> Result<Arc<dyn Store>, OpenError> {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    open_among(location, &Vec::from_iter(std::env::vars_os().filter_map(text)))
}

fn open_among(location: &Location, variables: &[(String, String)]) -> Result<Arc<dyn Store>, OpenError> {
    let url = &location.url;
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    if scheme == "file" {
        if let Some(option) = location.options.keys().next() {
            return Err(OpenError(format!("{url} is a directory, which has no {option}. Remove that.")));
        }
        return Ok(Arc::new(Directory::open(Path::new(rest))?));
    }
    let (name, path) = rest.split_once('/').unwrap_or((rest, ""));
    if name.contains('@') {
        return Err(OpenError("A store's URL takes no credentials. Give them in the cloud's variables.".to_owned()));
    }
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    let Some(cloud) = Cloud::of(scheme).filter(|_| is_name) else {
        return Err(OpenError(format!(
            "{url:?} is not a store's URL. Write s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH or file:///DIRECTORY."
        )));
    };
    let failed = |cause: String| OpenError(format!("{url} cannot be opened: {cause}"));
    let client = cloud.connect(name, &location.options, variables).map_err(failed)?;
    Ok(Arc::new(Bucket::new(client, format!("{scheme}://{name}"), path).map_err(failed)?))
}
