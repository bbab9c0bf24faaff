//! `kraftd users`: SCRAM credentials. A password is never a flag, since other users of the machine can read those.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Subcommand;
use kraftd_auth::scram::{ITERATIONS, Mechanism};
use kraftd_client::admin::printable;
use kraftd_wire::ErrorCode;
use ring::rand::SystemRandom;
use serde_json::json;

use crate::input;
use crate::output::{Output, Table, row};
use crate::remote::{Cluster, code_of};

#[derive(Subcommand)]
pub enum Action {
    /// List the users that have a SCRAM password
    #[command(alias = "describe")]
    List {
        /// Only this one
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
    },
    /// Create a user, or change its password. The password is asked for, or read from standard input
    Set {
        /// The user's name
        #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        user: String,
        /// A file whose one line is the password
        #[arg(long, value_name = "FILE")]
        password_file: Option<PathBuf>,
        /// SCRAM-SHA-256 or SCRAM-SHA-512 [default: both, so that no old password stays]
        #[arg(long, value_parser = mechanism)]
        mechanism: Option<Mechanism>,
        /// How often the password is hashed
        #[arg(long, value_name = "COUNT", default_value_t = *ITERATIONS.start(), value_parser = iterations)]
        iterations: i32,
    },
    /// Delete a user's passwords. Its ACLs and quotas stay
    Delete {
        /// The user's name
        #[arg(long, value_name = "NAME")]
        user: String,
        /// SCRAM-SHA-256 or SCRAM-SHA-512 [default: both]
        #[arg(long, value_parser = mechanism)]
        mechanism: Option<Mechanism>,
    },
}

fn mechanism(name: &str) -> Result<Mechanism, &'static str> {
    Mechanism::from_name(&name.to_uppercase()).ok_or("expected SCRAM-SHA-256 or SCRAM-SHA-512")
}

fn iterations(text: &str) -> Result<i32, String> {
    let count = text.parse().ok().filter(|count| ITERATIONS.contains(count));
    count.ok_or_else(|| format!("expected {} to {}", ITERATIONS.start(), ITERATIONS.end()))
}

fn chosen(only: Option<Mechanism>) -> impl Iterator<Item = Mechanism> {
    Mechanism::ALL.into_iter().filter(move |mechanism| only.is_none_or(|only| only == *mechanism))
}

impl Action {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        match self {
            Self::List { user } => list(cluster, user.as_deref(), output).await,
            Self::Set { user, password_file, mechanism, iterations } => {
                ensure!(!user.starts_with("User:"), "Give the user's name without User:, which only ACLs have.");
                let password = read_password(password_file.as_deref())?;
                let mut done = Vec::new();
                for mechanism in chosen(mechanism) {
                    let salt = ring::rand::generate(&SystemRandom::new()).map_err(|_| anyhow!("no random source"))?;
                    let salt: [u8; 32] = salt.expose();
                    let set = cluster.administer(async |it| {
                        it.set_password_with(&user, mechanism, &password, &salt, iterations).await
                    });
                    set.await.with_context(|| format!("cannot set the {} password of {user:?}", mechanism.name()))?;
                    done.push(mechanism.name());
                }
                report("Set", &user, &done, output)
            }
            Self::Delete { user, mechanism } => {
                let mut done = Vec::new();
                for mechanism in chosen(mechanism) {
                    match cluster.administer(async |it| it.delete_password(&user, mechanism).await).await {
                        Ok(()) => done.push(mechanism.name()),
                        Err(error) if code_of(&error) == Some(ErrorCode::RESOURCE_NOT_FOUND) => {}
                        Err(error) => {
                            return Err(
                                error.context(format!("cannot delete the {} password of {user:?}", mechanism.name()))
                            );
                        }
                    }
                }
                ensure!(
                    !done.is_empty(),
                    "{user:?} has no such password. `kraftd users list` shows those that there are."
                );
                report("Deleted", &user, &done, output)
            }
        }
    }
}

async fn list(cluster: &Cluster, only: Option<&str>, output: Output) -> Result<()> {
    let mut users =
        cluster.administer(async |it| it.scram_credentials().await).await.context("cannot list the users")?;
    if let Some(only) = only {
        users.retain(|user, _| user == only);
        ensure!(!users.is_empty(), "There is no user {only:?}. `kraftd users list` shows those that there are.");
    }
    let mut table = Table::new(&["user", "mechanism", "iterations"]);
    for (user, mut credentials) in users {
        credentials.sort_by_key(|(mechanism, _)| mechanism.name());
        credentials.iter().for_each(|(mechanism, iterations)| row!(table, user, mechanism.name(), iterations));
    }
    Ok(table.print(output, "No user has a SCRAM password.")?)
}

fn read_password(file: Option<&Path>) -> Result<String> {
    let text = match file {
        None if std::io::stdin().is_terminal() => ask_for_password()?,
        file => input::read_text(file.unwrap_or(Path::new("-")))?,
    };
    let password = text.trim_end_matches(['\r', '\n']);
    ensure!(!password.is_empty(), "The password is empty. Give it on standard input, or in --password-file.");
    ensure!(!password.contains('\n'), "The password has more than one line.");
    Ok(password.to_owned())
}

fn ask_for_password() -> Result<String> {
    let terminal = console::Term::stderr();
    let ask = |prompt: &str| terminal.write_str(prompt).and_then(|()| terminal.read_secure_line());
    let password = ask("Password: ")?;
    ensure!(ask("Again: ")? == password, "The two passwords differ. Nothing was changed.");
    Ok(password)
}

fn report(verb: &str, user: &str, mechanisms: &[&str], output: Output) -> Result<()> {
    let text = format!("{verb} the password of {} for {}.", printable(user), mechanisms.join(" and "));
    Ok(output.either(text, &json!({"user": user, "mechanisms": mechanisms}))?)
}
