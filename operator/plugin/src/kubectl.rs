//! Running kubectl.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The flags that are passed on to it.
#[derive(Args, Default)]
pub struct Kubectl {
    /// As for kubectl
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// As for kubectl
    #[arg(long, global = true)]
    context: Option<String>,
    /// As for kubectl
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<String>,
}

impl Kubectl {
    pub fn command(&self) -> Command {
        let mut command = Command::new("kubectl");
        for (flag, value) in
            [("namespace", &self.namespace), ("context", &self.context), ("kubeconfig", &self.kubeconfig)]
        {
            command.args(value.iter().map(|value| format!("--{flag}={value}")));
        }
        command
    }

    /// What it prints. If it fails, its own words are the error.
    pub fn run(&self, arguments: &[&str], input: &str) -> Result<Vec<u8>> {
        let mut command = self.command();
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().context("cannot run kubectl")?;
        // If it has ended already, its status says why.
        _ = child.stdin.take().map(|mut pipe| pipe.write_all(input.as_bytes()));
        let output = child.wait_with_output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{}", complaint.trim().trim_start_matches("error: "));
        Ok(output.stdout)
    }

    pub fn get<T: DeserializeOwned>(&self, what: &[&str]) -> Result<T> {
        serde_json::from_slice(&self.run(&[&["get", "--output=json"], what].concat(), "")?).context("kubectl's output")
    }

    pub fn list<T: DeserializeOwned>(&self, what: &[&str]) -> Result<Vec<T>> {
        Ok(self.get::<List<T>>(what)?.items)
    }
}

/// kubectl prints every list under the kind `List`, which `k8s-openapi`'s own type refuses.
#[derive(Deserialize)]
struct List<T> {
    items: Vec<T>,
}
