//! Quorums of real replicas on memory disks, in virtual time.

#![cfg(test)]

mod damage;
mod elections;
mod faults;
mod guard;
mod net;
mod reconfiguration;
mod replication;
mod requests;
