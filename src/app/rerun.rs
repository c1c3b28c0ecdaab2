//! `plan rerun`: executing a stored run's graph again, and comparing the two runs.
//!
//! The run may be a stranger's, so the user sees all that it would execute, fetch and read before anything starts.
//! A run has several parts if it is a campaign of shards. A `Rerun` holds what is needed to repeat one part,
//! and its configs say how each of its cases is run.

use std::collections::BTreeSet;
use std::mem::discriminant;
use std::path::{Path, PathBuf};

use super::finished_run::{RunBaseline, read_and_show};
use super::folders;
use super::user::User;
use crate::archive::{RunFolder, RunWriter};
use crate::compare::diff::{DiffRules, DiffSide};
use crate::compare::golden::Golden;
use crate::format::{CaseConfig, Host, InputName, Verdict};
use crate::inputs::{Cache, InputStore};
use crate::run::{self, ExistingRun, MachineLock, Rerun, RunRequest, Secrets, preflight};
use crate::util::{Error, Result, text};
use crate::verify::{InspectedRun, RunSet};

pub struct RerunOptions {
    /// The run to repeat: its folder, or a .tar.gz of that.
    pub run: PathBuf,
    /// The folder for the new run. `None` means a new folder in `runs/`.
    pub out: Option<PathBuf>,
    /// Whether to execute the run's commands without asking.
    pub trust: bool,
    /// The local files that stand in for engines and models of the run.
    pub replacements: Vec<(InputName, PathBuf)>,
    /// The rules of the comparison between the two runs.
    pub rules: DiffRules,
}

/// Repeats a sealed run, once the user has seen and trusted what it executes. The user is then shown the new results,
/// and their diff against the old ones.
pub fn rerun(options: &RerunOptions, user: &dyn User) -> Result<Verdict> {
    let original = RunSet::open(&options.run)?;
    let mut reruns = Vec::new();
    for part in original.require_verified()? {
        reruns.push(Rerun::from_original(part)?);
    }
    // This fails unless the run is sealed and has all of its shards.
    let original_results = Golden::from_run(&original)?;
    let out = match &options.out {
        Some(out) => out.clone(),
        None => folders::new_run_folder(&original_results.campaign),
    };
    RunWriter::check_free(&out)?;

    let machine = RerunMachine { host: crate::host::detect()?, cache: Cache::locate()? };
    check_replaced_names(&options.replacements, &reruns)?;
    for rerun in &mut reruns {
        rerun.check_fit(&rerun.configs(), &machine.host)?;
        for (input, path) in &options.replacements {
            if rerun.graph.pins.contains(input) {
                rerun.replace(input, path)?;
            }
        }
        rerun.locate_inputs(&machine.cache, user)?;
    }
    let trusted = disclose_and_ask(&reruns, options, user)?;

    // The machine stays locked until the results have been shown.
    let _machine_lock = MachineLock::wait(user)?;
    for rerun in &mut reruns {
        rerun.lock_replacements(&machine.cache, user)?;
    }
    // Another build may take other flags.
    if !commands_of(&reruns).is_subset(&trusted) {
        user.present("With the engines and models that stand in, the commands are now these.");
        disclose_and_ask(&reruns, options, user)?;
    }
    for (part, rerun) in original.parts.iter().zip(reruns) {
        let folder = match part.shard() {
            Some(shard) if original.sharded => RunFolder::of_shard(&out, shard.number, shard.of).0,
            _ => out.clone(),
        };
        machine.repeat(part, rerun, &folder, user)?;
    }
    let side = DiffSide { golden: &original_results, run: Some(&original) };
    let baseline = RunBaseline { side, rules: &options.rules, is_repeated: true };
    read_and_show(&out, Some(baseline), user)
}

/// The machine on which the run is repeated.
struct RerunMachine {
    host: Host,
    cache: Cache,
}

