//! The connections that have logged in by SASL.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::client::Client;

/// The connections that have logged in. Those that have closed are dropped before the list grows.
#[derive(Default)]
pub(super) struct Sessions(Mutex<Vec<Weak<Client>>>);

impl Sessions {
    pub fn add(&self, client: &Arc<Client>) {
        let mut clients = self.0.lock();
        if clients.len() == clients.capacity() {
            clients.retain(|client| client.strong_count() > 0);
            let open = clients.len();
            clients.reserve(open);
        }
        clients.push(Arc::downgrade(client));
    }

    pub fn open(&self) -> Vec<Arc<Client>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
