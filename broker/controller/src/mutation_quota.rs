//! `controller_mutation_rate` (KIP-599): how fast a client may create and delete partitions.

use std::time::Duration;

use kraftd_auth::quota::{Account, Kind, Quotas};
use kraftd_auth::token::split;
use kraftd_wire::{ApiError, ErrorCode, Instant};

use crate::controller::Call;
use crate::draft::Draft;

/// The quota of one request's sender.
pub(crate) struct MutationQuota {
    quota: Option<(Account, f64)>,
    /// Whether the client understands a refusal. An older one is served, and then made to wait.
    may_refuse: bool,
    now: Instant,
    wait: Duration,
}

impl MutationQuota {
    /// `first_refusing_version` is the one in which the request's API gained `THROTTLING_QUOTA_EXCEEDED`.
    pub fn of(draft: &Draft, call: &Call, first_refusing_version: i16) -> Self {
        let quotas: Quotas = draft.image().quotas().filter(|record| record.key == Kind::Mutations.key()).collect();
        let (_, user) = split(&call.sender.principal);
        Self {
            quota: quotas.find(Kind::Mutations, user, &call.sender.client_id),
            may_refuse: call.version >= first_refusing_version,
            now: call.now,
            wait: Duration::ZERO,
        }
    }

    /// A client without debt may change a topic of any size, or one larger than its burst could never be made.
    pub fn charge(&mut self, draft: &mut Draft, partitions: usize) -> Result<(), ApiError> {
        let Some((account, rate)) = &self.quota else { return Ok(()) };
        let mut charge = |amount| draft.soft.mutations.charge(account.clone(), amount, *rate, self.now);
        if !self.may_refuse {
            self.wait = charge(partitions as f64);
            return Ok(());
        }
        self.wait = charge(0.0);
        if !self.wait.is_zero() {
            let message = format!("The client is over its controller_mutation_rate of {rate} partitions a second.");
            return Err(ErrorCode::THROTTLING_QUOTA_EXCEEDED.with(message));
        }
        charge(partitions as f64);
        Ok(())
    }

    /// For the response.
    pub fn throttle_time_ms(&self) -> i32 {
        self.wait.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX)
    }
}
