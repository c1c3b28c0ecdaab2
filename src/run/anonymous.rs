//! `--anonymous`: keeping the author's home folder, user name and host name out of a run.
//!
//! They are taken out of whatever describes the machine, and out of logs and errors. What a plan asks for and what a
//! model answers cannot change, so the author is told if those hold any of the three.

use std::collections::BTreeSet;
use std::path::Path;

use super::{RunRequest, Secrets, resume};
use crate::archive::{ChainReader, NextLine, RunFolder};
use crate::engine;
use crate::format::{CaseConfig, LaunchStart, RunStart};
use crate::util::anonymous::{HOST_PLACEHOLDER, Identity};
use crate::util::{Error, Result, Sha256, text};

/// Writes `~` for the home folder in the plan and its variables. Fails if that would change what is run.
pub fn hide_home_in_plan(request: &mut RunRequest<'_>, identity: &Identity) -> Result<()> {
    request.plan_text = identity.hide_home(&request.plan_text);
    for value in request.variables.values_mut() {
        *value = identity.hide_home(value);
    }
    let has_home = |text: &str| identity.hide_home(text) != text;
    let recompiled = resume::compile_with(&request.plan_text, &request.variables, request.pins, request);
    let is_unchanged = recompiled.is_some_and(|graph| Sha256::of_json(&graph) == request.graph.digest());
    if !is_unchanged || has_home(request.graph.json()) || has_home(&request.manifest_text) {
        return Err(Error::invalid(
            "the run cannot be anonymous, because its graph or its manifest names your home folder",
        )
        .help("only a `path=` can be hidden; write the plan's other paths relative to the plan"));
    }
    Ok(())
}

pub fn hide_in_start(start: &mut RunStart, identity: &Identity) {
    start.anonymous = true;
    HOST_PLACEHOLDER.clone_into(&mut start.host.topology.name);
    let inputs = &mut start.inputs;
    let folders = inputs.engines.values_mut().map(|engine| &mut engine.folder);
    let paths = folders.chain(inputs.models.values_mut()).chain([&mut inputs.folder]);
    for text in paths.chain(start.steering.values_mut()) {
        *text = identity.hide(text);
    }
}

impl Secrets {
    /// Returns the start of a launch as it is recorded. In an anonymous run its command is bound again, to paths that
    /// name nobody, so that it is still the graph's.
    pub(super) fn anonymous_launch(&self, start: &LaunchStart, config: &CaseConfig) -> LaunchStart {
        let mut start = start.clone();
        let Some(identity) = &self.identity else { return start };
        // A wrapped command begins with `numactl` and its arguments.
        start.argv.truncate(start.argv.len().saturating_sub(engine::launch_argv(config, &start.references).len()));
        for text in start.references.values_mut().chain(start.env.values_mut()).chain(start.argv.first_mut()) {
            *text = identity.hide(text);
        }
        start.argv.extend(engine::launch_argv(config, &start.references));
        start.env.extend(config.command.bind_env(&start.references));
        start
    }
}

/// Searches a finished run for the identity, and returns a warning that says where it is, if it is anywhere.
pub fn find_leftovers(run: &Path, identity: &Identity) -> Result<Option<String>> {
    let folder = RunFolder(run.to_owned());
    let mut places = BTreeSet::new();
    let mut chain = ChainReader::open(&folder.records())?;
    while let NextLine::Entry(entry) = chain.next()? {
        if identity.is_in(&text::to_json(&entry.record)) {
            places.insert(format!("a `{}` record", entry.kind));
        }
        for (role, digest) in entry.files {
            let content = folder.read(digest).map_err(Error::invalid)?.unwrap_or_default();
            if identity.is_in(&String::from_utf8_lossy(&content)) {
                places.insert(format!("the attachment `{role}`"));
            }
        }
    }
    if places.is_empty() {
        return Ok(None);
    }
    let places = Vec::from_iter(places).join(", ");
    Ok(Some(format!("your home folder, user name or host name could not be kept out of {places}")))
}
