//! The tutorial is followed by running its own blocks, on a Kubernetes that has nothing but the image.
//!
//! An `sh` block must succeed, unless a `text` block follows it: then it must print that.

use std::time::Duration;

use kraftd_e2e::kubernetes::{configured, in_time, registry};
use kraftd_e2e::{Process, Scratch};

use crate::manual::{page, repository};

/// Longer than any `--timeout` on the page.
const STEP_LIMIT: Duration = Duration::from_secs(360);

struct Step {
    commands: String,
    shown: Option<String>,
}

fn steps(page: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for block in page.split("\n```").skip(1).step_by(2) {
        match block.split_once('\n') {
            Some(("sh", commands)) => steps.push(Step { commands: commands.to_owned(), shown: None }),
            Some(("text", shown)) => {
                let step = steps.last_mut().filter(|step| step.shown.is_none());
                step.expect("output follows its commands").shown = Some(shown.to_owned());
            }
            _ => panic!("this block would go untested: {block}"),
        }
    }
    steps
}

/// The words of each line, with kubectl's ages, such as `45s` and `2m3s`, made alike.
fn words(output: &str) -> Vec<Vec<&str>> {
    let is_age = |word: &str| {
        word.starts_with(|it: char| it.is_ascii_digit())
            && word.ends_with(['m', 's'])
            && word.chars().all(|it| it.is_ascii_digit() || "ms".contains(it))
    };
    let alike = |word| if is_age(word) { "AGE" } else { word };
    output.lines().map(|line| line.split_whitespace().map(alike).collect()).collect()
}

impl Step {
    /// A reader would run these again until they show what the page does.
    fn only_reads(&self) -> bool {
        self.commands.lines().all(|line| line.starts_with("kubectl get ") || line.starts_with("kubectl logs "))
    }

    fn take(&self) -> Result<(), String> {
        let scratch = Scratch::create();
        let mut shell = configured("bash");
        shell.args(["-euo", "pipefail", "-c", &self.commands]).current_dir(repository());
        shell.env("REGISTRY", registry()).env("TAG", "dev");
        let shell = Process::spawn(&mut shell, &scratch.path().join("step.log"));
        shell.close_input();
        let status = shell.wait_within(STEP_LIMIT);
        let printed = shell.output();
        match &self.shown {
            Some(shown) if words(shown) != words(&printed) => Err(format!("it printed:\n{printed}\nand not:\n{shown}")),
            None if !status.success() => Err(format!("it ended with {status}:\n{printed}")),
            _ => Ok(()),
        }
    }
}

#[test]
fn each_block_of_the_page_does_what_the_page_says() {
    let steps = steps(&page("docs/tutorial.md"));
    let (image, rest) = steps.split_first().expect("the page has commands");
    // `make test-tutorial` has done this step in its own way, since there is no registry to push to.
    assert!(image.commands.contains("docker push $REGISTRY/kraftd:$TAG"), "{}", image.commands);
    assert!(rest.iter().any(|step| step.shown.is_some()), "the page shows no output");
    for step in rest {
        println!("{}\n", step.commands);
        if step.only_reads() {
            in_time("the page's output is shown", || step.take());
        } else if let Err(failure) = step.take() {
            panic!("{}\n\n{failure}", step.commands);
        }
    }
}
