//! Each case's figures over a series of runs, with the runs at which they changed and what else changed there.
//!
//! Cases are the same from run to run if a diff would match them, which is by their keys.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;

use super::diff::{Pairs, describe_sides, list_changes};
use super::golden::{Golden, GoldenCase};
use crate::format::metric::Better;
use crate::format::{FigureName, Gates, RunLabels, Statistic, Status};
use crate::metrics::{CaseResult, GateChoice, GatedSide, find_change_points, mean};
use crate::util::{Result, Sha256, grouped, text};
use crate::verify::RunSet;

/// The one figure of a capacity search, which is the highest load that it showed to hold.
const CAPACITY_FIGURE: &str = "capacity";

/// What a history keeps of a sealed run.
pub struct PastRun {
    pub path: PathBuf,
    pub hash: Sha256,
    /// When the run began, or was imported.
    pub time: String,
    pub labels: RunLabels,
    golden: Golden,
    results: BTreeMap<String, CaseResult>,
}

/// Serialised, this is the output of `plan history --format json`.
#[derive(Serialize)]
pub struct History {
    pub series: Vec<CaseSeries>,
    /// Sentences on what was left out, and on what makes the runs unlike each other.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub run_count: usize,
    /// Lines on what the latest run measured, and where.
    #[serde(skip)]
    pub latest_setup: Vec<String>,
}

/// One figure of one case over time.
#[derive(Serialize)]
pub struct CaseSeries {
    pub case: String,
    /// The figure's name, such as `decode_tok_s` or `ttft_ms.p99`.
    pub metric: String,
    #[serde(skip)]
    pub better: Option<Better>,
    pub points: Vec<SeriesPoint>,
    pub changes: Vec<LevelChange>,
}

#[derive(Serialize)]
pub struct SeriesPoint {
    pub run: Sha256,
    pub time: String,
    /// The figure, as the run's report has it.
    pub mean: f64,
    pub labels: RunLabels,
    /// The name of the run's folder, without the folders above it.
    pub folder: String,
}

#[derive(Serialize)]
pub struct LevelChange {
    /// The first run at the new level.
    pub run: Sha256,
    /// The position of that run among the series' points.
    #[serde(skip)]
    pub position: usize,
    /// The new level over the one before.
    pub ratio: f64,
    /// What differs between that run and the one before: pins first, then the command, the host and the labels.
    pub changed: Vec<ChangedThing>,
}

#[derive(Serialize)]
pub struct ChangedThing {
    pub kind: &'static str,
    pub what: String,
    pub old: String,
    pub new: String,
}

/// A case as one run measured it.
#[derive(Clone, Copy)]
struct Occurrence<'a> {
    run: &'a PastRun,
    case: &'a GoldenCase,
}

impl PastRun {
    /// Fails unless the run verifies and is sealed. `figures` are those that the history is asked for.
    pub fn read(run: &RunSet, figures: &BTreeSet<String>) -> Result<Self> {
        let golden = Golden::from_run_as_of(run, u32::MAX, figures)?;
        let mut results = BTreeMap::new();
        for part in &run.parts {
            results.extend(part.results()?.into_iter().map(|result| (result.name.clone(), result)));
        }
        let time = run.started().unwrap_or_default();
        let (hash, labels) = (run.require_sealed()?, run.parts[0].run_labels());
        Ok(Self { path: run.path.clone(), hash, time, labels, golden, results })
    }

    fn describe_as_latest(&self) -> Vec<String> {
        let mut lines = vec![format!("Latest run: {}", self.folder_name())];
        lines.extend(self.labels.iter().map(|(key, value)| format!("Label: {key}={value}")));
        lines.extend(describe_sides(&Pairs::between(&self.golden, &self.golden)).facts);
        lines
    }

