//! Reading an engine's attached log again, and holding the observed settings of its launch against it.

use super::cited::Cited;
use super::coverage::{Derivable, Trusted};
use super::rules_age::RulesAge;
use super::share::StatedShare;
use crate::campaign::RecordFault;
use crate::format::{LaunchEnd, Observed, Warning, Work, Workload};

/// The fields that the kernel gives, and no log.
const FROM_THE_KERNEL: [&str; 2] = ["cpus", "memory"];

/// Checks the launch's observed settings. Returns the warnings that its logs call for.
pub fn check(share: &StatedShare<'_>, end: &LaunchEnd, cited: &mut Cited<'_>) -> Result<Vec<Warning>, RecordFault> {
    let config = &share.case.config;
    let Some(adapter) = share.adapter() else { return Ok(Vec::new()) };
    let has_server = config.starts_a_server();
    // What a server of the user's own says depends on which engine it turns out to be.
    if config.remote.is_some() || config.starts_a_custom_server() {
        return Ok(Vec::new());
    }
    let is_lone_tool = config.workload == Workload::Command && !has_server;
    let role = if is_lone_tool { "stderr" } else { "log" };
    let Some(whole_log) = cited.text(role, Derivable::ObservedSettings)? else { return Ok(Vec::new()) };
    let log = if is_lone_tool { log_of_last_round(share, &whole_log) } else { Some(whole_log.as_str()) };
    let can_be_read_again = |log: &&str| match share.rules {
        RulesAge::Current => true,
        RulesAge::Earlier => adapter.log_was_always_read_alike(log),
        RulesAge::Later => false,
    };
    let Some(log) = log.filter(can_be_read_again) else {
        if share.rules != RulesAge::Current {
            cited.coverage.note_trusted(Trusted::LogsOfOtherVersion);
        }
        return Ok(Vec::new());
    };

    let mut derived = adapter.read_settings_from_log(log);
    let mut ignored = FROM_THE_KERNEL.to_vec();
    if has_server {
        ignored.extend(adapter.server().reported_fields());
    }
    if share.rules == RulesAge::Earlier {
        ignored.extend(Observed::BUILD_FIELDS);
    }
    if let Some(bench) = adapter.bench().filter(|_| config.workload == Workload::Bench) {
        let stdout = cited.text("stdout", Derivable::BenchSamples)?;
        if stdout.is_none() {
            ignored.push("backends");
        }
        // Where the benchmark does not name them, another program of the build is asked.
        if derived.instruction_sets.is_none() {
            ignored.push("instruction-sets");
        }
        derived = bench.complete_observed(derived, &stdout.unwrap_or_default());
    }
    let outcome = compare(&end.observed, &derived.without_unrecordable_counts(), &ignored);
    cited.conclude(Derivable::ObservedSettings, &[&whole_log], outcome)?;
    Ok(adapter.find_warnings_in_log(log))
}

/// Returns the part of a tool's standard error that its launch's settings were read from, if the samples show it.
fn log_of_last_round<'a>(share: &StatedShare<'_>, stderr: &'a str) -> Option<&'a str> {
    let Work::Tool(last) = &share.samples.last()?.work else { return None };
    let bytes = last.printed.as_ref().filter(|_| share.outcome.failure.is_none())?.stderr;
    stderr.get(stderr.len().checked_sub(bytes)?..)
}

fn compare(stated: &Observed, derived: &Observed, ignored: &[&str]) -> Result<(), RecordFault> {
    let (stated, derived) = (stated.fields(), derived.fields());
    for name in stated.keys().chain(derived.keys()) {
        if stated.get(name) != derived.get(name) && !ignored.contains(&name.as_str()) {
            let [stated, derived] = [&stated, &derived].map(|fields| match fields.get(name) {
                Some(value) => value.to_string(),
                None => "nothing".to_owned(),
            });
            return Err(format!("it has observed {stated} for {name}, but the engine's log gives {derived}"));
        }
    }
    Ok(())
}
