//! What the ledger holds, and the questions that policies and readers ask of it.
//!
//! A run's *subset* is the cases that `--only` and `--shard` chose. Those are its *planned* cases.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::campaign::capacity::SearchRecord;
use crate::campaign::evidence::Evidence;
use crate::campaign::open_case::OpenCase;
use crate::campaign::open_launch::OpenLaunch;
use crate::campaign::progress::PhaseProgress;
use crate::campaign::tune::GroupRecord;
use crate::campaign::{LaunchSpec, RecordFault};
use crate::format::{
    Case, CaseCounts, CaseId, Graph, InputName, LaunchId, Probe, Question, RerunOrigin, RunStart, Sample, Seal, Status,
    Summary, seal,
};
use crate::metrics::{Answers, Tally, Timeline};
use crate::util::Sha256;
use crate::workload::Spec;

pub struct Ledger {
    pub start: RunStart,
    /// The run's graph, in which each `best-of` case takes the config of its winner once that is chosen.
    /// The cases that tunings add come after its own.
    pub graph: Graph,
    /// The position of each case in `graph.cases`.
    positions: HashMap<CaseId, usize>,
    /// The cases of the run's subset, by position.
    planned: BTreeMap<usize, PlannedCase>,
    pub(super) open: BTreeMap<LaunchId, OpenLaunch>,
    pub(super) ended: Vec<EndedLaunch>,
    /// The attempts at each launch that has been started and has not ended for good.
    pub(super) attempts: BTreeMap<LaunchId, Attempts>,
    /// One more than the highest id of any launch that has been started.
    pub next_launch: LaunchId,
    /// The time of the latest record that has one, unless the process that wrote it has ended.
    pub(super) clock_ns: Option<u64>,
    /// How far each phase with a question has come, by its name.
    pub(super) progress: BTreeMap<String, PhaseProgress>,
    /// The search of each group that is tuned, by its baseline, and the baseline of each of their cases.
    pub(super) tunings: BTreeMap<CaseId, GroupRecord>,
    pub(super) baselines_by_case: HashMap<CaseId, CaseId>,
    /// The inputs that were checked against their pins since the run began or was last resumed.
    pub(super) checked_inputs: BTreeSet<InputName>,
    /// How many records there have been of each type.
    pub(super) record_counts: BTreeMap<String, u64>,
    /// The `answers` attachments of the samples that count.
    pub answer_files: Vec<Sha256>,
    /// The machine's speed before each launch.
    pub probes: Vec<Probe>,
    /// The name of the machine on which each resume took place.
    pub resumed_on: Vec<String>,
    pub sealed: bool,
    /// The analysis version by whose definitions launches are tallied. It is the run's own, unless the run is being
    /// read again for a diff against an older side.
    pub analysis: u32,
}

/// What has become of a case of the run's subset.
#[derive(Default)]
pub struct PlannedCase {
    /// The sum of its launches that have ended.
    pub tally: Tally,
    /// Whether the choice for a `best-of` case has been made.
    pub is_decided: bool,
    /// The candidate that was chosen, if any finished well.
    pub winner: Option<CaseId>,
    pub has_summary: bool,
    /// Whether the run was ever stopped during a whole launch that had this case.
    pub was_interrupted: bool,
    /// The metrics that cannot be computed again, because attachments of the case are missing.
    pub withheld: BTreeSet<&'static str>,
    /// What the visits of a capacity search have shown, if the case is searched.
    pub search: Option<Box<SearchRecord>>,
    /// What counts of the case in each launch that was interrupted during it, and has yet to finish it.
    pub(super) kept_parts: BTreeMap<LaunchId, KeptPart>,
}

/// The first requests of a case in one launch, from the attempts that were interrupted.
pub struct KeptPart {
    pub share: OpenCase,
    /// The time of the last of those attempts. It has readings only if it had installments.
    pub timeline: Timeline,
}

/// A launch whose samples count, whether or not it went well.
pub struct EndedLaunch {
    pub spec: LaunchSpec,
    /// Whether the run was stopped while the launch was open, so that only its commits or checkpoints count.
    #[cfg_attr(not(test), expect(dead_code, reason = "no policy of this release asks"))]
    pub interrupted: bool,
}

#[derive(Default)]
pub struct Attempts {
    pub started: u32,
    /// How many retries have been used up. An interrupted attempt counts in `started`, but not here.
    pub retried: u64,
    /// The cases that interrupted attempts have finished.
    pub finished_cases: BTreeSet<CaseId>,
}

