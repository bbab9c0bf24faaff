//! The top of the node: a request's way in, the table of APIs, the guards, and the handlers.
//!
//! A handler reads its request, calls the parts that the table gives it, and words the response.

mod acls;
mod add_to_txn;
mod alter_configs;
mod alter_replica_log_dirs;
mod alter_user_scram_credentials;
mod api_versions;
mod authorized_operations;
mod config_resource;
mod controller;
mod delegation_tokens;
mod delete_records;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_log_dirs;
mod describe_producers;
mod describe_topic_partitions;
mod describe_user_scram_credentials;
mod dispatch;
mod end_txn;
mod envelope;
mod fetch;
mod find_coordinator;
mod group_admin;
mod group_members;
mod guards;
mod init_producer_id;
mod list_config_resources;
mod list_offsets;
mod loggers;
mod metadata;
mod metering;
mod offset_commit;
mod offset_fetch;
mod offset_for_leader_epoch;
mod produce;
mod quorum;
mod redirect;
mod roles;
mod share_fetch;
mod share_groups;
mod share_offsets;
mod share_state;
mod streams_groups;
mod table;
mod topic_view;
mod transaction_admin;
mod txn_offset_commit;

pub(crate) use dispatch::Dispatcher;
pub(crate) use roles::ControllerRole;
