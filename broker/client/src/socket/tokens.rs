//! Where a client gets its token for OAUTHBEARER.

use std::time::Duration;
use std::{fmt, fs, io};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::web::{self, Trust};

/// A token is not used again later than this, whatever its provider says.
const LONGEST_USE: Duration = Duration::from_secs(3600);

/// A file that something keeps current, or a provider's endpoint for the grant `client_credentials`.
pub struct TokenSource {
    url: String,
    /// The client's id and secret.
    credentials: Option<(String, String)>,
    scope: Option<String>,
    trust: Trust,
    /// The last token from the provider, and until when it is used.
    last: Mutex<Option<(String, Instant)>>,
}

impl fmt::Debug for TokenSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}

impl TokenSource {
    pub fn new(url: String, credentials: Option<(String, String)>, scope: Option<String>, trust: Trust) -> Self {
        Self { url, credentials, scope, trust, last: Mutex::default() }
    }

    pub(super) async fn token(&self) -> io::Result<String> {
        if let Some(path) = web::file_of(&self.url) {
            return Ok(fs::read_to_string(path)?.trim().to_owned());
        }
        let mut last = self.last.lock().await;
        let (token, _) = match last.take().filter(|(_, until)| Instant::now() < *until) {
            Some(kept) => last.insert(kept),
            None => last.insert(self.request().await?),
        };
        Ok(token.clone())
    }

    async fn request(&self) -> io::Result<(String, Instant)> {
        let lacking = || io::Error::other("it needs sasl.oauthbearer.client.credentials.client.id and client.secret");
        let (id, secret) = self.credentials.as_ref().ok_or_else(lacking)?;
        let authorization = format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}")));
        let pairs =
            [("grant_type", "client_credentials")].into_iter().chain(self.scope.as_deref().map(|it| ("scope", it)));
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        let answer: Value =
            serde_json::from_slice(&web::post_form(&self.url, self.trust.clone(), &authorization, form).await?)?;
        let token =
            answer["access_token"].as_str().ok_or_else(|| io::Error::other("its answer has no access_token"))?;
        let life = Duration::from_secs(answer["expires_in"].as_u64().unwrap_or(0));
        Ok((token.to_owned(), Instant::now() + LONGEST_USE.min(life / 2)))
    }
}
