//! The backup's login: a certificate from the nodes' CA, which lets it read every topic under any authorization.

use kraftd_config::Properties;

use super::authority::{Certificate, Purpose, Subject};
use super::keeper::{Keeper, cannot_sign};
use super::secrets::is_a_nodes;
use super::succession::Succession;
use crate::memory::Entries;
use crate::note::Failure;
use crate::paths::files;

fn client_settings() -> String {
    let mut settings = Properties::default();
    settings.set("security.protocol", "SSL");
    for (store, file) in [("keystore", files::NODE), ("truststore", files::NODE_CAS)] {
        settings.set(format!("ssl.{store}.type"), "PEM");
        settings.set(format!("ssl.{store}.location"), format!("{}/{file}", files::DIRECTORY));
    }
    settings.to_string()
}

impl Keeper<'_> {
    /// A change of the Secret replaces the pod, and the Secret goes with the last pod.
    pub(super) async fn keep_backups_login(&self, node_ca: &Succession) -> Result<(), Failure> {
        let names = &self.layout.names;
        let is_wanted = self.layout.spec.backup.is_some();
        if !is_wanted && self.observed.stores.backup.is_none() {
            return Ok(());
        }
        let mut slot = self.store.open(names.backup_secret(), is_a_nodes).await?;
        if !is_wanted {
            return if self.layout.spec.paused { Ok(()) } else { self.store.remove(slot).await };
        }
        let kept = slot.entries.get(files::NODE).and_then(|text| Certificate::from_store(text));
        let subject = Subject { name: &names.backup_pod(), hosts: [].into(), purpose: Purpose::Client };
        let own = node_ca.current.renew(kept, &subject, self.now).map_err(cannot_sign)?;
        let entries = [
            (files::NODE, own.to_store()),
            (files::NODE_CAS, node_ca.anchors()),
            (files::CLIENT_SETTINGS, client_settings()),
        ];
        let entries = Entries::from(entries.map(|(name, text)| (name.to_owned(), text)));
        self.store.save(&mut slot, entries, Some(self.owner)).await
    }
}
