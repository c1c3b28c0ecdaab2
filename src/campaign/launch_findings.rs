//! The ways in which a launch, or the machine around it, differed from what a case asked for. They are a pure function
//! of the graph and the launch's records, so `verify` finds them again.
//!
//! # Warnings on a case
//!
//! - `crashed-afterwards`: The server crashed after the case was measured.
//! - `not-evicted`: On a host with several nodes, over 10% of the model stayed in the page cache.
//! - `not-cooled`: `cooldown-below` timed out or found no sensor.

use nix::sys::signal::Signal;

use crate::engine;
use crate::format::{
    CaseConfig, CaseOutcome, Cooldown, Host, LaunchStart, Mismatch, Observed, ProcessExit, Setting, SettingValue,
    Settings, Warning,
};

/// Adds to a case's outcome what follows from the start of its launch, and from what the engine was seen to do.
pub fn add_launch_findings(
    outcome: &mut CaseOutcome,
    config: &CaseConfig,
    start: &LaunchStart,
    observed: &Observed,
    host: &Host,
) {
    let (mismatches, warnings) = compare_with_plan(config, observed);
    outcome.mismatches.extend(mismatches);
    outcome.warnings.extend(warnings);
    if let Some(cooldown) = &start.cooldown {
        outcome.warnings.extend(cooldown_warning(&config.settings, cooldown));
    }
    // More than a tenth of the model still cached is a failed eviction, which matters only with several NUMA nodes.
    if let Some(eviction) = &start.eviction
        && eviction.resident_bytes.unwrap_or(0) > eviction.bytes / 10
        && host.nodes.len() > 1
    {
        let message = "the model stayed in the page cache, perhaps on another node; is it in tmpfs, or in use?";
        outcome.warnings.push(Warning::new("not-evicted", message));
    }
}

/// Warns if an engine whose case went well ended by a signal that `plan` does not send.
pub fn exit_warning(exit: &ProcessExit) -> Option<Warning> {
    let is_ours = [Signal::SIGTERM as i32, Signal::SIGKILL as i32].contains(&exit.signal?);
    let message = format!("the server crashed after this case was measured: {exit}");
    if is_ours { None } else { Some(Warning::new("crashed-afterwards", message)) }
}

/// Returns the settings that the engine did not honour, and warnings about those that it may not have.
fn compare_with_plan(config: &CaseConfig, observed: &Observed) -> (Vec<Mismatch>, Vec<Warning>) {
    let mut asked = config.settings.clone();
    if let Some(observed_context) = observed.context {
        // Any context will do if the plan set none, and a server that was already running may have a larger one than
        // the plan set. The observed context then counts as the asked one, so that it gives no mismatch.
        let plan_set_context = config.exact_context;
        // So may one that chooses its own slots, which then share their context.
        let may_be_larger =
            config.remote.is_some() || (config.workload.is_served() && asked.get(Setting::Slots).is_none());
        let is_large_enough = observed_context >= asked.int_or_zero(Setting::Context);
        if !plan_set_context || (may_be_larger && is_large_enough) {
            asked.set(Setting::Context, SettingValue::Int(observed_context));
        }
    }
    engine::compare(&asked, &config.binding, observed)
}

/// Warns if the plan set a temperature, and the machine was not seen to reach it.
fn cooldown_warning(settings: &Settings, cooldown: &Cooldown) -> Option<Warning> {
    let target = settings.number(Setting::CooldownBelow)?;
    let message = match cooldown.celsius {
        None => "`cooldown-below` found no temperature sensor".to_owned(),
        Some(celsius) if celsius > target => {
            format!("a launch began above {target} °C, at the end of `cooldown-timeout`")
        }
        Some(_) => return None,
    };
    Some(Warning::new("not-cooled", message))
}
