//! The log through its public interface, on a disk in memory.

#![cfg(test)]

mod answers;
mod compaction;
mod crashes;
mod damage;
mod excerpts;
mod fixture;
mod producers;
mod reading;
mod rebuild;
mod recovery;
mod replication;
mod restores;
mod retention;
mod tiering;
