//! The id of a case, and the digests that stand for its inputs (engines, models and suites) in that id.
//!
//! Runs store these ids. So every tuple that is hashed here, and the wording of every declaration, is a stored format:
//! a change to any of them gives the same plan other ids.

use std::collections::BTreeMap;

use crate::format::{CaseConfig, CaseId, CaseKey, Extras, InputName, Pins, StoredPins};
use crate::language::{Conda, Derivation, EngineSource, ModelSource, Plan, made_from};
use crate::util::Sha256;

/// Computes the ids of a plan's cases.
pub struct CaseIdentifier<'a> {
    plan: &'a Plan,
    pins: StoredPins,
    /// The digest of each input that a case has used so far, so that none is computed again for the next case.
    known_digests: BTreeMap<InputName, Sha256>,
}

impl<'a> CaseIdentifier<'a> {
    pub fn new(plan: &'a Plan, pins: &Pins) -> Self {
        Self { plan, pins: StoredPins::new(pins.clone()), known_digests: BTreeMap::new() }
    }

    /// Computes a case's id. That is a hash of its key, its binding, its inputs, its extras (`args`, `env` and the
    /// like, with those of its engine), and the running server that it uses, if any.
    pub fn case_id(&mut self, key: &CaseKey, config: &CaseConfig, extras: &Extras) -> CaseId {
        let mut input_digests = Vec::new();
        for input in config.inputs() {
            input_digests.push(self.remembered_digest(input));
        }
        // The shape of this tuple is a stored format.
        CaseId(Sha256::of_json(&(key, &config.binding, input_digests, extras, &config.remote)))
    }

    /// Returns an input's digest, and computes it only the first time.
    fn remembered_digest(&mut self, input: InputName) -> Sha256 {
        if let Some(digest) = self.known_digests.get(&input) {
            return *digest;
        }
        let digest = self.compute_digest(&input);
        self.known_digests.insert(input, digest);
        digest
    }

    /// Returns the digest of an input's pin. For an input without a pin, it hashes the declaration together with the
    /// digests of the inputs that it is made from.
    fn compute_digest(&self, input: &InputName) -> Sha256 {
        if let Some(digest) = self.pins.digest(input) {
            return digest;
        }
        let mut source_digests = Vec::new();
        for source in made_from(self.plan, input) {
            source_digests.push(self.compute_digest(&source));
        }
        // The shape of this tuple is a stored format.
        Sha256::of_json(&(describe_declaration(self.plan, input), source_digests))
    }
}

/// Says in one line where the plan gets an input from. The line is empty if the plan does not declare the input.
pub fn describe_declaration(plan: &Plan, input: &InputName) -> String {
    match input {
        InputName::Engine(name) => match plan.engines.get(name) {
            Some(engine) => describe_engine(&engine.source),
            None => String::new(),
        },
        InputName::Model(name) => match plan.models.get(name) {
            Some(model) => describe_model(&model.source),
            None => String::new(),
        },
        InputName::Suite(path) | InputName::Trace(path) | InputName::Text(path) => path.clone(),
    }
}

fn describe_engine(source: &EngineSource) -> String {
    match source {
        EngineSource::Conda(packages) => describe_packages(packages),
        EngineSource::Git(git) => match &git.build {
            Some(line) => format!("{} of {}, built with {line}", git.rev, git.repository),
            None => format!("{} of {}", git.rev, git.repository),
        },
        EngineSource::Pypi { specs, python } => {
            format!("{} for Python {}", specs.join(" "), python.as_deref().unwrap_or("3"))
        }
        EngineSource::Image { name, programs } => format!("{name}{}", programs.as_deref().unwrap_or_default()),
        EngineSource::Running { url, .. } => url.clone(),
        EngineSource::Local { path, .. } => path.clone(),
    }
}

fn describe_model(source: &ModelSource) -> String {
    match source {
        ModelSource::Hub { repo, revision, patterns } => {
            let description = format!("{repo}@{revision} {}", patterns.join(" "));
            description.trim_end().to_owned()
        }
        ModelSource::Running { name } => name.clone(),
        ModelSource::Local { path } => path.clone(),
        ModelSource::Derived { from, by: Derivation::Quantize { to, with, imatrix } } => {
            let matrix = imatrix.as_ref().map(|name| format!(" and the importance matrix {name}")).unwrap_or_default();
            format!("{from} quantised to {to} with {with}{matrix}")
        }
        ModelSource::Derived { from, by: Derivation::Script { path, command, tools } } => {
            let description = format!("{from} through {path} as {command:?}");
            match tools {
                Some(packages) => format!("{description} with {}", describe_packages(packages)),
                None => description,
            }
        }
    }
}

fn describe_packages(packages: &Conda) -> String {
    format!("{} from {}", packages.specs.join(" "), packages.channel)
}
