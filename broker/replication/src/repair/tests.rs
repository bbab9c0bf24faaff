use super::Refusal::{Compacted, Lacks, Parts, Unreachable};
use super::Standing::{Eligible, InSync, Leader, Outside};
use super::*;

const DAY: Duration = Duration::from_secs(86_400);
const READ: Event = Event::Read { passing: 0 };
const NOT_MENDED: Event = Event::Refused(Lacks);

struct Run {
    repair: Repair,
    situation: Situation,
    now: Instant,
}

impl Run {
    fn new(own: Standing, others: &[Standing]) -> Self {
        let others = others.iter().zip(1..).map(|(&standing, id)| Source { id: NodeId(id), standing }).collect();
        let situation = Situation { own, others, accepts_loss: false, delete_retention: DAY };
        Self { repair: Repair::default(), situation, now: Instant::default() }
    }

    fn source(&self, id: usize) -> Source {
        self.situation.others[id - 1]
    }

    /// The action after the last of the events.
    fn after(&mut self, events: &[Event]) -> Action {
        let actions = events.iter().map(|&event| self.repair.step(event, &self.situation, self.now));
        Vec::from_iter(actions).pop().unwrap()
    }
}

fn needs(need: Need) -> Event {
    Event::Surveyed(Some(need))
}

fn waits_for(action: Action) -> Option<Obstacle> {
    if let Action::Wait(obstacle, _) = action { Some(obstacle) } else { None }
}

#[test]
fn batches_come_from_whoever_has_them_and_the_leader_is_asked_first() {
    let mut run = Run::new(InSync, &[Outside, Leader]);
    assert_eq!(run.after(&[needs(Need::Batches)]), Action::Copy(run.source(2), Need::Batches));
    assert_eq!(run.after(&[Event::Refused(Lacks)]), Action::Copy(run.source(1), Need::Batches));
    assert_eq!(run.after(&[READ]), Action::Swap);
    assert_eq!(run.after(&[Event::Done]), Action::Survey);
    assert_eq!(run.after(&[Event::Surveyed(None)]), Action::Finish);
}

#[test]
fn the_last_replica_in_sync_mends_itself_from_a_follower_that_is_not_eligible() {
    let mut run = Run::new(Leader, &[Outside]);
    assert_eq!(run.after(&[needs(Need::Batches), READ]), Action::Swap);
}

#[test]
fn without_a_whole_copy_nothing_is_swapped_and_no_replica_steps_aside_but_for_a_successor() {
    let standings = [Leader, InSync, Eligible, Outside];
    let refusals = [Unreachable, Lacks, Parts, Compacted];
    for (own, other) in standings.into_iter().flat_map(|own| standings.map(|other| (own, other))) {
        for (need, refusal) in [Need::Batches, Need::CompactedPart].into_iter().flat_map(|it| refusals.map(|r| (it, r)))
        {
            let mut run = Run::new(own, &[other]);
            let mut action = Action::Survey;
            for _ in 0..20 {
                let event = match action {
                    Action::Survey => needs(need),
                    Action::Count(..) | Action::Copy(..) => Event::Refused(refusal),
                    Action::Salvage { .. } => NOT_MENDED,
                    Action::Wait(..) => Event::Done,
                    Action::SwapAndCut if (other, refusal) == (Leader, Parts) => break,
                    Action::HandOver if own == Leader && other != Outside && refusal == Parts => break,
                    _ => panic!("{own:?} does {action:?} after {refusal:?} from {other:?}"),
                };
                action = run.after(&[event]);
            }
        }
    }
}

#[test]
fn a_leader_hands_over_once_a_replica_that_can_lead_is_twice_found_to_end_at_the_damage() {
    let mut run = Run::new(Leader, &[Eligible]);
    let attempt = [needs(Need::Batches), Event::Refused(Parts), NOT_MENDED];
    assert_eq!(waits_for(run.after(&attempt)), Some(Obstacle::NoAnswer));
    run.after(&[Event::Done]);
    assert_eq!(run.after(&attempt), Action::HandOver);
}

#[test]
fn records_are_given_up_only_by_consent_and_once_every_replica_has_answered() {
    for (accepts_loss, refusal, expected) in
        [(false, Lacks, Some(Obstacle::NoCopy)), (true, Unreachable, Some(Obstacle::NoAnswer)), (true, Parts, None)]
    {
        let mut run = Run::new(Leader, &[Outside]);
        run.situation.accepts_loss = accepts_loss;
        let action = run.after(&[needs(Need::Batches), Event::Refused(refusal), NOT_MENDED]);
        assert_eq!(waits_for(action), expected);
        assert_eq!(action == Action::GiveUp, expected.is_none());
    }
}

