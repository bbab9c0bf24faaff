//! Every end-to-end test, in one binary with a module for each area.
//!
//! A test's path picks its suite: `kubernetes::` is a stage of its own, `conformance::` is for
//! `make conformance`, and `long::`, at any depth, runs only in `make e2e`.

#![cfg(test)]

mod admin_tools;
mod alerts;
mod commands;
mod conformance;
mod consumer_groups;
mod damage;
mod deposed_leader;
mod differential;
mod directories;
mod failover;
mod forwarding;
mod kubernetes;
mod limits;
mod logs;
mod manual;
mod migration;
mod mixed;
mod monitoring;
mod quorum;
mod reading_and_writing;
mod recovery;
mod replication;
mod scripts;
mod security;
mod stalled_disk;
mod stored_data;
mod throttles;
mod tls;
mod tool_views;
mod tools;
