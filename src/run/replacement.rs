//! Repeating a run with engines and models that lie elsewhere, or that are not the pinned ones.
//!
//! A *replacement* is a local file or folder that stands in for an input. If it gives another pin, the run's plan is
//! compiled again, since a case's id and its command both depend on its pins.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Rerun;
use crate::compile::{self, Sources};
use crate::format::{CaseId, EnginePin, Graph, GraphOrigin, InputName, LocalEngine, Pins, RULES_VERSION, Stored};
use crate::inputs::{Cache, DigestSearch, InputStore, Locker, ManifestCheck, PinGap, Presence};
use crate::language::{self, Diagnostics, Plan};
use crate::util::{Context, Error, Progress, Result, files, text};

impl Rerun {
    /// Has the files at `path` stand in for an input of the graph. Nothing is read or executed yet.
    pub fn replace(&mut self, input: &InputName, path: &Path) -> Result<()> {
        let mut path = std::path::absolute(path).cannot("resolve", path)?;
        path.metadata().cannot("read", &path).map_err(|error| error.about(input))?;
        match input {
            InputName::Engine(name) => {
                let plan = self.parse_plan()?;
                let engine = plan.engines.get(name).ok_or_else(cannot_compile)?;
                // As in a plan, a program may be given in place of its folder.
                if path.is_file() {
                    path.pop();
                }
                let (env, custom) = (engine.layer.extras.env.clone(), engine.custom.clone());
                self.inputs.engines.insert(name.clone(), LocalEngine { folder: files::utf8(&path)?, env, custom });
            }
            InputName::Model(name) => {
                self.inputs.models.insert(name.clone(), files::utf8(&path)?);
            }
            InputName::Suite(_) | InputName::Trace(_) | InputName::Text(_) => return Ok(()),
        }
        self.replaced.insert(input.clone());
        Ok(())
    }

    /// Makes sure that each input which the cases need is here or can be fetched. One that is not where the run had
    /// it, or that would have to be downloaded or derived, is first looked for by its digests.
    pub fn locate_inputs(&mut self, cache: &Cache, progress: &dyn Progress) -> Result<()> {
        let search = DigestSearch::new(cache);
        let needed: BTreeSet<InputName> = self.configs().iter().flat_map(|config| config.inputs()).collect();
        for input in needed.difference(&self.replaced.clone()) {
            let pins = &self.graph.pins;
            let kind = pins.engines.get(input.name()).map(EnginePin::kind);
            let presence =
                InputStore::new(cache, &self.inputs, &self.graph.platform, progress).presence(input, kind, pins);
            let found = match input {
                InputName::Engine(name) => self.find_engine(name, &search),
                InputName::Model(_) if matches!(presence, Ok(Some(Presence::Here))) => None,
                InputName::Model(name) => pins.models.get(name).and_then(|pin| search.find_model(pin)),
                InputName::Suite(_) | InputName::Trace(_) | InputName::Text(_) => None,
            };
            match (found, presence) {
                (Some(path), _) => {
                    progress.say(&format!("found {input} by its digest, at {}", path.display()));
                    self.use_found(input, &path)?;
                }
                (None, Err(absent)) => return Err(absent.about(input).help(replacement_help(input))),
                (None, Ok(_)) => {}
            }
        }
        Ok(())
    }

    /// Looks for a local engine, unless it is where the run had it.
    fn find_engine(&self, name: &str, search: &DigestSearch<'_>) -> Option<PathBuf> {
        let (location, pin) = (self.inputs.engines.get(name)?, self.graph.pins.engines.get(name)?);
        let folder = Path::new(&location.folder);
        if folder.is_dir() && search.holds_engine(folder, pin) { None } else { search.find_engine(pin) }
    }

    fn use_found(&mut self, input: &InputName, path: &Path) -> Result<()> {
        match self.inputs.engines.get_mut(input.name()).filter(|_| matches!(input, InputName::Engine(_))) {
            Some(location) => location.folder = files::utf8(path)?,
            // A model may have been found under another name, which is part of its pin.
            None => self.replace(input, path)?,
        }
        Ok(())
    }

