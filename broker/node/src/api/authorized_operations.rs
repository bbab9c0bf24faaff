//! The fields of responses that show what a client may do (KIP-430).

/// A field of authorized operations, which has a value only if the request asked for it.
pub(super) fn operations_if(asked: bool, operations: impl FnOnce() -> i32) -> i32 {
    if asked { operations() } else { i32::MIN }
}
