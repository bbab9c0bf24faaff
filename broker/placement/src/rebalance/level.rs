//! Evens out replicas or leaders: those of each topic, and then their sums.
//!
//! One at a time passes from the heaviest broker to one that has two fewer, through others if need be.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::board::{Board, Broker, HandOver, Measure, Scope, Topic};

/// What a hand-over may add to the plan.
#[derive(Clone, Copy)]
enum Budget {
    /// No further copy of a replica, or no further partition whose leader changes.
    Nothing,
    Anything,
}

pub fn even_out(board: &mut Board, measure: Measure) {
    // Where a topic leaves a choice, it goes by what the brokers will have once the later topics are even too.
    let mut coming = vec![0; board.brokers().len()];
    for topic in board.topics() {
        coming.iter_mut().zip(forced(board, measure, topic)).for_each(|(sum, change)| *sum += change);
    }
    for topic in board.topics() {
        let changes = forced(board, measure, topic);
        coming.iter_mut().zip(&changes).for_each(|(sum, change)| *sum -= change);
        if changes.iter().any(|&change| change != 0) {
            level(board, measure, Scope::Topic(topic), &coming);
        }
    }
    level(board, measure, Scope::All, &coming);
}

/// What each broker must gain or lose at least, for the topic to be even.
fn forced(board: &Board, measure: Measure, topic: Topic) -> Vec<isize> {
    let counts = Vec::from_iter(board.brokers().map(|it| board.count(measure, Scope::Topic(topic), it)));
    let total: usize = counts.iter().sum();
    let fair = |count: usize| count.clamp(total / counts.len(), total.div_ceil(counts.len()));
    counts.iter().map(|&count| fair(count).cast_signed() - count.cast_signed()).collect()
}

fn level(board: &mut Board, measure: Measure, scope: Scope, coming: &[isize]) {
    for budget in [Budget::Nothing, Budget::Anything] {
        let rules = Rules { measure, scope, budget };
        let mut bookmarks = Bookmarks::new();
        let mut open = Vec::from_iter(board.brokers());
        loop {
            open.sort_by_cached_key(|&broker| {
                let sum = board.count(measure, Scope::All, broker).cast_signed() + coming[broker];
                (board.count(measure, scope, broker), sum, board.bytes(broker))
            });
            let Some(&source) = open.last() else { break };
            let most = board.count(measure, scope, source);
            let light = &open[..open.partition_point(|&broker| board.count(measure, scope, broker) + 2 <= most)];
            if light.is_empty() {
                break;
            }
            if let (Measure::Replicas, Some(rack)) = (measure, board.rack(source))
                && light.iter().all(|&broker| board.rack(broker) != Some(rack))
                && board.is_closed(scope, rack)
            {
                // A search would find the same, after trying every replica of the rack on every broker.
                open.retain(|&broker| board.rack(broker) != Some(rack));
                continue;
            }
            let quick = rules.relay(board, source, &open, light, &mut bookmarks);
            match quick.map_or_else(|| Search::new(board, rules, &open, light).run(source), |chain| Ok(vec![chain])) {
                Ok(chains) => rules.follow(board, source, chains),
                // Nothing leads out of these brokers, and they are even among themselves.
                Err(is_reached) => open.retain(|&broker| !is_reached[broker]),
            }
        }
    }
}

/// Hand-overs, each from the taker of the one before.
type Chain = Vec<HandOver>;

/// For a giver and a taker, how much of the giver's list has been tried. This keeps the cost linear.
type Bookmarks = BTreeMap<(Broker, Broker), usize>;

#[derive(Clone, Copy)]
struct Rules {
    measure: Measure,
    scope: Scope,
    budget: Budget,
}

impl Rules {
    fn allow(self, board: &Board, it: HandOver) -> bool {
        let partition = &board.partitions[it.partition];
        let is_affordable = match (self.budget, self.measure) {
            (Budget::Anything, _) => true,
            (_, Measure::Replicas) => {
                board.is_copied_to(it.partition, it.from) || !board.is_copied_to(it.partition, it.to)
            }
            (_, Measure::Leaders) => partition.planned != partition.present,
        };
        is_affordable
            && match self.measure {
                Measure::Replicas => board.may_move(it),
                Measure::Leaders => {
                    it.from != it.to && board.leads(it.partition, it.from) && board.holds(it.partition, it.to)
                }
            }
    }

    /// Carries out chains from `source`, for as long as it is clearly heavier than their ends.
    fn follow(self, board: &mut Board, source: Broker, chains: Vec<Chain>) {
        let count = |board: &Board, broker| board.count(self.measure, self.scope, broker);
        let before = count(board, source);
        for chain in chains {
            let given = before - count(board, source);
            if chain.last().is_some_and(|last| count(board, last.to) + 2 + 2 * given <= count(board, source)) {
                chain.into_iter().for_each(|hand_over| board.hand_over(hand_over));
            }
        }
    }

    /// A hand-over straight from one to the other.
    fn link(self, board: &Board, from: Broker, to: Broker, bookmarks: &mut Bookmarks) -> Option<HandOver> {
        let tried = bookmarks.entry((from, to)).or_default();
        while let Some(&partition) = board.listed(self.scope, from).get(*tried) {
            let it = HandOver { partition, from, to };
            let is_of_topic = matches!(self.scope, Scope::Topic(_));
            if self.allow(board, it) && (is_of_topic || board.suits_topic(self.measure, it)) {
                return Some(it);
            }
            *tried += 1;
        }
        None
    }

