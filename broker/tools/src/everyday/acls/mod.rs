//! `kraftd acls`, with the flags of `kafka-acls.sh`.

mod flags;
mod names;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use kraftd_auth::acl::{Filter, Hosts};
use kraftd_client::admin::Acl;

use flags::{Resources, Rights, principal};
use names::{Operation, Pattern, Resource, name};

use crate::output::{Output, Table, count, fail_if_any, note, row};
use crate::remote::Cluster;

#[derive(Subcommand)]
pub enum Action {
    /// List the ACLs on the named resources, or all of them
    List {
        #[command(flatten)]
        resources: Resources,
        /// Only those of this principal; may be repeated
        #[arg(long, value_parser = principal)]
        principal: Vec<String>,
    },
    /// Allow or deny operations
    Add {
        #[command(flatten)]
        resources: Resources,
        #[command(flatten)]
        rights: Rights,
    },
    /// Remove the ACLs that the same flags would add. With no principal, remove all ACLs on the resources
    Remove {
        #[command(flatten)]
        resources: Resources,
        #[command(flatten)]
        rights: Rights,
        /// Needed with no principal, and with the pattern types any and match
        #[arg(long)]
        force: bool,
    },
}

impl Action {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        match self {
            Self::List { resources, principal } => {
                let mut acls = matching(cluster, &resources.filters()).await?;
                acls.retain(|acl| principal.is_empty() || principal.contains(&acl.principal));
                Ok(table(&acls).print(output, "No ACL was found.")?)
            }
            Self::Add { resources, rights } => {
                ensure!(resources.is_exact(), "A new ACL is literal or prefixed. The other pattern types find ACLs.");
                add(cluster, Vec::from_iter(rights.on(&resources)?), output).await
            }
            Self::Remove { resources, rights, force } => {
                let named;
                let filters = if rights.has_principals() || rights.has_operations() || resources.is_empty() {
                    named = rights.on(&resources)?;
                    named.iter().map(Acl::as_filter).collect()
                } else {
                    resources.filters()
                };
                if !(force || (rights.has_principals() && resources.is_exact())) {
                    let found = matching(cluster, &filters).await?;
                    table(&found).print(output, "No ACL matches.")?;
                    ensure!(
                        found.is_empty(),
                        "Nothing was removed. --force removes the {}.",
                        count(found.len(), "ACL")
                    );
                    return Ok(());
                }
                remove(cluster, &filters, output).await
            }
        }
    }
}

async fn matching(cluster: &Cluster, filters: &[Filter<'_>]) -> Result<BTreeSet<Acl>> {
    let mut acls = BTreeSet::new();
    for filter in filters {
        let found = cluster.administer(async |it| it.matching_acls(*filter).await).await;
        acls.extend(found.context("cannot list the ACLs")?);
    }
    Ok(acls)
}

async fn add(cluster: &Cluster, acls: Vec<Acl>, output: Output) -> Result<()> {
    for Acl { host, principal, resource_name, .. } in &acls {
        if let Some((kind, user)) = principal.split_once(':').filter(|(kind, _)| kind.eq_ignore_ascii_case("User")) {
            ensure!(kind == "User", "The principal {principal:?} would match no client. Write User:{user}.");
        }
        ensure!(
            resource_name == "*" || !resource_name.ends_with('*'),
            "A * is a wildcard only on its own. For {resource_name:?}, leave it out, and add \
             --resource-pattern-type prefixed."
        );
        ensure!(
            Hosts::parse(host).is_some(),
            "The host {host:?} would match no client. Give an IP address, a network such as 10.0.0.0/8, or *."
        );
    }
    let verdicts = cluster.administer(async |it| it.create_acls(acls.clone()).await).await?;
    ensure!(verdicts.len() == acls.len(), "the node's answer leaves out some of the ACLs");
    let mut added = BTreeSet::new();
    let mut failures = BTreeSet::new();
    for (acl, verdict) in acls.into_iter().zip(verdicts) {
        match verdict {
            Ok(()) => added.insert(acl),
            Err(error) => failures.insert(format!("cannot add an ACL on {:?}: {error}", acl.resource_name)),
        };
    }
    report("Added", &added, failures, output)
}

async fn remove(cluster: &Cluster, filters: &[Filter<'_>], output: Output) -> Result<()> {
    let mut removed = BTreeSet::new();
    let mut failures = BTreeSet::new();
    for verdict in cluster.administer(async |it| it.delete_matching_acls(filters).await).await? {
        match verdict {
            Ok(acls) => removed.extend(acls),
            Err(error) => _ = failures.insert(format!("cannot remove ACLs: {error}")),
        }
    }
    report("Removed", &removed, failures, output)
}

fn report(verb: &str, acls: &BTreeSet<Acl>, failures: BTreeSet<String>, output: Output) -> Result<()> {
    let summary = format!("{verb} {}.", count(acls.len(), "ACL"));
    table(acls).print(output, &summary)?;
    if output == Output::Table && !acls.is_empty() {
        note(summary);
    }
    fail_if_any(&Vec::from_iter(failures))
}

fn table(acls: &BTreeSet<Acl>) -> Table {
    let mut table =
        Table::new(&["principal", "permission", "operation", "resourceType", "name", "patternType", "host"]);
    for acl in acls {
        let permission = names::permission(acl.permission_type);
        let operation = name(acl.operation, |it: Operation| it as i8);
        let kind = name(acl.resource_type, |it: Resource| it as i8);
        let pattern = name(acl.pattern_type, |it: Pattern| it as i8);
        row!(table, acl.principal, permission, operation, kind, acl.resource_name, pattern, acl.host);
    }
    table
}
