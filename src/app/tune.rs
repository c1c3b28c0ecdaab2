//! `plan tune`: writing and running the plan that looks for a model's best settings on this machine.

use std::path::Path;

use super::init::is_server_url;
use super::planless::{PlanOr, PlanlessOptions, choose_engine};
use super::report::ReportedRuns;
use super::user::User;
use crate::format::model_names::shards;
use crate::format::{Setting, Verdict};
use crate::inputs::gguf::ModelShape;
use crate::starter::{EngineOrigin, PlanText, SpaceRequest, TuneGoal};
use crate::telemetry;
use crate::util::{Context, Error, Result, text};

/// This leaves room within ten minutes for checking the model beforehand, and the run afterwards.
const BUDGET: &str = "9m";

/// These say what work is done. Each of their values gets its own winner, since a gain over other work means nothing.
const WORK: [Setting; 8] = [
    Setting::PromptTokens,
    Setting::GenTokens,
    Setting::Depth,
    Setting::Fill,
    Setting::SharedPrefix,
    Setting::Suite,
    Setting::MaxTokens,
    Setting::Trace,
];

pub struct TuneOptions {
    /// A file, or a name on the hub.
    pub model: String,
    pub goal: TuneGoal,
    /// The folder of the engine's programs.
    pub engine: Option<String>,
    pub tolerance: Option<f64>,
    pub shared: PlanlessOptions,
}

/// Searches for the best settings, and returns the report with its verdict.
pub fn tune(options: &TuneOptions, user: &dyn User) -> Result<PlanOr<(ReportedRuns, Verdict)>> {
    let folder = std::env::current_dir().cannot("resolve", ".")?;
    options.shared.answer(write_plan(options, &folder, user)?, &folder, user)
}

fn write_plan(options: &TuneOptions, folder: &Path, user: &dyn User) -> Result<String> {
    if is_server_url(&options.model) {
        return Err(Error::invalid("a server that is already running cannot be given other settings")
            .help("give the model's file, or use `plan capacity` to find the load that the server holds"));
    }
    let mut plan = PlanText::new("tune", folder);
    let engine = choose_engine(options.engine.as_deref(), folder, user)?;
    if options.goal == TuneGoal::Throughput && !engine.has_server {
        return Err(Error::invalid("throughput is measured on a server, and this build has none")
            .help("build its server too, or use --for decode"));
    }
    let takes_folder = engine.adapter.loads_model_from_folder();
    plan.add_engine(engine.adapter.kind(), &engine);
    let model = plan.find_model(&options.model, takes_folder, user)?;
    plan.add_model(Setting::Model, model);
    plan.add_flags(&options.shared.settings, takes_folder, user)?;
    plan.set_default(Setting::Budget, BUDGET);

    let host = crate::host::detect()?;
    let is_for_cpu = engine.origin == EngineOrigin::GenericBuild;
    let gpus = if is_for_cpu { Vec::new() } else { telemetry::describe_machine(&host).gpus };
    let path = Path::new(&options.model);
    let weight_bytes = size_of_all_shards(&options.model);
    let shape = ModelShape::read(path).unwrap_or_default();
    SpaceRequest { goal: options.goal, engine: &engine, host: &host, gpus: &gpus, shape, weight_bytes }
        .add_to(&mut plan);

    if let Some(tolerance) = options.tolerance {
        plan.add_line(format!("tolerance \"{}\"", text::percent(tolerance)));
    }
    let mut line = format!("tune \"{}\"", options.goal.metric().name());
    let varied_work =
        Vec::from_iter(WORK.iter().filter(|setting| plan.values_of(**setting).len() > 1).map(|setting| setting.name()));
    if !varied_work.is_empty() {
        line += &format!(" per=\"{}\"", varied_work.join(","));
    }
    plan.add_line(line);
    Ok(plan.finish())
}

/// Returns `None` unless all of the model's files are on this machine.
fn size_of_all_shards(first_file: &str) -> Option<u64> {
    let size_of = |file: &String| Some(std::fs::metadata(file).ok().filter(|found| found.is_file())?.len());
    shards(first_file).iter().map(size_of).sum()
}
