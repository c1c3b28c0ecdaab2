//! The steps within one block of a comparison.
//!
//! Servers that stay loaded *together* are all started, and then measured in *cycles*, each of which gives every case
//! one round in a seeded order. Otherwise the launches follow each other. Stored runs are verified by these steps, so
//! neither the constants nor the seeds may change.
//!
//! # Why a comparison takes short turns
//!
//! `benches/compare_design.py` measured llama-server against itself, on [these terms](accuracy.md#comparisons), with 10
//! pairs of 16 requests a side in each condition. The figures are the standard deviation of one pair's ratio, all of
//! which is error.
//!
//! | Question | Choice | Quiet | In bursts |
//! |---|---|--:|--:|
//! | How short is a turn? | **1 request** | 3.4% | 6.9% |
//! | | 8 requests | 7.2% | 11.2% |
//! | How many rounds does a pair get? | 1 | 14.7% | 31.1% |
//! | | 4 | 6.9% | 16.0% |
//! | | 8 | 4.2% | 9.6% |
//! | | **16** | 3.4% | 6.9% |
//! | Is the waiting side paused? | **Yes** | 3.9% | 6.7% |
//! | Which estimator? | **Ratio of means** | 3.4% | 6.9% |
//! | | Ratio of medians | 5.5% | 13.3% |
//! | | Median of the rounds' ratios | 2.4% | 6.6% |
//! | | Best round | 1.6% | 2.8% |
//!
//! Loading and warming a pair took as long as two rounds. For the same total time, the error therefore stops falling at
//! 8 to 16 rounds. An idle llama-server disturbed nothing, so pausing made no difference here; it is done because other
//! engines poll while they wait. The best rounds stand up to outliers far better than any median. `plan` takes the best
//! eighth and not the single best, so that one mistimed sample cannot decide.

use std::ops::Range;
use std::time::Duration;

use crate::campaign::open_case::OpenCase;
use crate::campaign::progress::BlockProgress;
use crate::campaign::{LaunchSpec, Ledger, Step};
use crate::format::{CaseId, FigureName, LaunchId, Lineup};
use crate::util::SeededRandom;
use crate::workload::LoadShape;

/// More rounds than this hardly make a pair of launches more exact, since two processes of one build differ too.
const USUAL_ROUNDS: u64 = 16;

/// However long loading takes, a launch gets no more rounds than this unless the plan asks for them.
const MOST_ROUNDS: u64 = 256;

/// One block, which may not have been begun yet.
pub struct Block<'a> {
    pub ledger: &'a Ledger,
    pub phase: &'a str,
    pub number: u32,
    pub lineup: &'a Lineup,
    /// The cases of each contest of the lineup.
    pub contests: &'a [Vec<CaseId>],
    pub together: bool,
    /// The id that its next launch gets.
    pub next_launch: LaunchId,
    /// The time up to which it gets its usual rounds.
    pub fair_share: Duration,
    /// What is left of the phase's budget.
    pub time_left: Duration,
}

/// A case on a launch that is open.
struct Turn<'a> {
    launch: LaunchId,
    case: &'a OpenCase,
}

