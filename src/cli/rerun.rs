//! `plan rerun`

use std::io::IsTerminal;
use std::path::PathBuf;

use super::display::Display;
use super::output;
use crate::domain::{Error, Exit, Result};
use crate::golden::Golden;
use crate::host::Host;
use crate::manifest::{Cache, EnginePin, Item, Store};
use crate::record::Writer;
use crate::run::{Campaign, Replay, Secrets, preflight};
use crate::verify::Inspection;

#[derive(clap::Args)]
pub struct Args {
    /// The run's folder, or a .tar.gz of it
    run: PathBuf,
    /// The folder for the new run [default: runs/CAMPAIGN-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Execute the run's commands without asking
    #[arg(long)]
    trust: bool,
    #[command(flatten)]
    rules: super::diff::Rules,
}

pub fn run(args: &Args) -> Result<Exit> {
    let found = Inspection::of(&args.run)?;
    let (golden, replay, start) = (Golden::of_run(&found)?, Replay::of(&found)?, &found.trusted()?.start);
    let text = |role| found.stored(role).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let (plan_text, manifest_text) = (text("plan")?, text("manifest")?);
    let out = args.out.clone().unwrap_or_else(|| super::run::default_folder(&start.campaign));
    Writer::check_free(&out)?;

    let (host, cache, display) = (Host::detect()?, Cache::locate()?, Display::new());
    let mut store = Store::new(&cache, &replay.inputs, &host.platform, &display);
    let configs = replay.configs(start.subset.cases.as_deref());
    replay.check_fit(&configs, &host)?;
    for item in configs.iter().flat_map(|config| config.items()).collect::<std::collections::BTreeSet<Item>>() {
        let kind = replay.graph.pins.engines.get(item.name()).map(EnginePin::kind);
        store.presence(&item, kind, &replay.graph.pins).map_err(|error| {
            error
                .about(&item)
                .help("a run holds only its pin: put it there, or `plan extract` the plan and change the path")
        })?;
    }
    for (heading, lines) in replay.disclosure(&configs).iter().filter(|(_, lines)| !lines.is_empty()) {
        output::say(heading);
        // A line break in a stranger's text must not pass for the end of a command.
        lines.iter().for_each(|line| output::say(&format!("  {}", line.replace('\n', "\\n"))));
    }
    Secrets::read(configs.iter().copied())?;
    if !args.trust {
        confirm()?;
    }

    preflight::warnings(&replay.graph, &host, &store).iter().for_each(|warning| output::warn(&warning.message));
    let campaign = Campaign {
        name: &start.campaign,
        subset: start.subset.clone(),
        graph: replay.graph,
        host: &host,
        inputs: &replay.inputs,
        cache: &cache,
        skip_unfit: false,
        variables: start.variables.clone(),
        plan_text: &plan_text,
        manifest_text,
        rerun: Some(replay.rerun),
        out,
    };
    super::run::carry_out(campaign, &mut store, &display, Some((&golden, &args.rules)))
}

fn confirm() -> Result<()> {
    let refused = || Error::invalid("nothing was run, since a run's commands can do all that you can");
    if !std::io::stdin().is_terminal() {
        return Err(refused().help("read the commands above, and pass --trust"));
    }
    let answer = output::ask("These run with your rights. Go on? [y/N] ").unwrap_or_default();
    if matches!(answer.to_lowercase().as_str(), "y" | "yes") { Ok(()) } else { Err(refused()) }
}