impl RerunMachine {
    /// Executes the graph of one part of the original run again, and writes the new run to `folder`.
    fn repeat(&self, original: &InspectedRun, rerun: Rerun, folder: &Path, user: &dyn User) -> Result<()> {
        let start = &original.verified_ledger()?.start;
        let mut store = InputStore::new(&self.cache, &rerun.inputs, &self.host.platform, user);
        for warning in preflight::warnings(&rerun.graph, &self.host, &store) {
            user.warn(&warning.message);
        }
        let pins = rerun.graph.pins.to_pins();
        let request = RunRequest {
            name: &start.campaign,
            subset: rerun.subset,
            graph: rerun.graph,
            pins: &pins,
            host: &self.host,
            inputs: &rerun.inputs,
            cache: &self.cache,
            // The cases to skip are those that the original run skipped, which `rerun` lists.
            skip_unfit: false,
            variables: rerun.variables,
            labels: start.labels.clone(),
            plan_text: rerun.plan_text,
            manifest_text: rerun.manifest_text,
            rerun: Some(rerun.rerun),
            secrets: Secrets::default(),
            out: folder.to_owned(),
        };
        run::execute(request, ExistingRun::Nothing, &mut store, user)
    }
}

/// Fails if a replacement is for an engine or a model that the run does not pin.
fn check_replaced_names(replacements: &[(InputName, PathBuf)], reruns: &[Rerun]) -> Result<()> {
    let pinned: BTreeSet<InputName> = reruns.iter().flat_map(|rerun| rerun.graph.pins.inputs()).collect();
    let Some((unknown, _)) = replacements.iter().find(|(input, _)| !pinned.contains(input)) else { return Ok(()) };
    let of_its_kind = pinned.iter().filter(|input| discriminant(*input) == discriminant(unknown));
    let names: Vec<&str> = of_its_kind.map(InputName::name).collect();
    Err(Error::invalid(format!("the run pins no {unknown}")).help(text::suggest_or_list(unknown.name(), &names)))
}

fn commands_of(reruns: &[Rerun]) -> BTreeSet<String> {
    reruns.iter().flat_map(Rerun::configs).map(CaseConfig::describe).collect()
}

/// Shows what the parts would do, and fails unless the user trusts it. Returns the commands that were shown.
fn disclose_and_ask(reruns: &[Rerun], options: &RerunOptions, user: &dyn User) -> Result<BTreeSet<String>> {
    disclose(reruns, user);
    // Only the error is wanted here: this fails if a case needs a secret that is not set in the environment.
    Secrets::default().completed(reruns.iter().flat_map(Rerun::configs))?;
    if !options.trust {
        ask_for_trust(user)?;
    }
    Ok(commands_of(reruns))
}

/// One kind of thing that the user is asked to trust, such as the commands.
struct DisclosedSection {
    heading: &'static str,
    lines: BTreeSet<String>,
}

/// Shows the commands, downloads, paths and secrets that the parts use. Each is listed once, under its heading.
fn disclose(reruns: &[Rerun], user: &dyn User) {
    let mut sections: Vec<DisclosedSection> = Vec::new();
    for rerun in reruns {
        for (heading, lines) in rerun.disclosure(&rerun.configs()) {
            match sections.iter_mut().find(|section| section.heading == heading) {
                Some(section) => section.lines.extend(lines),
                None => sections.push(DisclosedSection { heading, lines }),
            }
        }
    }
    for section in sections {
        if section.lines.is_empty() {
            continue;
        }
        user.present(section.heading);
        for line in section.lines {
            // A line break in a stranger's text must not pass for the end of a command.
            user.present(&format!("  {}", line.replace('\n', "\\n")));
        }
    }
}

/// Fails unless a person agrees that the disclosed commands may run.
fn ask_for_trust(user: &dyn User) -> Result<()> {
    let refusal = Error::invalid("nothing was run, since a run's commands can do all that you can");
    if !user.is_interactive() {
        return Err(refusal.help("read the commands above, and pass --trust"));
    }
    // The end of the input counts as an empty answer, and so as a refusal.
    let answer = user.ask("These run with your rights. Go on? [y/N] ").unwrap_or_default();
    match answer.to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(refusal),
    }
}