impl Block<'_> {
    /// Returns the step that begins the block, or `None` if all its cases are skipped.
    pub fn first_step(&self) -> Option<Step> {
        self.start_launch(0)
    }

    /// Returns the next step of a block that has been begun, or `None` if it is over.
    pub fn next_step(&self, progress: &BlockProgress) -> Option<Step> {
        let Some(first_open) = self.ledger.open_launches().next() else {
            return if progress.is_closed { None } else { self.start_launch(progress.launches_started) };
        };
        if self.together
            && let Some(start @ Step::Start(_)) = self.start_launch(progress.launches_started)
        {
            return Some(start);
        }
        Some(self.measure(progress).unwrap_or(Step::Stop(first_open.spec.id)))
    }

    /// Returns the step that starts the launch at this position in the block's order, if the block has so many.
    fn start_launch(&self, position: usize) -> Option<Step> {
        let mut launches = self.lineup.launches.clone();
        for cases in &mut launches {
            cases.retain(|case| self.ledger.is_live(*case));
        }
        launches.retain(|cases| !cases.is_empty());
        self.random_for("launches", 0).shuffle(&mut launches);

        let cases = launches.into_iter().nth(position)?;
        let is_served = self.ledger.case(cases[0])?.config.workload.is_served();
        let launch = LaunchSpec { id: self.next_launch, block: self.number, cases };
        Some(if is_served { Step::Start(launch) } else { Step::Launch(launch) })
    }

    /// Returns the next turn of the open launches, or `None` if they have had all theirs.
    fn measure(&self, progress: &BlockProgress) -> Option<Step> {
        let mut turns = Vec::new();
        for launch in self.ledger.open_launches() {
            turns.extend(launch.cases.iter().map(|case| Turn { launch: launch.spec.id, case }));
        }
        let has_stopped_any = self.together && self.ledger.open_launches().count() < progress.launches_started;
        if has_stopped_any {
            return None;
        }
        let cycle = turns.iter().filter_map(Turn::next_rounds).map(|rounds| rounds.start).min()?;
        let is_under_way = turns.iter().any(|turn| turn.is_in_waves() && turn.case.rounds > cycle);
        if cycle > 0 && !is_under_way && !self.wants_another_cycle(cycle, &turns, progress) {
            return None;
        }

        for case in self.order_of_cycle(cycle) {
            if let Some(turn) = turns.iter().find(|turn| turn.case.outcome.case == case)
                && let Some(rounds) = turn.next_rounds().filter(|rounds| rounds.start == cycle)
            {
                return Some(Step::Measure { launch: turn.launch, case, rounds, visit: None });
            }
        }
        None
    }

    /// Shuffles the contests and the cases of each, so that those which are compared stay next to each other.
    fn order_of_cycle(&self, cycle: u64) -> Vec<CaseId> {
        let mut random = self.random_for("turns", cycle);
        let mut contests = self.contests.to_vec();
        random.shuffle(&mut contests);
        for cases in &mut contests {
            random.shuffle(cases);
        }
        contests.concat()
    }

    fn random_for(&self, purpose: &str, cycle: u64) -> SeededRandom {
        SeededRandom::new(&(purpose, self.ledger.graph.seed, self.phase, self.number, cycle))
    }

    /// Whether the open launches get another round each, now that they have all had `rounds`.
    fn wants_another_cycle(&self, rounds: u64, turns: &[Turn<'_>], progress: &BlockProgress) -> bool {
        if turns.iter().any(|turn| turn.case.outcome.failure.is_some()) {
            return false;
        }
        let is_later_launch = !self.together && progress.launches_started > 1;
        if is_later_launch {
            // It gets the same requests as the block's first launch.
            return rounds < progress.rounds;
        }

        let measuring = progress.spent.saturating_sub(progress.preparation);
        let one_cycle = measuring.div_f64((rounds - 1).max(1) as f64);
        // Each launch that is still to come will take about as long as this one.
        let launches_to_come = if self.together { 0 } else { self.lineup.launches.len() as u32 - 1 };
        if one_cycle + (progress.spent + one_cycle) * launches_to_come > self.time_left {
            return false;
        }
        if turns.iter().any(|turn| rounds < turn.case.workload().planned_rounds().end) {
            return true;
        }
        // An engine that is slow to load is worth measuring for as long.
        if measuring < progress.preparation && rounds < MOST_ROUNDS {
            return true;
        }
        // Sides that are not loaded together are closer in time if their launches are short.
        let usual_rounds = if self.together { USUAL_ROUNDS } else { 0 };
        let wanted = turns.iter().map(|turn| self.rounds_for_a_batch(turn)).fold(usual_rounds, u64::max);
        rounds < wanted && (progress.spent + one_cycle) * (launches_to_come + 1) <= self.fair_share
    }

    /// How many rounds it takes until one launch can give each of the case's gated and required percentiles.
    fn rounds_for_a_batch(&self, turn: &Turn<'_>) -> u64 {
        let Some(case) = self.ledger.case(turn.case.outcome.case) else { return 0 };
        let gated = case.config.gates.other_figures().map(|name| FigureName::parse(name).statistic);
        let required = case.config.requirements.iter().map(|requirement| requirement.stat);
        let batch_size = gated.chain(required).map(|statistic| statistic.batch_size()).max().unwrap_or(0);
        let requests_per_round = turn.case.workload().served().map_or(1, |served| served.requests_per_round);
        batch_size.div_ceil(requests_per_round.max(1))
    }
}

impl Turn<'_> {
    fn is_in_waves(&self) -> bool {
        self.case.workload().served().is_some_and(|served| served.load == LoadShape::Waves && served.stream.is_none())
    }

    /// The rounds of the case's next turn. A stream, and any load but waves, has no pause between rounds, so all of them are one turn.
    fn next_rounds(&self) -> Option<Range<u64>> {
        match self.case.rounds {
            done if self.is_in_waves() => Some(done..done + 1),
            0 => Some(self.case.workload().planned_rounds()),
            _ => None,
        }
    }
}
