//! Transactions on a broker: the coordinator, the markers that end a transaction, and the check that a partition makes
//! with the coordinator before a transaction's first write.

mod coordinator;
mod marker_sender;
mod marker_writer;
mod requests;
mod verifier;

pub(super) use coordinator::TransactionCoordinator;
pub(super) use marker_sender::MarkerSender;
pub(crate) use marker_writer::MarkerWriter;
pub(crate) use requests::Transactions;
pub(crate) use verifier::{Claim, Verification, Verifier};
