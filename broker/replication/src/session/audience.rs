//! What is worth ending a reader's wait for, records aside.

use kraftd_wire::Offset;

/// The offsets in an answer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Told {
    pub high_watermark: Offset,
    pub last_stable: Offset,
    pub log_start: Offset,
}

/// Who waits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Consumer,
    /// It can hear of a commit with the next records.
    Follower,
    /// A follower that serves consumers itself, and must hear of a commit at once.
    ServingFollower,
}

impl Audience {
    pub fn wakes_on_append(self) -> bool {
        self != Self::Consumer
    }

    pub fn wakes_on_commit(self) -> bool {
        self != Self::Follower
    }

    /// Whether it must hear of `offsets` at once, after it was last told `before`.
    pub fn must_hear(self, before: Told, offsets: Told) -> bool {
        let has_new_start = offsets.log_start != before.log_start;
        match self {
            Self::Consumer => false,
            Self::Follower => has_new_start,
            Self::ServingFollower => has_new_start || offsets.high_watermark != before.high_watermark,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn followers_hear_of_a_new_start_at_once_and_of_a_commit_only_if_they_serve() {
        let all = [Audience::Consumer, Audience::Follower, Audience::ServingFollower];
        let before = Told::default();
        let hear = |offsets| all.map(|audience| audience.must_hear(before, offsets));
        assert_eq!(hear(before), [false; 3]);
        assert_eq!(hear(Told { log_start: Offset(1), ..before }), [false, true, true]);
        assert_eq!(hear(Told { high_watermark: Offset(1), ..before }), [false, false, true]);
        assert_eq!(all.map(Audience::wakes_on_append), [false, true, true]);
        assert_eq!(all.map(Audience::wakes_on_commit), [true, false, true]);
    }
}
