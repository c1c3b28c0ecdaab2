//! A git repository of an engine, whose commits build a stand-in llama-bench of a chosen speed.

use super::{NEW_HELP, Sandbox};

/// The declaration of that engine, with a model and defaults for it. The build line notes each build in `builds.log`.
pub fn plan_from_git(sandbox: &Sandbox, rev: &str) -> String {
    let log = sandbox.path("builds.log").display().to_string();
    format!(
        r#"engine "e" kind="llama.cpp" git="repo" rev="{rev}" {{ build "cat step >> {log} && sh build.sh"; }}
model "m" path="m.bin"
defaults {{ workload "bench"; engine "e"; model "m"; launches 2; repetitions 2; prompt-tokens 100; gen-tokens 10 }}
"#
    )
}

/// Like a real build, this writes the path of its own tree into the program.
const BUILD_SCRIPT: &str = r#"set -e
grep -q '^[0-9]*$' step || { echo "step:1: error: expected a number"; exit 2; }
mkdir -p build/bin
cp step build/step
printf '#!/bin/sh\nSTEP_NS=$(cat %s/build/step) exec %s/source/llama-bench "$@"\n' "$PWD" "$PWD" > build/bin/llama-bench
chmod +x build/bin/llama-bench
"#;

impl Sandbox {
    /// Makes the repository `repo`, whose branch `main` has no commit yet, and the model `m.bin`.
    pub fn with_repository() -> Self {
        let sandbox = Self::new();
        sandbox.tool("git init --quiet --initial-branch=main repo");
        sandbox.stand_in("repo/source", NEW_HELP);
        sandbox.write("repo/build.sh", BUILD_SCRIPT);
        sandbox.write("m.bin", "weights");
        sandbox
    }

    /// Commits all changes, with `step` as the nanoseconds of a repetition. One that is no number does not build.
    pub fn commit(&self, step: &str, message: &str) -> String {
        self.write("repo/step", format!("{step}\n"));
        self.tool("git -C repo add --all");
        let identity = "-c user.name=plan -c user.email=plan@example.invalid -c commit.gpgsign=false";
        self.tool(&format!("git -C repo {identity} commit --quiet --allow-empty --message '{message}'"));
        self.tool("sh -c 'git -C repo rev-parse HEAD > head'");
        self.read("head").trim().to_owned()
    }
}