impl Ledger {
    /// Makes the ledger of a run that has only its start record. Fails if case ids repeat, or the subset's are unknown.
    pub fn new(start: RunStart, graph: Graph) -> Result<Self, RecordFault> {
        let mut positions = HashMap::with_capacity(graph.cases.len());
        for (position, case) in graph.cases.iter().enumerate() {
            if positions.insert(case.id, position).is_some() {
                return Err("its graph has two cases with one id".to_owned());
            }
        }
        let mut planned = BTreeMap::new();
        match &start.subset.cases {
            None => planned.extend((0..graph.cases.len()).map(|position| (position, PlannedCase::default()))),
            Some(subset) => {
                for id in subset {
                    let position = positions.get(id).ok_or("its subset names a case that the graph lacks")?;
                    planned.insert(*position, PlannedCase::default());
                }
            }
        }
        for (position, planned) in &mut planned {
            let case = &graph.cases[*position];
            if let Some(search) = graph.question(&case.key.phase).and_then(Question::capacity_search) {
                let starts_above_zero = search.levels.first().is_some_and(|lowest| *lowest > 0.0);
                if !starts_above_zero || !search.levels.is_sorted_by(|lower, higher| lower < higher) {
                    return Err("its graph has a capacity search without rising levels".to_owned());
                }
                let spec = Spec::parse(&case.config, &graph.pins).ok();
                planned.search = Some(Box::new(SearchRecord::new(search, case, spec, start.analysis)));
            }
        }
        let mut ledger = Self {
            analysis: start.analysis,
            start,
            graph,
            positions,
            planned,
            open: BTreeMap::new(),
            ended: Vec::new(),
            attempts: BTreeMap::new(),
            next_launch: 0,
            clock_ns: None,
            progress: BTreeMap::new(),
            tunings: BTreeMap::new(),
            baselines_by_case: HashMap::new(),
            checked_inputs: BTreeSet::new(),
            record_counts: BTreeMap::from([("start".to_owned(), 1)]),
            answer_files: Vec::new(),
            probes: Vec::new(),
            resumed_on: Vec::new(),
            sealed: false,
        };
        ledger.begin_tunings()?;
        Ok(ledger)
    }

    /// Adds a case to the graph and to the run's subset. No other may have its id.
    pub(super) fn add_planned_case(&mut self, case: Case) -> CaseId {
        let (id, position) = (case.id, self.graph.cases.len());
        self.positions.insert(id, position);
        self.planned.insert(position, PlannedCase::default());
        self.graph.cases.push(case);
        id
    }

    /// Finds any case of the graph, whether or not it is in the run's subset.
    pub fn case(&self, id: CaseId) -> Option<&Case> {
        Some(&self.graph.cases[*self.positions.get(&id)?])
    }

    /// The name of a case for a message, or its id if the graph lacks it.
    pub fn case_name(&self, id: CaseId) -> String {
        match self.case(id) {
            Some(case) => case.name.clone(),
            None => id.to_string(),
        }
    }

    /// The cases of the run's subset, in the graph's order, each with what has become of it.
    pub fn planned_cases(&self) -> impl Iterator<Item = (&Case, &PlannedCase)> {
        self.planned.iter().map(|(position, planned)| (&self.graph.cases[*position], planned))
    }

    fn planned_case(&self, id: CaseId) -> Option<&PlannedCase> {
        self.planned.get(self.positions.get(&id)?)
    }

    /// Finds a case that a record names, in order to change it. It must be in the run's subset.
    pub(super) fn planned_case_mut(&mut self, id: CaseId) -> Result<(&mut Case, &mut PlannedCase), RecordFault> {
        if let Some(position) = self.positions.get(&id)
            && let Some(planned) = self.planned.get_mut(position)
        {
            return Ok((&mut self.graph.cases[*position], planned));
        }
        Err(format!("it names the case {id}, which this run did not plan"))
    }

    /// Whether the case is in the run's subset.
    pub fn is_planned(&self, id: CaseId) -> bool {
        self.planned_case(id).is_some()
    }

    /// The sum of the case's launches that have ended, or `None` if it is not in the run's subset.
    pub fn tally(&self, id: CaseId) -> Option<&Tally> {
        Some(&self.planned_case(id)?.tally)
    }

    /// Whether a metric of the case cannot be computed again, because an attachment that it needs is missing.
    pub fn is_withheld(&self, id: CaseId, metric: &str) -> bool {
        self.planned_case(id).is_some_and(|planned| planned.withheld.contains(metric))
    }

    /// Whether that holds for the metric in any case.
    pub fn is_withheld_anywhere(&self, metric: &str) -> bool {
        self.planned.values().any(|planned| planned.withheld.contains(metric))
    }

    /// Notes the metrics that the missing attachments of a record about these cases are needed for.
    pub(super) fn note_withheld(&mut self, cases: &[CaseId], evidence: &Evidence<'_>) -> Result<(), RecordFault> {
        for case in cases {
            self.planned_case_mut(*case)?.1.withheld.extend(&evidence.withheld);
        }
        Ok(())
    }

    /// The samples of a case that an open launch has given since its last commit.
    pub fn waiting_samples(&self, launch: LaunchId, case: CaseId) -> &[Sample] {
        self.open_case(launch, case).map_or(&[], OpenCase::waiting_samples)
    }

