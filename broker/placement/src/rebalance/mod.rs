//! Moves replicas off leaving brokers, and spreads them over the rest.
//!
//! In order of importance: racks apart; each topic's replicas even, and their sums; each topic's leaders even, and their
//! sums; bytes even. No stage undoes the work of one before it, and each first re-aims what is moving anyway. So a plan
//! that has been carried out, even in parts, leads to an empty one.

mod board;
mod level;
mod swaps;
#[cfg(test)]
mod tests;

use board::{Board, Measure};
use kraftd_wire::NodeId;

use crate::Candidate;

/// A partition as it is.
#[derive(Debug, Clone, Copy)]
pub struct Weighed<'a> {
    pub topic: &'a str,
    /// Its preferred leader first.
    pub replicas: &'a [NodeId],
    /// The size of one replica.
    pub bytes: u64,
    /// It counts towards its brokers' load, but cannot be changed now.
    pub pinned: bool,
}

/// A partition, by its position among those given, and its new replicas.
pub type Move = (usize, Vec<NodeId>);

/// Takes each partition off all brokers other than `brokers` at once, and moves nothing else. One with more replicas
/// than there are `brokers` stays as it is.
pub fn drain(brokers: &[Candidate], partitions: &[Weighed]) -> Vec<Move> {
    let mut board = Board::new(brokers, partitions);
    board.evacuate();
    board.moves()
}

/// As [`drain`], and evens out `brokers`. The most important moves come first.
pub fn rebalance(brokers: &[Candidate], partitions: &[Weighed]) -> Vec<Move> {
    let mut board = Board::new(brokers, partitions);
    board.evacuate();
    board.part_racks();
    loop {
        level::even_out(&mut board, Measure::Replicas);
        level::even_out(&mut board, Measure::Leaders);
        // A swap can open a way that the stages before it did not have.
        if !swaps::for_leaders(&mut board) && !swaps::for_bytes(&mut board) {
            return board.moves();
        }
    }
}
