//! The APIs of delegation tokens. Anyone who has logged in may use them for their own tokens.

use kraftd_protocol::*;

use super::rule::{Guarded, Ruling};
use crate::call::Call;

/// Their handlers check the ACLs for others' tokens, after the way of the login, which counts for super users too.
macro_rules! open_to_all {
    ($($request:ident),*) => {$(
        impl Guarded for $request {
            fn guard(&mut self, _: &Call) -> Ruling<Self::Response> {
                Ruling::Pass
            }
        }
    )*};
}

open_to_all!(
    CreateDelegationTokenRequest,
    DescribeDelegationTokenRequest,
    ExpireDelegationTokenRequest,
    RenewDelegationTokenRequest
);