    pub fn open_case(&self, launch: LaunchId, case: CaseId) -> Option<&OpenCase> {
        self.open.get(&launch)?.cases.iter().find(|share| share.outcome.case == case)
    }

    /// Returns the record of a case's capacity search, if it is searched and in the run's subset.
    pub fn search(&self, id: CaseId) -> Option<&SearchRecord> {
        self.planned_case(id)?.search.as_deref()
    }

    /// Whether the case is not to be launched, because it was skipped or is a `best-of` case with no winner.
    pub fn is_skipped(&self, id: CaseId) -> bool {
        self.tally(id).is_some_and(Tally::is_skipped)
    }

    /// Whether the case is in the run's subset, and is to be launched.
    pub fn is_live(&self, id: CaseId) -> bool {
        self.tally(id).is_some_and(|tally| !tally.is_skipped())
    }

    /// Whether the case has been neither launched nor skipped, so that it can still be skipped.
    pub fn is_untouched(&self, id: CaseId) -> bool {
        let Some(PlannedCase { tally, kept_parts, .. }) = self.planned_case(id) else { return false };
        tally.launches() == 0 && kept_parts.is_empty() && !tally.is_skipped()
    }

    /// Whether an interrupted attempt at a launch that is still to end has finished the case.
    pub fn has_finished(&self, launch: LaunchId, case: CaseId) -> bool {
        self.attempts.get(&launch).is_some_and(|attempts| attempts.finished_cases.contains(&case))
    }

    /// How many measured requests of an unfinished case count from interrupted attempts at the launch.
    pub fn already_measured(&self, launch: LaunchId, case: CaseId) -> u64 {
        self.kept_part(launch, case).map_or(0, |kept| kept.totals.measured)
    }

    pub(super) fn kept_part(&self, launch: LaunchId, case: CaseId) -> Option<&OpenCase> {
        Some(&self.planned_case(case)?.kept_parts.get(&launch)?.share)
    }

    /// Whether any samples count from interrupted attempts at this launch, which is still to end.
    pub fn is_partly_done(&self, launch: LaunchId, cases: &[CaseId]) -> bool {
        let has_finished_cases = self.attempts.get(&launch).is_some_and(|attempts| !attempts.finished_cases.is_empty());
        has_finished_cases || cases.iter().any(|case| self.already_measured(launch, *case) > 0)
    }

    /// Returns the case if it is a `best-of` case whose winner has yet to be chosen.
    pub fn undecided_case(&self, id: CaseId) -> Option<&Case> {
        let case = self.case(id)?;
        if case.choice.is_some() && !self.planned_case(id)?.is_decided { Some(case) } else { None }
    }

    /// The answers that the case's launches gave to its tasks.
    pub fn answers_of(&self, id: CaseId) -> &Answers {
        static NO_ANSWERS: Answers = Vec::new();
        match self.tally(id) {
            Some(tally) => &tally.answers,
            None => &NO_ANSWERS,
        }
    }

    /// The launches that have started and not ended, in the order of their ids.
    pub fn open_launches(&self) -> impl Iterator<Item = &OpenLaunch> {
        self.open.values()
    }

    /// The launches that count, in the order in which they ended.
    pub fn ended_launches(&self) -> &[EndedLaunch] {
        &self.ended
    }

    /// The number of the next attempt at a launch. Attempts count from 0.
    pub fn next_attempt(&self, launch: LaunchId) -> u32 {
        self.attempts.get(&launch).map_or(0, |attempts| attempts.started)
    }

    /// The summary record that a case gets, or `None` if it is not in the run's subset.
    pub fn summary(&self, id: CaseId) -> Option<Summary> {
        Some(Summary { case: id, name: self.case(id)?.name.clone(), figures: self.tally(id)?.figures() })
    }

    /// The cases of the run's subset that have no summary record yet.
    pub fn cases_without_summary(&self) -> Vec<CaseId> {
        let mut cases = Vec::new();
        for (case, planned) in self.planned_cases() {
            if !planned.has_summary {
                cases.push(case.id);
            }
        }
        cases
    }

    /// The seal that the run would get now.
    pub fn seal(&self) -> Seal {
        let cases: CaseCounts = seal::count_cases(self.planned.values().map(|planned| planned.tally.status()));
        seal::new_seal(cases, self.record_counts.clone())
    }

    /// The winners and the skips that a rerun of this run takes over.
    pub fn rerun_origin(&self, run_hash: Sha256) -> RerunOrigin {
        let graph = Some(self.start.graph_origin());
        let mut origin = RerunOrigin { of: run_hash, choices: BTreeMap::new(), skipped: Vec::new(), graph };
        for (case, planned) in self.planned_cases() {
            if planned.is_decided {
                origin.choices.insert(case.id, planned.winner);
            }
            if planned.tally.status() == Status::Skipped {
                origin.skipped.push(case.id);
            }
        }
        origin
    }
}
