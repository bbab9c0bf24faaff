//! Every end-to-end test, in one binary with a module for each area.
//!
//! A test's path picks its suite: `kubernetes::` and `tutorial::` are stages of their own, `conformance::` is for
//! `make conformance`, `dist::` for `make test-dist`, and `long::`, at any depth, runs only in `make e2e`.

#![cfg(test)]

mod admin_calls;
mod admin_tools;
mod alerts;
mod backup;
mod commands;
mod conformance;
mod consumer_groups;
mod damage;
mod deposed_leader;
mod differential;
mod directories;
mod dist;
mod failover;
mod forwarding;
mod from_env;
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
mod share_groups;
mod stalled_disk;
mod stored_data;
mod throttles;
mod tiering;
mod tls;
mod tls_kinds;
mod tool_views;
mod tools;
mod tutorial;
