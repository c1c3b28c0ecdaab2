//! The answer to a run's own `compare` question, as a diff: the comparison's timings, and the exact findings.

use std::collections::BTreeSet;
use std::time::Duration;

use super::pairs::{MatchedPair, Pairs};
use super::result::{CaseDiff, Diff, Timing};
use super::rules::DiffRules;
use super::verdict::{begin_with_exact_results, gather_notes_of_cases};
use super::{gates, sentence};
use crate::campaign::{JudgedGate, Ledger, RivalStanding, Standing};
use crate::compare::golden::Golden;
use crate::format::metric::Metric;
use crate::format::{CaseId, Comparison, Question, Verdict, Workload};
use crate::metrics::{Basis, Drift, warnings_in_brief};
use crate::util::{Error, Result, text};
use crate::verify::RunSet;

/// Answers whose lengths differ by more than this share are different amounts of work.
const SAME_LENGTH_TOLERANCE: f64 = 0.01;

/// What a `compare` phase answers.
pub struct ComparisonAnswer {
    pub question: Question,
    pub comparison: Comparison,
    /// Its summary is the answer as one sentence, and its cases are the rivals of `standing`, in the same order.
    pub diff: Diff,
    pub standing: Standing,
    /// Whether its servers stayed loaded side by side.
    pub together: bool,
    /// About how much longer it would have had to measure, if it is undecided and that would help.
    pub time_wanted: Option<Duration>,
}

/// Answers each comparison that the run asks for, in the order of the plan. The run must verify, and need not be sealed.
pub fn answer_questions(run: &RunSet, rules: &DiffRules) -> Result<Vec<ComparisonAnswer>> {
    let ledgers: Vec<&Ledger> = run.require_verified()?.iter().filter_map(|part| part.ledger()).collect();
    let all_questions = ledgers.first().map_or(&[][..], |ledger| &ledger.graph.questions);
    let questions =
        Vec::from_iter(all_questions.iter().filter_map(|question| Some((question, question.comparison()?))));
    let mut answers = Vec::new();
    if questions.is_empty() {
        return Ok(answers);
    }
    let golden = Golden::from_run_so_far(run, u32::MAX, &BTreeSet::new())?;
    for (question, comparison) in questions {
        // A question's phase is whole in one shard.
        for ledger in &ledgers {
            if let Some(standing) = Standing::of(ledger, question, &rules.gates) {
                answers.push(answer_question(ledger, &golden, (question, comparison), standing, rules)?);
            }
        }
    }
    Ok(answers)
}

/// Returns the answers to all questions of a sealed run as one diff. Fails if it asks none.
pub fn compare_own_sides(run: &RunSet, rules: &DiffRules) -> Result<Diff> {
    run.require_sealed()?;
    let mut diffs = answer_questions(run, rules)?.into_iter().map(|answer| answer.diff);
    let Some(mut whole) = diffs.next() else {
        return Err(Error::invalid(format!("{} has measured no `compare` phase", run.path.display()))
            .help("give a second run or a golden, or compare its cases with --by and --baseline"));
    };
    for diff in diffs {
        whole.verdict = whole.verdict.max(diff.verdict);
        whole.summary += &format!(" {}", diff.summary);
        whole.cases.extend(diff.cases);
        whole.changes.extend(diff.changes);
        whole.notes.extend(diff.notes);
        if whole.context.side_names != diff.context.side_names {
            whole.context.side_names = ["baseline".to_owned(), "rival".to_owned()];
        }
        for fact in diff.context.facts {
            if !whole.context.facts.contains(&fact) {
                whole.context.facts.push(fact);
            }
        }
    }
    whole.context.warnings = describe_warnings(run, &whole)?;
    Ok(whole)
}

/// Words the warnings of all cases in the phases that the diff is about.
fn describe_warnings(run: &RunSet, diff: &Diff) -> Result<Vec<String>> {
    let mut results = Vec::new();
    for part in &run.parts {
        results.extend(part.results()?);
    }
    results.retain(|result| diff.cases.iter().any(|case| case.phase == result.phase));
    Ok(warnings_in_brief(&Vec::from_iter(&results)))
}

