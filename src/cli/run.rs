//! `plan run`

use std::path::PathBuf;
use std::time::SystemTime;

use globset::Glob;

use super::display::Display;
use super::output;
use super::project::{PlanArgs, Project};
use crate::diff::{self, Pairs};
use crate::domain::{Error, Exit, Result, text};
use crate::golden::Golden;
use crate::graph::{Case, Graph};
use crate::host::Host;
use crate::manifest::{self, Gap, Locker, Store};
use crate::record::{Subset, Writer};
use crate::report::{self, Report};
use crate::run::{self, Campaign, Secrets, preflight};

#[derive(clap::Args)]
#[command(mut_group("rules", |rules| rules.requires("golden")))]
pub struct Args {
    #[command(flatten)]
    plan: PlanArgs,
    /// The folder for the run [default: runs/CAMPAIGN-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Run only the cases whose name or phase matches; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Skip cases that this host cannot place or hold in memory
    #[arg(long)]
    skip_unfit: bool,
    /// Fail instead of locking what has no pin
    #[arg(long)]
    locked: bool,
    /// Then diff the run against this golden file
    #[arg(long, value_name = "FILE")]
    golden: Option<PathBuf>,
    #[command(flatten)]
    rules: super::diff::Rules,
}

pub fn run(args: &Args) -> Result<Exit> {
    let project = Project::load(&args.plan)?;
    let golden = args.golden.as_deref().map(Golden::open).transpose()?;
    let host = Host::detect()?;
    let display = Display::new();
    let mut store = Store::new(&project.cache, &project.inputs, &host.platform, &display);

    // All that can be refused is refused before anything is downloaded or started.
    let (draft, _) = project.compile(&project.survey(&host).usable(), &host, args.skip_unfit)?;
    let chosen = choose(&draft, &args.only)?;
    let runnable = || chosen.iter().flat_map(|case| case.configs());
    Secrets::read(runnable())?;
    if let Some(out) = &args.out {
        Writer::check_free(out)?;
    }
    let mut needed = Vec::new();
    runnable()
        .flat_map(|config| config.items())
        .for_each(|item| manifest::inputs_first(&project.plan, &item, &mut needed));
    let mut gaps = project.gaps(&draft, &host);
    gaps.retain(|(item, _)| needed.contains(item));
    for (item, _) in &gaps {
        store.presence(item, project.kind_of(item), &draft.pins).map_err(|error| error.about(item))?;
    }
    project.refuse_gaps(&gaps, |gap| matches!(gap, Gap::Stale(_)) || (args.locked && gap != Gap::Unwanted))?;

    let mut locker = Locker::new(&project.plan, &mut store, project.manifest.clone());
    locker.keep_existing = true;
    let locked = gaps.iter().try_for_each(|(item, _)| locker.ensure(item));
    let (manifest, pins) = (locker.manifest.clone(), locker.pins());
    project.save(&manifest)?;
    locked?;

    let (graph, diagnostics) = project.compile(&pins, &host, args.skip_unfit)?;
    display.clear();
    project.source.show(&diagnostics);
    preflight::warnings(&graph, &host, &store).iter().for_each(|warning| output::warn(&warning.message));
    let ids = choose(&graph, &args.only)?.iter().map(|case| case.id).collect();
    let out = args.out.clone().unwrap_or_else(|| default_folder(&project.name));
    let campaign = Campaign {
        name: &project.name,
        subset: Subset { only: args.only.clone(), cases: (!args.only.is_empty()).then_some(ids) },
        graph,
        host: &host,
        inputs: &project.inputs,
        cache: &project.cache,
        skip_unfit: args.skip_unfit,
        variables: project.plan.variables.clone(),
        plan_text: &project.source.text,
        manifest_text: manifest.to_manifest(),
        rerun: None,
        out,
    };
    carry_out(campaign, &mut store, &display, golden.as_ref().map(|golden| (golden, &args.rules)))
}

/// Runs it, shows the results, and diffs them if there is something to diff against.
pub fn carry_out(
    campaign: Campaign<'_>,
    store: &mut Store<'_>,
    display: &Display,
    against: Option<(&Golden, &super::diff::Rules)>,
) -> Result<Exit> {
    let out = campaign.out.clone();
    let (ledger, hash) = run::execute(campaign, store, display)?;
    display.clear();
    output::say(&format!("the run is in {}\n", out.display()));
    output::data(&report::table(&Report::of(&ledger, ledger.results(), Some(hash))))?;
    let mut exit = Exit::Ok;
    if let Some((golden, rules)) = against {
        let diff = diff::compare(&Pairs::between(golden, &Golden::open(&out)?), &rules.options())?;
        output::data(&format!("\n{}", report::diff::table(&diff)))?;
        exit = diff.verdict.exit();
    }
    // A golden says which failures are expected, and the diff has reported any other.
    let failed = ledger.case_counts().failed;
    if failed == 0 || against.is_some_and(|(golden, _)| golden.blessed) {
        return Ok(exit);
    }
    if against.is_some() {
        output::say(&format!("{} did not go well, whatever the diff says", text::count(failed, "case")));
    }
    Ok(Exit::Finding)
}

fn choose<'g>(graph: &'g Graph, patterns: &[String]) -> Result<Vec<&'g Case>> {
    let mut chosen = vec![patterns.is_empty(); graph.cases.len()];
    for pattern in patterns {
        let glob = Glob::new(pattern).map_err(|error| Error::invalid(format!("--only: {error}")))?.compile_matcher();
        let matches =
            |case: &Case| case.name == *pattern || glob.is_match(&case.name) || glob.is_match(&case.key.phase);
        if !graph.cases.iter().any(matches) {
            let example = graph.cases.first().map_or("", |case| &case.name);
            return Err(Error::invalid(format!("--only `{pattern}` matches no case"))
                .help(format!("names look like `{example}`; `plan check` lists them")));
        }
        chosen.iter_mut().zip(&graph.cases).for_each(|(chosen, case)| *chosen |= matches(case));
    }
    // A best-of case needs the cases that it ranks.
    let choices =
        graph.cases.iter().zip(&chosen).filter(|(_, chosen)| **chosen).filter_map(|(case, _)| case.choice.as_ref());
    let ranked: std::collections::BTreeSet<_> =
        choices.flat_map(|choice| &choice.candidates).map(|candidate| candidate.source).collect();
    chosen.iter_mut().zip(&graph.cases).for_each(|(chosen, case)| *chosen |= ranked.contains(&case.id));
    Ok(graph.cases.iter().zip(chosen).filter_map(|(case, chosen)| chosen.then_some(case)).collect())
}

pub fn file_name(campaign: &str) -> String {
    text::shorten(campaign, 40).chars().map(|c| if c.is_alphanumeric() || c == '_' { c } else { '-' }).collect()
}

pub fn default_folder(campaign: &str) -> PathBuf {
    let name = file_name(campaign);
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace([':', '-'], "");
    let mut folder = PathBuf::from(format!("runs/{name}-{time}"));
    while folder.exists() {
        folder.as_mut_os_string().push("+");
    }
    folder
}
