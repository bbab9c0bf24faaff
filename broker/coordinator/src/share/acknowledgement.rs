//! What a member says of the records that it was given, checked for its form.

use std::ops::Range;

use kraftd_wire::{ApiError, ErrorCode, Offset};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AckType {
    /// The offset has no record.
    Gap,
    Accept,
    /// Deliver it again.
    Release,
    /// Never deliver it again.
    Reject,
    /// The member needs more time (KIP-1222).
    Renew,
}

impl AckType {
    /// In the order of their numbers.
    pub const ALL: [Self; 5] = [Self::Gap, Self::Accept, Self::Release, Self::Reject, Self::Renew];

    pub fn name(self) -> &'static str {
        ["gap", "accept", "release", "reject", "renew"][self as usize]
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Acknowledgement {
    pub offsets: Range<Offset>,
    pub kind: AckType,
}

/// Reads one partition's batches, each a first and a last offset with one type for all or a type for each.
/// `is_renewal` is the request's flag, without which it renews nothing.
pub fn acknowledgements<'a>(
    batches: impl Iterator<Item = (Offset, Offset, &'a [i8])>,
    is_renewal: bool,
) -> Result<Vec<Acknowledgement>, ApiError> {
    let invalid = |message: &str| ErrorCode::INVALID_REQUEST.with(message);
    let mut all: Vec<Acknowledgement> = Vec::new();
    for (first, last, types) in batches {
        if first < all.last().map_or(Offset(0), |before| before.offsets.end) || last < first {
            return Err(invalid("Acknowledged offsets must ascend, and batches of them must not overlap."));
        }
        let end = last + 1;
        if types.len() != 1 && (types.is_empty() || types.len() as i64 != end - first) {
            return Err(invalid("A batch must have one acknowledge type, or one for each offset."));
        }
        let mut start = first;
        for run in types.chunk_by(|a, b| a == b) {
            let kind = usize::try_from(run[0]).ok().and_then(|number| AckType::ALL.get(number).copied());
            let kind = kind.ok_or_else(|| invalid("An acknowledge type must be from 0 to 4."))?;
            if kind == AckType::Renew && !is_renewal {
                return Err(invalid("A request that renews locks must have version 2, and set IsRenewAck."));
            }
            let offsets = start..if types.len() == 1 { end } else { start + run.len() as i64 };
            start = offsets.end;
            all.push(Acknowledgement { offsets, kind });
        }
    }
    Ok(all)
}