fn answer_question(
    ledger: &Ledger,
    golden: &Golden,
    (question, comparison): (&Question, &Comparison),
    standing: Standing,
    rules: &DiffRules,
) -> Result<ComparisonAnswer> {
    let mut names = Vec::new();
    for rival in &standing.rivals {
        names.push([ledger.case_name(rival.baseline), ledger.case_name(rival.rival)]);
    }
    let pairs = Pairs::of_names(golden, &comparison.setting, &names);
    gates::check_requested_metrics_exist(&pairs, rules)?;
    let is_over = ledger.is_answered(&question.phase);

    let mut diff = begin_with_exact_results(&pairs, rules);
    diff.context.is_an_answer = true;
    diff.drift = (!rules.exact_only).then_some(Drift::Paired);
    for (pair, rival) in pairs.matched().iter().zip(&standing.rivals) {
        let case_diff = &mut diff.cases[pair.position];
        // What is missing from a side that broke down, or that has yet to finish, is no finding of its own.
        if !is_over || !rival.breakdowns.is_empty() {
            *case_diff = CaseDiff::empty(pair.new);
        }
        case_diff.findings.extend_from_slice(&rival.breakdowns);
        if !rules.exact_only {
            add_timings(rival, is_over, case_diff);
            note_different_work(ledger, rival, pair, case_diff);
        }
    }
    gather_notes_of_cases(&mut diff);

    let mut doubts = if rules.exact_only && !standing.rivals.is_empty() { Vec::new() } else { standing.doubts.clone() };
    if !is_over {
        doubts.insert(0, "the run stopped before it had an answer".to_owned());
    }
    let worst_case = diff.cases.iter().map(CaseDiff::verdict).max().unwrap_or(Verdict::Undecided);
    diff.verdict = match (is_over, doubts.is_empty()) {
        (false, _) => Verdict::Undecided,
        (true, false) => worst_case.max(Verdict::Undecided),
        (true, true) => worst_case,
    };
    let time_wanted = standing.time_wanted().filter(|_| diff.verdict == Verdict::Undecided && !rules.exact_only);
    let together = ledger.start.together.contains(&question.phase);
    diff.summary = sentence::answer_sentence(&diff, &pairs, &doubts, time_wanted);
    diff.notes.insert(0, describe_effort(question, &standing, together));
    Ok(ComparisonAnswer {
        question: question.clone(),
        comparison: comparison.clone(),
        diff,
        standing,
        together,
        time_wanted,
    })
}

/// Adds a rival's timings, its broken requirements, and whatever else keeps it from passing.
fn add_timings(rival: &RivalStanding, is_over: bool, case_diff: &mut CaseDiff) {
    if is_over {
        case_diff.findings.extend_from_slice(&rival.broken_requirements);
    }
    for doubt in &rival.doubts {
        case_diff.add_doubt(doubt.clone());
    }
    for gate in &rival.gates {
        case_diff.metrics.push(to_timing(gate));
        if let (Some(shown), Some(of_all_rounds)) = (&gate.judged.shown, gate.judged.ratio_of_all_rounds)
            && shown.basis == Basis::BestRounds
        {
            case_diff.notes.push(format!(
                "{} was noisy, so both sides are judged by the best eighth of their repetitions (rounds), which other \
                 programs disturbed least; over all of them the change is {}",
                gate.gate.metric,
                text::percent_change(of_all_rounds)
            ));
        }
    }
    if rival.verdict() == Verdict::Undecided && case_diff.verdict() == Verdict::Pass {
        let pairs = text::counted(rival.pairs_wanted as usize, "more pair");
        let for_launches = format!("{} needs {pairs} for its `launches`", case_diff.name);
        case_diff.add_doubt(rival.short_of_samples.first().cloned().unwrap_or(for_launches));
    }
}

fn to_timing(gate: &JudgedGate) -> Timing {
    let shown = gate.judged.shown.as_ref();
    Timing {
        old: gate.means.map(|[old, _]| old),
        new: gate.means.map(|[_, new]| new),
        geometric_means: shown.map(|shown| shown.means),
        ratio: shown.map(|shown| shown.ratio()),
        interval: shown.and_then(|shown| shown.interval()),
        verdict: gate.judged.verdict,
        basis: shown.map(|shown| shown.basis),
        ..Timing::undecided(&gate.gate, gate.better)
    }
}

/// Adds a note if the sides' answers to a suite differ in length, so that their times are not those of equal work.
fn note_different_work(ledger: &Ledger, rival: &RivalStanding, pair: &MatchedPair<'_>, case_diff: &mut CaseDiff) {
    if pair.new.workload == Workload::Tasks
        && let Some(old) = mean_answer_tokens(ledger, rival.baseline)
        && let Some(new) = mean_answer_tokens(ledger, rival.rival)
        && (new - old).abs() > SAME_LENGTH_TOLERANCE * old
    {
        case_diff.notes.push(format!(
            "its answers have {new:.1} tokens on average and the baseline's {old:.1}, so the sides did different work; \
             the synthetic workload compares them at fixed token counts"
        ));
    }
}

fn mean_answer_tokens(ledger: &Ledger, case: CaseId) -> Option<f64> {
    Some(ledger.tally(case)?.series().get(Metric::GenTokens.name())?.stat()?.mean)
}

fn describe_effort(question: &Question, standing: &Standing, together: bool) -> String {
    let pairs = standing.rivals.iter().map(|rival| rival.pairs).max().unwrap_or(0);
    let how = if together { "which took turns" } else { "one after the other" };
    format!(
        "Phase {} measured {} of launches, {how}, in {} of a budget of {}.",
        question.phase,
        text::counted(pairs as usize, "pair"),
        text::rough_duration(standing.spent),
        humantime::format_duration(question.budget())
    )
}
