//! What a replica whose disk is full does for its partition.

/// The other members of the ISR that could be elected, but for those that are known to be full.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Others {
    pub with_room: usize,
    /// They have not said, and may be dead.
    pub unheard: usize,
    /// Whether another replica leads, and has said that it is full.
    pub leader_is_full: bool,
}

/// How far a replica gets out of the way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stance {
    /// It goes on as any replica does: no write would gain from its going, and reads may need it.
    Stay,
    /// Another replica leads, and this one follows in the ISR, which needs it for its minimum.
    HandOver,
    /// It leaves the ISR, and stays out.
    StandAside,
}

impl Stance {
    /// It leaves only on the word of others. Once it is out, silence does not bring it back.
    pub fn when_full(leads: bool, is_in_isr: bool, others: Others, min_isr: usize) -> Self {
        let counted = if is_in_isr { others.with_room } else { others.with_room + others.unheard };
        // Back in the ISR before a full leader has handed over too, this one could be elected again.
        let awaits_handover = !is_in_isr && others.leader_is_full && others.with_room > 0;
        let is_spare = counted >= min_isr.max(1);
        if is_spare || awaits_handover {
            Self::StandAside
        } else if leads && others.with_room > 0 {
            Self::HandOver
        } else {
            Self::Stay
        }
    }
}

/// The guess that replicas which will not say have room. If all are full it is wrong for each, and they would pass the
/// leadership round for ever, so it takes a replica out of the ISR only once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Guess {
    #[default]
    Unused,
    Leaving,
    Spent,
}

impl Guess {
    /// [`Stance::when_full`], with `withheld` more members of the ISR that will not say.
    pub fn stance(
        &mut self,
        leads: bool,
        is_in_isr: bool,
        mut others: Others,
        withheld: usize,
        min_isr: usize,
    ) -> Stance {
        match self {
            Self::Unused | Self::Leaving => others.with_room += withheld,
            Self::Spent => others.unheard += withheld,
        }
        let stance = Stance::when_full(leads, is_in_isr, others, min_isr);
        let is_leaving = is_in_isr && stance != Stance::Stay;
        *self = match *self {
            Self::Unused if is_leaving && withheld > 0 => Self::Leaving,
            Self::Leaving if !is_leaving => Self::Spent,
            same => same,
        };
        stance
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_leaves_on_a_guess_once_and_stays_out_while_it_can_be_spared() {
        let mut guess = Guess::default();
        let mut look = |is_in_isr, withheld| guess.stance(is_in_isr, is_in_isr, Others::default(), withheld, 2);
        assert_eq!([look(true, 2), look(true, 2), look(false, 2), look(false, 2)], [Stance::StandAside; 4]);
        assert_eq!([look(false, 1), look(true, 1), look(true, 2)], [Stance::Stay; 3]);
        let known = Others { with_room: 1, ..Others::default() };
        assert_eq!(guess.stance(true, true, known, 1, 2), Stance::HandOver);
    }

    #[test]
    fn a_full_replica_leaves_only_an_isr_that_can_take_writes_without_it() {
        let stance = |leads, with_room, min_isr| {
            let others = Others { with_room, unheard: 1, leader_is_full: false };
            Stance::when_full(leads, true, others, min_isr)
        };
        assert_eq!([0, 1, 2].map(|it| stance(true, it, 2)), [Stance::Stay, Stance::HandOver, Stance::StandAside]);
        assert_eq!([0, 1, 2].map(|it| stance(false, it, 2)), [Stance::Stay, Stance::Stay, Stance::StandAside]);
        assert_eq!(stance(true, 0, 0), Stance::Stay);
    }

    #[test]
    fn one_that_has_handed_over_stays_out_until_a_replica_with_room_leads() {
        let stance =
            |leader_is_full| Stance::when_full(false, false, Others { with_room: 1, unheard: 0, leader_is_full }, 2);
        assert_eq!([true, false].map(stance), [Stance::StandAside, Stance::Stay]);
    }

    #[test]
    fn it_returns_when_the_others_are_full_too_and_not_when_they_are_silent() {
        let stance =
            |unheard| Stance::when_full(false, false, Others { with_room: 1, unheard, leader_is_full: false }, 2);
        assert_eq!([0, 1].map(stance), [Stance::Stay, Stance::StandAside]);
    }
}
