//! What a guard is, and what guards are made of.

use kraftd_protocol::Request;
use kraftd_wire::ErrorCode;

use crate::call::Call;

/// A request's rule of access. It is not consulted for a client whose access is unlimited.
pub(crate) trait Guarded: Request {
    /// Takes out of the request whatever the client may not do.
    fn guard(&mut self, call: &Call) -> Ruling<Self::Response>;
}

/// What becomes of a guarded request.
pub(crate) enum Ruling<Response> {
    Pass,
    Refuse(Response),
    /// It is handled, and its response then gains the refusals, or loses what the client may not see.
    Amend(Box<dyn FnOnce(&mut Response) + Send>),
}

impl<Response> Ruling<Response> {
    pub(super) fn amend(change: impl FnOnce(&mut Response) + Send + 'static) -> Self {
        Self::Amend(Box::new(change))
    }

    /// All or nothing.
    pub(super) fn unless(checked: Result<(), ErrorCode>, refusal: impl FnOnce(ErrorCode) -> Response) -> Self {
        checked.map_or_else(|code| Self::Refuse(refusal(code)), |()| Self::Pass)
    }
}

/// Takes out the items that fail `check`, and gives what `refusal` answers for each.
pub(super) fn sift<Item, Answer>(
    items: &mut Vec<Item>,
    check: impl Fn(&Item) -> Result<(), ErrorCode>,
    refusal: impl Fn(Item, ErrorCode) -> Answer,
) -> Vec<Answer> {
    let mut refusals = Vec::new();
    for item in std::mem::take(items) {
        match check(&item) {
            Ok(()) => items.push(item),
            Err(code) => refusals.push(refusal(item, code)),
        }
    }
    refusals
}

/// A structure of the protocol with these fields, and the others at their defaults.
macro_rules! with {
    ($($path:ident)::+ { $($fields:tt)* }) => {
        $($path)::+ { $($fields)*, ..Default::default() }
    };
}
pub(super) use with;
