//! `plan capacity`: writing and running the plan that asks how much load a running server holds.

use std::path::{Path, PathBuf};

use super::planless::{PlanOr, PlanlessOptions};
use super::report::ReportedRuns;
use super::user::User;
use crate::format::{Setting, Verdict, Workload};
use crate::language::quoted;
use crate::starter::{GivenServer, PlanText};
use crate::util::{Context, Error, Result};

pub struct CapacityOptions {
    pub url: String,
    /// What reports call the server.
    pub engine: String,
    pub model: Option<String>,
    /// The setting to search. `None` lets the other flags decide.
    pub searched: Option<Setting>,
    pub from: Option<f64>,
    pub to: Option<f64>,
    /// These two are percentages, as they were typed.
    pub meet: Option<String>,
    pub precision: Option<String>,
    pub metrics_url: Option<String>,
    pub api_key_env: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub shared: PlanlessOptions,
}

/// Searches for the server's capacity, and returns the report with its verdict. That no load holds is no error.
pub fn capacity(options: &CapacityOptions, user: &dyn User) -> Result<PlanOr<(ReportedRuns, Verdict)>> {
    let folder = std::env::current_dir().cannot("resolve", ".")?;
    options.shared.answer(write_plan(options, &folder, user)?, &folder, user)
}

fn write_plan(options: &CapacityOptions, folder: &Path, user: &dyn User) -> Result<String> {
    let mut plan = PlanText::new("capacity", folder);
    plan.add_flags(&options.shared.settings, false, user)?;
    if Setting::OBJECTIVES.iter().all(|slo| plan.value_of(*slo).is_none()) {
        return Err(Error::invalid("a capacity needs an objective")
            .help("add --slo-ttft 500ms, --slo-tpot 50ms or --slo-response 10s"));
    }
    add_server(&mut plan, options)?;
    plan.set_default(Setting::Workload, plan.workload_of_files().unwrap_or(Workload::Synthetic));

    let searched = options.searched.unwrap_or(match plan.value_of(Setting::Load) {
        None | Some("recorded") if plan.value_of(Setting::Trace).is_some() => Setting::Speed,
        Some("closed") => Setting::Concurrency,
        _ => Setting::Rate,
    });
    if searched == Setting::Rate {
        // Users who do not know of each other arrive like this, and it is harder on a server than even gaps.
        plan.set_default(Setting::Load, "poisson");
    }
    let mut line = format!("capacity \"{searched}\"");
    for (name, load) in [("from", options.from), ("to", options.to)] {
        line.extend(load.map(|load| format!(" {name}={load}")));
    }
    for (name, share) in [("meet", &options.meet), ("precision", &options.precision)] {
        line.extend(share.as_ref().map(|share| format!(" {name}={}", quoted(share))));
    }
    plan.add_line(line);
    Ok(plan.finish())
}

fn add_server(plan: &mut PlanText<'_>, options: &CapacityOptions) -> Result<()> {
    let given = GivenServer {
        address: &options.url,
        key_variable: options.api_key_env.as_deref(),
        ca_file: options.ca_file.as_deref(),
        model: options.model.as_deref(),
    };
    let metrics = options.metrics_url.as_ref().map(|url| format!(" metrics-url={}", quoted(url)));
    plan.add_server(&options.engine, &given, &metrics.unwrap_or_default())?;
    Ok(())
}
