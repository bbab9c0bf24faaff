//! How a replica on a full disk gets out of its partition's way, and comes back.

use crate::stance::{Guess, Others, Stance};

/// What another member of the ISR has said of the disk that holds its replica.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Room {
    Enough,
    Full,
    /// It runs, and does not let this broker describe the cluster.
    Withheld,
    NoAnswer,
}

/// Another member of the ISR that the controller could elect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Candidate {
    pub leads: bool,
    pub room: Room,
}

/// The replica's own place in its partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub leads: bool,
    pub is_in_isr: bool,
    /// At most the number of replicas.
    pub min_isr: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Staying,
    /// The controller has been asked to take it out of the ISR, and has not been seen to.
    Leaving,
    /// It is out of the ISR, and fetches in a way that keeps it so.
    Aside,
}

/// What the replica does after a look at the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Move {
    Stay,
    /// It stands aside, and asks the controller to take it out of the ISR.
    BeginLeaving(Stance),
    /// The same again, since the controller has yet to act.
    KeepLeaving,
    /// It stands aside, and takes the request back, so that it can be elected one day.
    FinishLeaving,
    StayAside,
    /// It no longer stands aside, and takes the request back.
    CancelLeaving,
    /// It no longer stands aside.
    Return,
}

/// One replica, for as long as its disk is full.
#[derive(Debug, Clone, Copy, Default)]
pub struct Yielding {
    state: State,
    guess: Guess,
}

impl Yielding {
    /// Whether the controller has yet to act.
    pub fn is_leaving(&self) -> bool {
        self.state == State::Leaving
    }

    pub fn on_look(&mut self, own: Place, candidates: impl IntoIterator<Item = Candidate>) -> Move {
        let mut others = Others::default();
        let mut withheld = 0;
        for Candidate { leads, room } in candidates {
            match room {
                Room::Enough => others.with_room += 1,
                Room::Full => others.leader_is_full |= leads,
                Room::Withheld => withheld += 1,
                Room::NoAnswer => others.unheard += 1,
            }
        }
        let stance = self.guess.stance(own.leads, own.is_in_isr, others, withheld, own.min_isr);
        if stance == Stance::Stay {
            return self.end();
        }
        let was_leaving = self.is_leaving();
        self.state = if own.is_in_isr { State::Leaving } else { State::Aside };
        match (was_leaving, own.is_in_isr) {
            (false, true) => Move::BeginLeaving(stance),
            (true, true) => Move::KeepLeaving,
            (true, false) => Move::FinishLeaving,
            (false, false) => Move::StayAside,
        }
    }

    /// Its disk has room again, or it has left that disk.
    pub fn end(&mut self) -> Move {
        match std::mem::take(&mut self.state) {
            State::Staying => Move::Stay,
            State::Leaving => Move::CancelLeaving,
            State::Aside => Move::Return,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn look(yielding: &mut Yielding, is_in_isr: bool, rooms: [Room; 2]) -> Move {
        let own = Place { leads: is_in_isr, is_in_isr, min_isr: 2 };
        yielding.on_look(own, rooms.map(|room| Candidate { leads: false, room }))
    }

    #[test]
    fn a_full_leader_asks_until_it_is_out_and_returns_once_it_has_room() {
        let mut yielding = Yielding::default();
        let moves = [true, true, false, false].map(|is_in_isr| look(&mut yielding, is_in_isr, [Room::Enough; 2]));
        let begin = Move::BeginLeaving(Stance::StandAside);
        assert_eq!(moves, [begin, Move::KeepLeaving, Move::FinishLeaving, Move::StayAside]);
        assert_eq!([yielding.end(), yielding.end()], [Move::Return, Move::Stay]);
    }

    #[test]
    fn the_request_is_taken_back_if_the_others_fill_before_the_controller_acts() {
        let mut yielding = Yielding::default();
        assert_eq!(look(&mut yielding, true, [Room::Enough, Room::Full]), Move::BeginLeaving(Stance::HandOver));
        assert!(yielding.is_leaving());
        assert_eq!(look(&mut yielding, true, [Room::Full; 2]), Move::CancelLeaving);
        assert_eq!(look(&mut yielding, true, [Room::NoAnswer; 2]), Move::Stay);
    }

    #[test]
    fn a_guess_is_not_made_twice_while_the_disk_stays_full() {
        let mut yielding = Yielding::default();
        assert_eq!(look(&mut yielding, true, [Room::Withheld; 2]), Move::BeginLeaving(Stance::StandAside));
        assert_eq!(look(&mut yielding, false, [Room::Full; 2]), Move::CancelLeaving);
        assert_eq!(look(&mut yielding, true, [Room::Withheld; 2]), Move::Stay);
    }
}
