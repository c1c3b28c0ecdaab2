//! The records of one launch, from its start to its commit point.

use super::{Fault, Ledger};
use crate::analysis::LaunchData;
use crate::domain::{CaseId, Sample, Setting, Workload, text};
use crate::graph::Config;
use crate::record::{LaunchEnd, LaunchStart};

/// A launch that has started and not ended. Its samples do not count yet.
pub struct Open {
    launch: u32,
    attempt: u32,
    /// Each case's id, position and samples.
    cases: Vec<(CaseId, usize, Vec<Sample>)>,
}

impl Ledger {
    pub(super) fn start_launch(&mut self, start: &LaunchStart) -> Result<(), Fault> {
        let number = start.launch;
        if let Some(open) = &self.open {
            return Err(format!("it starts launch {number} although launch {} never ended", open.launch));
        }
        while let Some(entry) =
            self.pending.first_key_value().filter(|(_, launch)| self.unskipped(launch).cases.is_empty())
        {
            self.pending.remove(&{ *entry.0 });
        }
        let planned =
            self.pending().next().ok_or_else(|| format!("it starts launch {number}, but the graph has no more"))?;
        let ids: Vec<CaseId> = planned.cases.iter().map(|position| self.graph.cases[*position].id).collect();
        let case = &self.graph.cases[planned.cases[0]];
        if (planned.number, planned.block, &ids) != (number, start.block, &start.cases) {
            return Err(format!(
                "it starts launch {number}, but the graph's next is launch {} of `{}`",
                planned.number, case.name
            ));
        }
        if let Some(item) = case
            .config
            .items()
            .iter()
            .find(|item| self.graph.pins.digest(item).is_some() && !self.checked.contains(item))
        {
            return Err(format!("it launches with {item}, whose integrity was never checked"));
        }
        check_command(&case.config, start)
            .map_err(|what| format!("the command of `{}` is not the graph's: {what}", case.name))?;
        let cases = ids.into_iter().zip(planned.cases).map(|(id, position)| (id, position, Vec::new())).collect();
        self.open = Some(Open { launch: number, attempt: start.attempt, cases });
        Ok(())
    }

    pub(super) fn add_sample(&mut self, sample: &Sample) -> Result<(), Fault> {
        let open = self.open.as_mut().filter(|open| (open.launch, open.attempt) == (sample.launch, sample.attempt));
        let case = open.and_then(|open| open.cases.iter_mut().find(|(id, ..)| *id == sample.case));
        case.ok_or("it is a sample of a case or launch that is not under way")?.2.push(sample.clone());
        Ok(())
    }

    pub(super) fn end_launch(&mut self, end: &LaunchEnd) -> Result<(), Fault> {
        let open = self.open.take().filter(|open| (open.launch, open.attempt) == (end.launch, end.attempt));
        let open = open.ok_or_else(|| format!("it ends launch {}, which is not under way", end.launch))?;
        if !open.cases.iter().map(|(id, ..)| *id).eq(end.cases.iter().map(|outcome| outcome.case)) {
            return Err(format!("it does not account for the cases of launch {}", end.launch));
        }
        for ((_, position, samples), outcome) in open.cases.iter().zip(&end.cases) {
            let case = &self.graph.cases[*position];
            let planned = planned_samples(&case.config).filter(|_| outcome.failure.is_none());
            if let Some(expected) = [Some(outcome.samples), planned]
                .into_iter()
                .flatten()
                .find(|expected| *expected != samples.len() as u64)
            {
                return Err(format!(
                    "launch {} of `{}` should have {expected} samples, but has {}",
                    end.launch,
                    case.name,
                    samples.len()
                ));
            }
            let peak_rss_bytes = end.exit.as_ref().and_then(|exit| exit.max_rss_bytes);
            let data = LaunchData { outcome, samples, observed: &end.observed, load_ns: end.load_ns, peak_rss_bytes };
            self.tallies.entry(*position).or_default().add(&data);
        }
        self.pending.remove(&end.launch);
        Ok(())
    }
}

/// How many samples a launch gives for a case that does not fail.
fn planned_samples(config: &Config) -> Option<u64> {
    let settings = &config.settings;
    match config.workload {
        Workload::Bench => {
            let tests = [Setting::PromptTokens, Setting::GenTokens]
                .iter()
                .filter(|tokens| settings.count(**tokens) > 0)
                .count();
            settings.count(Setting::Repetitions).checked_mul(tests as u64)
        }
    }
}

fn check_command(config: &Config, start: &LaunchStart) -> Result<(), String> {
    let bare = config.command.bind_argv(&start.references);
    let wrapper = start.argv.first().filter(|program| program.ends_with("/numactl") && !config.binding.is_auto());
    let expected: Vec<String> = wrapper
        .into_iter()
        .flat_map(|wrapper| [vec![wrapper.clone()], config.binding.numactl_arguments()].concat())
        .chain(bare)
        .collect();
    if start.argv != expected {
        return Err(format!("it ran `{}` for `{}`", text::shell(&start.argv), text::shell(&expected)));
    }
    let changed =
        config.command.bind_env(&start.references).into_iter().find(|(name, value)| start.env.get(name) != Some(value));
    changed.map_or(Ok(()), |(name, value)| Err(format!("{name} was not `{value}`")))
}
