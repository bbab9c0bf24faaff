//! Validating the batches of one Produce request, within what it may cost.
//!
//! A small compressed batch can unpack to far more, be stored far larger, or have a thousand records refused, and every
//! batch of a request is checked before the first is appended.

use std::cell::RefCell;

use bytes::Bytes;
use kraftd_wire::ErrorCode;
use kraftd_wire::batch::{self, Rejection, Rules, Scratch, ValidBatch};

use crate::host::Pool;
use crate::shared::Shared;

/// How much more memory than its own size a request may take.
const MAX_GROWTH_BYTES: usize = 256 << 20;
const MAX_UNPACKED_BYTES: usize = 512 << 20;
/// A worker has other clients, so it unpacks only this many times what it has received, within these bounds.
const INLINE_RATIO: usize = 32;
const INLINE_BYTES: [usize; 2] = [256 << 10, 16 << 20];

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

type Verdict = Result<ValidBatch, Rejection>;

/// What is left of a request's bounds, in bytes.
pub(super) struct Allowance {
    held: usize,
    unpacked: usize,
    inline: usize,
}

impl Allowance {
    pub fn new(request_bytes: usize) -> Self {
        let inline = request_bytes.saturating_mul(INLINE_RATIO).clamp(INLINE_BYTES[0], INLINE_BYTES[1]);
        Self { held: request_bytes + MAX_GROWTH_BYTES, unpacked: MAX_UNPACKED_BYTES, inline }
    }

    pub async fn validate(&mut self, shared: &Shared, bytes: Bytes, rules: Rules) -> Verdict {
        self.check_left()?;
        let now_ms = shared.now().unix_ms;
        let validate_within = move |limit| {
            SCRATCH.with_borrow_mut(|scratch| {
                scratch.start_over(limit);
                (batch::validate(bytes.clone(), &rules, now_ms, scratch), scratch.unpacked())
            })
        };
        let (mut verdict, mut unpacked) = validate_within(self.inline);
        if unpacked > self.inline {
            (verdict, unpacked) = shared.blocking(Pool::Unpacking, move || validate_within(Scratch::LIMIT)).await;
        }
        self.spend(&verdict, unpacked);
        verdict
    }

    fn check_left(&self) -> Result<(), Rejection> {
        if self.held > 0 && self.unpacked > 0 {
            return Ok(());
        }
        let message = "The request's batches grow too large once they are unpacked. Send fewer at a time.".into();
        Err(Rejection { code: ErrorCode::MESSAGE_TOO_LARGE, message, record_errors: Vec::new() })
    }

    fn spend(&mut self, verdict: &Verdict, unpacked: usize) {
        self.inline = self.inline.saturating_sub(unpacked);
        self.unpacked = self.unpacked.saturating_sub(unpacked);
        self.held = self.held.saturating_sub(match verdict {
            Ok(batch) => batch.header().size(),
            Err(rejection) => rejection.record_errors.iter().map(|it| size_of_val(it) + it.message.len()).sum(),
        });
    }
}

#[cfg(test)]
mod tests {
    use kraftd_wire::batch::{BatchBuilder, Compression};
    use kraftd_wire::{LeaderEpoch, Offset};

    use super::*;

    #[test]
    fn small_batches_that_unpack_to_much_use_up_a_requests_allowance() {
        let mut builder = BatchBuilder::new(Offset(0), LeaderEpoch::NONE).compression(Compression::Zstd);
        (0..1000).for_each(|_| builder.push(0, None, Some(&[0; 70])));
        let sent = builder.finish();
        let uncompressed = Rules { compression: Some(Compression::None), ..Rules::default() };
        let needs_keys = Rules { compacted: true, ..Rules::default() };
        for rules in [uncompressed, needs_keys] {
            let mut allowance = Allowance { held: 100_000, ..Allowance::new(0) };
            let offer = |()| {
                allowance.spend(&batch::validate(sent.clone(), &rules, 0, &mut Scratch::default()), 0);
                allowance.check_left().err().map(|rejection| rejection.code)
            };
            assert_eq!([(); 2].map(offer), [None, Some(ErrorCode::MESSAGE_TOO_LARGE)]);
        }
    }
}
