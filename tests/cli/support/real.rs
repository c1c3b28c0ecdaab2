//! Real engines and a real model, which `plan` itself installs into a cache under `target/`.
//!
//! They need a conda client and, the first time, the network. Without those the tests fail; they never skip.

use std::fs::File;
use std::ops::Deref;
use std::path::Path;

use super::{ROOT, Sandbox};

/// Holds the machine, since engines that spin on two cores would starve each other.
pub struct Real {
    sandbox: Sandbox,
    _turn: File,
}

impl Real {
    /// `p.kdl` is `tests/fixtures/real.kdl` followed by `phases`.
    pub fn new(phases: &str) -> Self {
        let shared = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let turn = File::create(shared.join("real.lock")).unwrap();
        turn.lock().unwrap();
        let mut sandbox = Sandbox::new();
        sandbox.env.retain(|name, _| name == "PLAN_LOCK");
        sandbox.set("PLAN_CACHE", shared.join("cache").to_str().unwrap());
        let declarations = include_str!("../../fixtures/real.kdl").replace("../..", ROOT);
        sandbox.write("p.kdl", declarations + phases);
        sandbox.write("p.manifest.json", include_str!("../../fixtures/real.manifest.json"));
        Self { sandbox, _turn: turn }
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.sandbox.set(name, value);
    }
}

impl Deref for Real {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}