    /// The shortest chain of links to a light broker. It can miss one that a [`Search`] finds, at a far higher cost.
    fn relay(
        self,
        board: &Board,
        source: Broker,
        lightest_first: &[Broker],
        light: &[Broker],
        bookmarks: &mut Bookmarks,
    ) -> Option<Chain> {
        let mut is_reached = vec![false; board.brokers().len()];
        is_reached[source] = true;
        let mut queue = VecDeque::from([(source, Chain::new())]);
        while let Some((from, chain)) = queue.pop_front() {
            for &to in lightest_first {
                if !is_reached[to]
                    && let Some(link) = self.link(board, from, to, bookmarks)
                    && chain.iter().all(|earlier| earlier.partition != link.partition)
                {
                    let longer = [&chain[..], &[link]].concat();
                    if light.contains(&to) {
                        return Some(longer);
                    }
                    is_reached[to] = true;
                    queue.push_back((to, longer));
                }
            }
        }
        None
    }
}

/// A broker that has been given one too many, and is to pass one on.
#[derive(Clone, Copy)]
struct Stop {
    broker: Broker,
    /// The topic that it must be of, and the count of the broker at which the chain entered that topic. The chain may
    /// leave the topic only at a broker that has fewer, or the topic would become less even.
    within: Option<(Topic, usize)>,
    /// The stop before, and the way from there.
    origin: Option<(usize, HandOver)>,
}

/// Tries every partition for a chain of hand-overs that ends at a light broker.
struct Search<'a> {
    board: &'a Board,
    rules: Rules,
    open: &'a [Broker],
    light: &'a [Broker],
    stops: Vec<Stop>,
    is_reached: Vec<bool>,
    /// The highest count with which each broker has been reached within a topic.
    passed: BTreeMap<(Topic, Broker), usize>,
}

impl<'a> Search<'a> {
    fn new(board: &'a Board, rules: Rules, open: &'a [Broker], light: &'a [Broker]) -> Self {
        let mut is_reached = vec![true; board.brokers().len()];
        open.iter().for_each(|&broker| is_reached[broker] = false);
        Self { board, rules, open, light, stops: Vec::new(), is_reached, passed: BTreeMap::new() }
    }

    /// Chains that share no topic, so that none spoils another. Or else which brokers can be reached.
    fn run(mut self, source: Broker) -> Result<Vec<Chain>, Vec<bool>> {
        self.is_reached[source] = true;
        self.stops.push(Stop { broker: source, within: None, origin: None });
        let board = self.board;
        let mut chains = Vec::new();
        let mut taken = BTreeSet::new();
        let mut at = 0;
        while let Some(&stop) = self.stops.get(at) {
            let scope = stop.within.map_or(self.rules.scope, |(topic, _)| Scope::Topic(topic));
            let chain = self.chain_to(at);
            for &partition in board.listed(scope, stop.broker) {
                let partitions = || chain.iter().map(|it| it.partition).chain([partition]);
                let topics = || partitions().map(|it| board.partitions[it].topic);
                if chain.iter().all(|earlier| earlier.partition != partition)
                    && !topics().any(|topic| taken.contains(&topic))
                    && let Some(last) = self.pass_on(at, partition)
                {
                    taken.extend(topics());
                    chains.push([&chain[..], &[last]].concat());
                }
            }
            at += 1;
        }
        if chains.is_empty() { Err(self.is_reached) } else { Ok(chains) }
    }

    /// Notes where the partition can go from a stop. Gives the hand-over that ends a chain, if there is one.
    fn pass_on(&mut self, at: usize, partition: usize) -> Option<HandOver> {
        let Self { board, rules, .. } = *self;
        let Stop { broker: from, within, .. } = self.stops[at];
        let topic = board.partitions[partition].topic;
        let count = |broker| board.count(rules.measure, Scope::Topic(topic), broker);
        let takers = match rules.measure {
            Measure::Replicas => self.open,
            Measure::Leaders => &board.partitions[partition].planned,
        };
        for &to in takers {
            let hand_over = HandOver { partition, from, to };
            if !rules.allow(board, hand_over) {
                continue;
            }
            let origin = Some((at, hand_over));
            let entered = within.map_or_else(|| count(from), |(_, entered)| entered);
            let is_of_sums = matches!(rules.scope, Scope::All);
            if !self.is_reached[to] && (!is_of_sums || count(to) < entered) {
                if self.light.contains(&to) {
                    return Some(hand_over);
                }
                self.is_reached[to] = true;
                self.stops.push(Stop { broker: to, within: None, origin });
            }
            if is_of_sums && count(to) > 0 && self.passed.get(&(topic, to)).is_none_or(|&before| before < entered) {
                self.passed.insert((topic, to), entered);
                self.stops.push(Stop { broker: to, within: Some((topic, entered)), origin });
            }
        }
        None
    }

    fn chain_to(&self, at: usize) -> Chain {
        let origins = std::iter::successors(self.stops[at].origin, |&(before, _)| self.stops[before].origin);
        let mut chain = Vec::from_iter(origins.map(|(_, hand_over)| hand_over));
        chain.reverse();
        chain
    }
}