#[test]
fn an_epoch_is_guessed_only_when_no_other_replica_can_have_the_batch() {
    for (refusal, may_guess) in [(Unreachable, false), (Compacted, false), (Lacks, true), (Parts, true)] {
        let mut run = Run::new(Leader, &[InSync]);
        assert_eq!(run.after(&[needs(Need::Batches), Event::Refused(refusal)]), Action::Salvage { may_guess });
    }
    let mut run = Run::new(Leader, &[InSync]);
    let widened = [needs(Need::Batches), Event::Refused(Compacted), NOT_MENDED, Event::Refused(Lacks)];
    assert_eq!(run.after(&widened), Action::Salvage { may_guess: true });
}

#[test]
fn a_replica_whose_lost_records_the_others_have_deleted_deletes_them_too() {
    let deleted = |start| Event::Refused(Refusal::Deleted(Offset(start)));
    let mut run = Run::new(Leader, &[InSync, InSync, Outside]);
    let events = [needs(Need::Batches), deleted(9), deleted(7), deleted(5), NOT_MENDED];
    assert_eq!(run.after(&events), Action::Trim(Offset(7)));
}

#[test]
fn a_source_that_has_compacted_the_batches_gives_its_whole_compacted_part() {
    let mut run = Run::new(Leader, &[Outside, InSync]);
    let events = [needs(Need::Batches), Event::Refused(Compacted), Event::Refused(Compacted), NOT_MENDED];
    assert_eq!(run.after(&events), Action::Copy(run.source(2), Need::CompactedPart));
}

#[test]
fn a_copy_that_fails_the_proof_is_not_swapped_in_and_the_next_source_is_asked() {
    let mut run = Run::new(InSync, &[Leader, InSync]);
    let events = [needs(Need::CompactedPart), READ, Event::Refused(Lacks)];
    assert_eq!(run.after(&events), Action::Copy(run.source(2), Need::CompactedPart));
}

#[test]
fn a_slow_copy_of_a_compacted_part_is_made_again_until_no_tombstone_has_gone_meanwhile() {
    let mut run = Run::new(Outside, &[InSync, Leader]);
    let copy = Action::Copy(run.source(2), Need::Refresh);
    assert_eq!(run.after(&[needs(Need::Refresh)]), copy);
    run.now += DAY;
    assert_eq!(run.after(&[Event::Read { passing: 3 }]), copy);
    run.now += DAY;
    assert_eq!(run.after(&[Event::Read { passing: 2 }]), copy);
    run.now += DAY;
    assert_eq!(run.after(&[Event::Read { passing: 2 }]), Action::Swap);
}

#[test]
fn with_a_short_delete_retention_no_copy_is_trusted_for_its_speed() {
    let mut run = Run::new(Outside, &[Leader]);
    run.situation.delete_retention = Duration::from_secs(60);
    assert_eq!(run.after(&[needs(Need::Refresh)]), Action::Count(run.source(1), Need::Refresh));
    assert_eq!(run.after(&[Event::Read { passing: 1 }, READ]), Action::Copy(run.source(1), Need::Refresh));
    assert_eq!(run.after(&[READ]), Action::Swap);
}

#[test]
fn a_replica_that_can_be_elected_is_never_refreshed() {
    for own in [InSync, Eligible] {
        let action = Run::new(own, &[Leader]).after(&[needs(Need::Refresh)]);
        assert_eq!(waits_for(action), Some(Obstacle::StillNeeded));
    }
}

#[test]
fn pauses_double_up_to_a_limit() {
    let mut run = Run::new(Leader, &[]);
    let mut pause = || {
        let Action::Wait(_, until) = run.after(&[Event::Failed]) else { panic!("it does not wait") };
        run.after(&[Event::Done]);
        until - run.now
    };
    assert_eq!([pause(), pause()], [FIRST_PAUSE, FIRST_PAUSE * 2]);
    assert_eq!(Vec::from_iter((0..20).map(|_| pause())).pop(), Some(LONGEST_PAUSE));
}

#[test]
fn a_long_outage_delays_neither_the_next_question_nor_a_hand_over_by_much() {
    let mut run = Run::new(Leader, &[Eligible]);
    let mut attempt = |refusal| {
        let action = run.after(&[needs(Need::Batches), Event::Refused(refusal), NOT_MENDED]);
        run.after(&[Event::Done]);
        action
    };
    let after = |pause| Action::Wait(Obstacle::NoAnswer, Instant::default() + pause);
    assert_eq!(Vec::from_iter((0..20).map(|_| attempt(Unreachable))).pop(), Some(after(LONGEST_PAUSE_FOR_AN_ANSWER)));
    assert_eq!([attempt(Parts), attempt(Parts)], [after(FIRST_PAUSE), Action::HandOver]);
}
