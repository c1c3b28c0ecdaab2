//! The files that the first release wrote, and what the binary under test makes of them.
//!
//! tests/corpus/README.md says what the corpus holds, and which of these tests may ever change.

mod continuing;
mod format_2;
mod html;
mod json;
mod outputs;
mod readers;
mod requests;
mod surface;

use std::fs::{self, File};

use flate2::read::GzDecoder;

use crate::support::{ROOT, Sandbox};

/// The names of the stored runs. They are listed, so that a run that is lost fails its tests.
const RUNS: [&str; 23] = [
    "bench",
    "command",
    "failures",
    "gate",
    "import-aiperf",
    "import-contradicted",
    "import-llama-bench-json",
    "import-llama-bench-md",
    "import-llama-benchy-csv",
    "import-mapped",
    "import-vllm-bench",
    "killed",
    "real",
    "rerun",
    "resumed",
    "running",
    "servers",
    "shards",
    "slower",
    "stopped",
    "synthetic",
    "tasks",
    "torn",
];

fn stored(name: &str) -> String {
    format!("{ROOT}/tests/corpus/format-1/{name}")
}

fn unpack(sandbox: &Sandbox, archive: &str, folder: &str) {
    let file = File::open(stored(archive)).expect(archive);
    tar::Archive::new(GzDecoder::new(file)).unpack(sandbox.path(folder)).unwrap();
}

/// Returns a copy of the folder in which the corpus was written: its plans, manifests, inputs and goldens, and the
/// given runs under `runs`.
fn project(runs: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    unpack(&sandbox, "project.tar.gz", "");
    for run in runs {
        unpack(&sandbox, &format!("runs/{run}.tar.gz"), "runs");
    }
    for golden in fs::read_dir(stored("goldens")).unwrap() {
        let golden = golden.unwrap();
        sandbox.write(&format!("goldens/{}", golden.file_name().display()), fs::read(golden.path()).unwrap());
    }
    sandbox
}

/// Runs the commands, and returns everything that they tell a person.
fn prose_of(sandbox: &Sandbox, commands: &[impl AsRef<str>]) -> String {
    let mut transcript = String::new();
    for command in commands {
        let outcome = sandbox.plan(command.as_ref());
        transcript += &format!("$ plan {}\n{}", command.as_ref(), outcome.stdout);
        for line in outcome.stderr.lines() {
            transcript += &format!("stderr: {line}\n");
        }
        transcript.push('\n');
    }
    transcript
}

/// Runs commands that print JSON, and returns what they tell a program: the exit code, and the data without its prose.
fn data_of(sandbox: &Sandbox, commands: &[impl AsRef<str>]) -> String {
    let mut transcript = String::new();
    for command in commands {
        let outcome = sandbox.plan(command.as_ref());
        assert!(!outcome.stdout.is_empty(), "`plan {}` printed no data: {}", command.as_ref(), outcome.stderr);
        let (code, data) = (outcome.code.unwrap(), json::outline(outcome.json()));
        transcript += &format!("$ plan {}\nexit code {code}\n{data}\n", command.as_ref());
    }
    transcript
}

/// Returns the command once for each stored run, with the run's folder in place of `RUN`.
fn for_every_run(command: &str) -> Vec<String> {
    let mut commands = Vec::new();
    for run in RUNS {
        commands.push(command.replace("RUN", &format!("runs/{run}")));
    }
    commands
}
