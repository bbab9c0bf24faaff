//! Fetch sessions (KIP-227), on the answering side: what a reader has asked for and been told, so that neither repeats it.

mod audience;
mod cache;
mod slots;

pub use audience::{Audience, Told};
pub use cache::{Cache, Claim, Contents, Lease};
pub use slots::{Seen, Slot, SlotKey, Slots, TopicKey};
