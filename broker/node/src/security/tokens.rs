//! The SCRAM credentials of delegation tokens.

use std::collections::BTreeMap;

use kraftd_auth::scram::{Credential, Mechanism};
use kraftd_auth::token::TokenKey;
use kraftd_config::{NodeConfig, broker as key};
use parking_lot::Mutex;

use super::realm::Realm;

/// Each is derived at the token's first login and kept, so that whoever knows an id cannot make the node repeat that.
pub(super) struct TokenCredentials {
    key: Option<TokenKey>,
    /// By the token's id and the mechanism's code.
    derived: Mutex<BTreeMap<(String, i8), Credential>>,
}

impl TokenCredentials {
    pub fn new(config: &NodeConfig) -> Self {
        Self { key: TokenKey::new(config.settings.get(key::DELEGATION_TOKEN_SECRET_KEY)), derived: Mutex::default() }
    }

    pub fn find(&self, realm: &Realm, id: &str, mechanism: Mechanism) -> Option<Credential> {
        let key = realm.token(id).and(self.key.as_ref())?;
        let slot = (id.to_owned(), mechanism as i8);
        if let Some(credential) = self.derived.lock().get(&slot) {
            return Some(credential.clone());
        }
        let credential = key.credential(id, mechanism);
        self.derived.lock().insert(slot, credential.clone());
        Some(credential)
    }

    pub fn forget_removed(&self, realm: &Realm) {
        self.derived.lock().retain(|(id, _), _| realm.token(id).is_some());
    }
}