    fn folder_name(&self) -> String {
        let real_path = self.path.canonicalize().unwrap_or_default();
        real_path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

impl History {
    /// Follows each case through the runs. Its figures are those that a diff with these `overrides` would gate.
    pub fn of(mut runs: Vec<PastRun>, overrides: &Gates) -> Self {
        runs.sort_by(|a, b| (&a.time, &a.path).cmp(&(&b.time, &b.path)));
        let mut notes = Vec::new();
        let mut occurrences = Vec::new();
        for run in &runs {
            for case in &run.golden.cases {
                match case.status {
                    Status::Ok | Status::Partial => occurrences.push(Occurrence { run, case }),
                    Status::Skipped => {}
                    status => notes.push(format!(
                        "{} is left out of {}: its status is {status}.",
                        case.name,
                        run.folder_name()
                    )),
                }
            }
        }
        let by_case = grouped(occurrences, |occurrence| occurrence.case.key_json());
        let latest_cases: Vec<&GoldenCase> = by_case.iter().filter_map(|same| Some(same.last()?.case)).collect();

        let mut series = Vec::new();
        for (same_case, latest) in by_case.iter().zip(&latest_cases) {
            let name = distinct_name(latest, &latest_cases);
            for (figure, tolerance) in choose_figures(same_case[0].case, latest, overrides) {
                let followed = follow(same_case, &name, &figure, tolerance);
                if followed.is_some() || figure == CAPACITY_FIGURE {
                    notes.extend(describe_gaps(same_case, &name, &figure));
                }
                series.extend(followed);
            }
            let machines: BTreeSet<String> =
                same_case.iter().filter_map(|it| it.run.golden.hardware_of(it.case)).collect();
            if machines.len() > 1 {
                notes.push(format!(
                    "{name} ran on {} kinds of hardware, which may hide or cause a change.",
                    machines.len()
                ));
            }
        }
        let imported = runs.iter().filter(|run| run.golden.imported.is_some()).count();
        if imported > 0 {
            notes.push(format!(
                "The figures of {} were imported, and stand at the time of their import.",
                text::counted(imported, "run")
            ));
        }
        let latest_setup = runs.last().map(PastRun::describe_as_latest).unwrap_or_default();
        Self { series, notes, run_count: runs.len(), latest_setup }
    }
}

/// Returns the case's name. If other cases have had that too, it adds the settings that tell this one apart.
fn distinct_name(case: &GoldenCase, all: &[&GoldenCase]) -> String {
    let namesakes: Vec<&GoldenCase> = all.iter().copied().filter(|other| other.name == case.name).collect();
    if namesakes.len() == 1 {
        return case.name.clone();
    }
    let mut own_settings = Vec::new();
    for (name, value) in case.key.0.settings.iter() {
        if namesakes.iter().any(|other| other.key.0.settings.by_name(name) != Some(value)) {
            own_settings.push(format!("{name}={value}"));
        }
    }
    let has_twin = namesakes.iter().filter(|other| other.key.0.settings == case.key.0.settings).count() > 1;
    if has_twin {
        own_settings.push(format!("key {}", Sha256::of(case.key_json()).short()));
    }
    if own_settings.is_empty() { case.name.clone() } else { format!("{} ({})", case.name, own_settings.join(" ")) }
}

/// Returns the name and the tolerance of each figure to follow.
fn choose_figures(first: &GoldenCase, latest: &GoldenCase, overrides: &Gates) -> Vec<(String, f64)> {
    let choice = GateChoice { old: first.into(), new: latest.into(), overrides };
    if latest.capacity.is_some() {
        return vec![(CAPACITY_FIGURE.to_owned(), choice.general_tolerance())];
    }
    if overrides.metrics.is_empty() {
        return choice.gates().into_iter().map(|gate| (gate.metric, gate.tolerance)).collect();
    }
    overrides.metrics.keys().map(|figure| (figure.clone(), choice.tolerance(figure))).collect()
}

/// Names the runs in which a figure is missing or zero. The search for changes passes over them, and they may be the worst.
fn describe_gaps(same_case: &[Occurrence<'_>], name: &str, figure: &str) -> Vec<String> {
    let runs_with = |value: Option<f64>| {
        Vec::from_iter(same_case.iter().filter(|it| it.figure(figure) == value).map(|it| it.run.folder_name()))
    };
    let lack =
        if figure == CAPACITY_FIGURE { "was shown to hold no load".to_owned() } else { format!("has no {figure}") };
    let mut notes = Vec::new();
    for (finding, runs) in [(lack, runs_with(None)), (format!("has a {figure} of 0"), runs_with(Some(0.0)))] {
        if let Some(latest) = runs.last() {
            let count = text::counted(runs.len(), "run");
            notes
                .push(format!("{name} {finding} in {count}, most recently {latest}. That is not counted as a change."));
        }
    }
    notes
}

/// Makes the series of one figure, or returns `None` if no run has it.
fn follow(same_case: &[Occurrence<'_>], name: &str, figure: &str, tolerance: f64) -> Option<CaseSeries> {
    let measured: Vec<(Occurrence<'_>, f64)> =
        same_case.iter().filter_map(|it| Some((*it, it.figure(figure)?))).collect();
    let (latest, _) = measured.last()?;

    // A ratio needs figures above zero. The others are shown, but not searched.
    let searched: Vec<usize> = (0..measured.len()).filter(|position| measured[*position].1 > 0.0).collect();
    let values: Vec<f64> = searched.iter().map(|position| measured[*position].1).collect();
    let mut changes = Vec::new();
    for found in find_change_points(&values, tolerance / 2.0) {
        let position = searched[found.position];
        let (before, after) = (measured[searched[found.position - 1]].0, measured[position].0);
        changes.push(LevelChange {
            run: after.run.hash,
            position,
            ratio: found.ratio,
            changed: what_changed(before, after),
        });
    }

    let mut points = Vec::new();
    for (Occurrence { run, .. }, mean) in &measured {
        let (time, labels) = (run.time.clone(), run.labels.clone());
        points.push(SeriesPoint { run: run.hash, time, mean: *mean, labels, folder: run.folder_name() });
    }
    let of_capacity = latest.case.capacity.as_ref().map(|_| Better::Higher);
    let better = of_capacity.or(GatedSide::from(latest.case).launch_means(figure).map(|means| means.better));
    Some(CaseSeries { case: name.to_owned(), metric: figure.to_owned(), better, points, changes })
}

impl Occurrence<'_> {
    /// Returns the figure as the report has it. One that only a diff has is the mean of that diff's values.
    fn figure(self, name: &str) -> Option<f64> {
        if let Some(capacity) = &self.case.capacity {
            return capacity.0.low;
        }
        let figure = FigureName::parse(name);
        let stat = self.run.results.get(&self.case.name)?.metrics.get(figure.metric);
        let reported = stat.and_then(|stat| match figure.statistic {
            Statistic::Mean => stat.mean,
            Statistic::Median => stat.median,
            Statistic::P90 => None,
            Statistic::P95 => stat.p95,
            Statistic::P99 => stat.p99,
            Statistic::Min => stat.min,
            Statistic::Max => stat.max,
        });
        reported.or_else(|| mean(&GatedSide::from(self.case).launch_means(name)?.runs.concat()))
    }
}

fn what_changed(before: Occurrence<'_>, after: Occurrence<'_>) -> Vec<ChangedThing> {
    let (old, new) = (before.run, after.run);
    let mut changed = Vec::new();
    for change in list_changes(&Pairs::between(&old.golden, &new.golden)) {
        if change.cases.is_empty() || change.cases.contains(&after.case.name) {
            changed.push(ChangedThing { kind: change.kind, what: change.what, old: change.old, new: change.new });
        }
    }
    if old.golden.analysis != new.golden.analysis {
        let [old, new] = [old, new].map(|run| run.golden.analysis.to_string());
        changed.push(ChangedThing {
            kind: "analysis",
            what: "the version of the metrics' definitions".to_owned(),
            old,
            new,
        });
    }
    for key in old.labels.keys().chain(new.labels.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [old, new].map(|run| run.labels.get(key).map_or("not set", String::as_str).to_owned());
        if old != new {
            changed.push(ChangedThing { kind: "label", what: key.clone(), old, new });
        }
    }
    changed
}