    /// Pins the replacements, and compiles the plan again if that changes any pin. This runs the engines that stand in,
    /// and derives again the models that are made from replaced inputs.
    pub fn lock_replacements(&mut self, cache: &Cache, progress: &dyn Progress) -> Result<()> {
        if self.replaced.is_empty() {
            return Ok(());
        }
        let mut plan = self.parse_plan()?;
        let manifest: Pins = serde_json::from_str(&self.manifest_text).map_err(|_| cannot_compile())?;
        let platform = &self.graph.platform;
        // Only a pin that fits the plan was disclosed as the plan would make it again.
        let check = ManifestCheck { plan: &plan, inputs: &self.inputs, manifest: &manifest, platform };
        let mut fitting = self.graph.pins.inputs();
        let unwanted = |input: &InputName| check.find_pin_gap(input) == Some(PinGap::Unwanted);
        let run_only: Vec<InputName> = fitting.iter().filter(|input| unwanted(input)).cloned().collect();
        fitting.retain(|input| !run_only.contains(input));
        if fitting.iter().any(|input| check.find_pin_gap(input).is_some()) {
            return Err(cannot_compile());
        }

        for input in &self.replaced {
            plan.make_local(input, "");
        }
        let mut store = InputStore::new(cache, &self.inputs, platform, progress);
        let mut locker = Locker::new(&plan, &mut store, manifest);
        locker.update.clone_from(&self.replaced);
        for input in self.replaced.iter().chain(&fitting) {
            locker.ensure(input)?;
        }
        let mut pins = locker.pins();
        for (name, pin) in &self.graph.pins.engines {
            let input = InputName::Engine(name.clone());
            if run_only.contains(&input) && !self.replaced.contains(&input) {
                pins.engines.insert(name.clone(), pin.clone());
            }
        }
        let manifest_text = locker.manifest.to_manifest();

        self.announce_replacements(&pins, progress);
        let has_new_pin = self.replaced.iter().any(|input| !pins.have_same_pin(&self.graph.pins, input));
        if has_new_pin {
            self.compile_again(&plan, &pins)?;
            self.manifest_text = manifest_text;
        }
        Ok(())
    }

    /// Says of each replacement whether it has the content that the run pinned.
    fn announce_replacements(&self, pins: &Pins, progress: &dyn Progress) {
        for input in &self.replaced {
            let [then, now] = [&*self.graph.pins, pins].map(|pins| pins.identify(input, &self.graph.platform));
            let (Some((then, old_content)), Some((now, content))) = (then, now) else { continue };
            if content == old_content {
                progress.say(&format!("{input} has the SHA-256 that the run pinned ({})", content.short()));
            } else {
                let (old_content, content) = (old_content.short(), content.short());
                progress.say(&format!("{input} is not the pinned one: {now} ({content}) for {then} ({old_content})"));
            }
        }
    }

    /// Takes the graph that the plan compiles to with these pins, on the machine that the original was compiled for.
    fn compile_again(&mut self, plan: &Plan, pins: &Pins) -> Result<()> {
        let mut diagnostics = Diagnostics::default();
        let host = &self.origin.host;
        let sources = Sources {
            plan,
            pins,
            suites: &self.inputs.suites,
            traces: &self.inputs.traces,
            texts: &self.inputs.texts,
            host,
            skip_unfit: true,
        };
        let graph = compile::compile(sources, &mut diagnostics);
        if diagnostics.errors() > 0 {
            let errors = diagnostics.render("the run's plan", &self.plan_text, false);
            let error = cannot_compile();
            return Err(Error { message: format!("{}\n{}", error.message, errors.trim_end()), ..error });
        }

        let new_ids = new_ids_by_old(&self.graph, &graph).ok_or_else(cannot_compile)?;
        let renamed = |id: &CaseId| new_ids.get(id).copied().unwrap_or(*id);
        for cases in self.subset.cases.iter_mut().chain([&mut self.rerun.skipped]) {
            *cases = cases.iter().map(renamed).collect();
        }
        self.rerun.choices =
            self.rerun.choices.iter().map(|(case, winner)| (renamed(case), winner.as_ref().map(renamed))).collect();
        let replaced = self.replaced.iter().chain(&self.origin.replaced).cloned().collect::<BTreeSet<_>>();
        self.origin =
            GraphOrigin { rules: Some(RULES_VERSION), host: host.clone(), replaced: Vec::from_iter(replaced) };
        self.rerun.graph = Some(self.origin.clone());
        self.graph = Stored::new(graph);
        Ok(())
    }

    /// Reads the plan as the original run's graph was compiled from it.
    fn parse_plan(&self) -> Result<Plan> {
        let mut diagnostics = Diagnostics::default();
        let plan = language::parse(&self.plan_text, &self.variables, &mut diagnostics);
        let mut plan = plan.filter(|_| diagnostics.errors() == 0).ok_or_else(cannot_compile)?;
        for input in &self.origin.replaced {
            plan.make_local(input, "");
        }
        Ok(plan)
    }
}

/// Matches the cases of two graphs by name. Returns `None` unless they have the same cases.
fn new_ids_by_old(old: &Graph, new: &Graph) -> Option<BTreeMap<CaseId, CaseId>> {
    let new_ids: BTreeMap<&str, CaseId> = new.cases.iter().map(|case| (case.name.as_str(), case.id)).collect();
    if new_ids.len() != old.cases.len() {
        return None;
    }
    old.cases.iter().map(|case| Some((case.id, *new_ids.get(case.name.as_str())?))).collect()
}

/// Says how to give an input that a rerun cannot find.
fn replacement_help(input: &InputName) -> String {
    let (flag, value) = if matches!(input, InputName::Engine(_)) { ("--engine", "DIR") } else { ("--model", "FILE") };
    let argument = text::shell_quoted(&[input.name().to_owned()]);
    format!("a run holds only its pin: put it in or below this folder, or pass {flag} {argument}={value}")
}

fn cannot_compile() -> Error {
    Error::invalid("the run's plan does not give its cases with these engines and models")
        .help("`plan extract` restores the plan, so that it can be changed")
}
