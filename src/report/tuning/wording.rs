//! A tuning's answer as a sentence, the remarks that follow it, and its line of progress.

use super::TuningAnswer;
use super::answer::{shell_line, subject_of};
use super::ruled_out::{cause_of, describe_ruled_out, figure_of, kind_of};
use super::table::MOST_ROWS;
use crate::campaign::Ledger;
use crate::campaign::tune::{GarbageCheck, Move, Placing, RuledOut, TuningStanding};
use crate::format::metric::Better;
use crate::format::{CaseId, Question, Verdict};
use crate::metrics::mean;
use crate::report::display_metric::DisplayMetric;
use crate::report::figure::{format_number, format_share};
use crate::util::{grouped, text};

/// A remark names this many of the candidates that one cause has ruled out, and there are remarks on that many causes.
const MOST_NAMED: usize = 3;
const MOST_CAUSES: usize = 8;

/// An effect whose estimate is surely within this share of the truth is given without its range.
const NARROW_RANGE: f64 = 0.02;

impl TuningAnswer {
    /// Words the answer. `is_over` says whether the run has come to the end of the question.
    pub fn sentence(&self, standing: &TuningStanding<'_>, is_over: bool) -> String {
        if standing.is_withheld {
            return "The search cannot be followed, since an attachment that its figures rest on is missing."
                .to_owned();
        }
        let caveat = match standing.time_wanted {
            _ if standing.verdict != Verdict::Undecided => String::new(),
            Some(time) => {
                format!("; the budget ended first, and about {} more would settle it", text::rough_duration(time))
            }
            None if is_over => "; it needs a larger `budget`".to_owned(),
            None => "; the run stopped before it had an answer".to_owned(),
        };
        format!("{}{caveat}.", self.describe_outcome(standing))
    }

    fn describe_outcome(&self, standing: &TuningStanding<'_>) -> String {
        let Some(point) = &standing.winner else { return describe_lack_of_winner(standing) };
        let winner = standing.tuning.describe(point);
        let baseline = if standing.group.baseline_point.is_some() { "the baseline" } else { "the defaults" };
        let best = if standing.verdict == Verdict::Undecided { "the best so far" } else { "the best" };
        let figure = match standing.final_means[0] {
            Some(value) => format!(", at {}", with_unit(&self.display_metric(), value)),
            None => String::new(),
        };
        let Some(gain) = standing.gain else {
            return match standing.baseline_fault {
                Some(_) => {
                    format!("{winner} is {best}{figure}; the baseline is ruled out, so there is no gain to give")
                }
                None => {
                    format!("Keep {baseline} for now: {winner} is {best}, but has not been held against {baseline}")
                }
            };
        };
        let change = match gain.ratio {
            Some(ratio) => text::change_with_interval(ratio, gain.interval),
            None => "a change that has no ratio".to_owned(),
        };
        if standing.group.baseline_point.as_ref() == Some(point) {
            format!("Keep the baseline: {winner} is {best}{figure}")
        } else if !standing.recommends_baseline() {
            format!("{winner} is {best}{figure}: {change} against {baseline}")
        } else if gain.is_surely_worse {
            format!("Keep {baseline}: {best} of the candidates, {winner}, did worse, at {change}")
        } else {
            format!("Keep {baseline}: {best} of the candidates, {winner}, cannot be told from {baseline}, at {change}")
        }
    }

    pub fn describe_search(&self, question: &Question, standing: &TuningStanding<'_>) -> Vec<String> {
        let of_candidates: u64 = self.candidates.iter().map(|candidate| u64::from(candidate.launches)).sum();
        let others = match standing.launches.saturating_sub(of_candidates) {
            0 => String::new(),
            count => format!(". Another {count} were of the baseline, or held the best against it"),
        };
        let mut lines = vec![format!(
            "The search tried {} of {} in {}{others}. It took {} of a budget of {}.",
            standing.candidates.len(),
            text::counted(standing.tuning.size() as usize, "point"),
            text::counted(of_candidates as usize, "launch"),
            text::rough_duration(standing.spent),
            humantime::format_duration(question.budget())
        )];
        let best = if self.recommends_baseline() { "the best candidate" } else { "the winner" };
        lines.extend(self.describe_final(standing, best));
        if !standing.engine_choices.is_empty() {
            lines.push(format!("As its defaults, the engine chose {}.", standing.engine_choices.join(" ")));
        }
        let ties = self.candidates.iter().filter(|candidate| candidate.placing == Placing::Tie).count();
        if ties > 0 {
            lines.push(format!("{} cannot be told from {best}.", text::counted(ties, "other candidate")));
        }
        let recommended = standing.commands[usize::from(self.recommends_baseline())].as_ref();
        if let Some(options) = recommended.and_then(|command| command.request_options.as_ref()) {
            lines.push(format!(
                "This engine takes some settings with each request, so also send \"options\": {options}."
            ));
        }
        if let Some(command) = standing.commands[0].as_ref().filter(|_| self.is_winner_worth_trying(standing)) {
            lines.push(format!("To try the best candidate all the same: {}", shell_line(command)));
        }
        lines.extend(self.describe_effects());
        lines.extend(describe_answers(&standing.answers, best));
        if let Some(fault) = &standing.baseline_fault {
            lines.push(format!("The baseline is ruled out: {}.", describe_ruled_out(fault)));
        }
        lines.extend(describe_causes(standing));
        lines
    }

    /// Whether the baseline is recommended only for want of proof that the winner is better.
    fn is_winner_worth_trying(&self, standing: &TuningStanding<'_>) -> bool {
        let is_surely_worse = standing.gain.is_some_and(|gain| gain.is_surely_worse);
        self.recommends_baseline() && standing.verdict == Verdict::Undecided && !is_surely_worse
    }

    /// Says which launches the table is of, and which the answer is from.
    fn describe_final(&self, standing: &TuningStanding<'_>, best: &str) -> Vec<String> {
        let [Some(of_best), of_baseline] = standing.final_means else { return Vec::new() };
        let rows = match self.candidates.len() {
            ..=MOST_ROWS => "the candidates".to_owned(),
            _ => format!("the best {MOST_ROWS} candidates"),
        };
        let metric = self.display_metric();
        let fresh =
            format!("{} of {best}, at {}", text::counted(standing.pairs, "fresh launch"), with_unit(&metric, of_best));
        let has_interval = standing.gain.is_some_and(|gain| gain.interval.is_some());
        let interval = if has_interval { ", with its 95% interval," } else { "" };
        let answer = match of_baseline {
            Some(value) => format!(
                "The answer{interval} is from {fresh}, and as many of the baseline, at {}. The baseline's own \
                 row also counts its earlier launches.",
                with_unit(&metric, value)
            ),
            None => format!("The answer is from {fresh}."),
        };
        vec![format!("The table has {rows} as the search measured them, which flatters the best."), answer]
    }

    fn describe_effects(&self) -> Vec<String> {
        let (mut mattered, mut others, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
        for effect in &self.effects {
            match effect.values.iter().min_by(|a, b| a.share.total_cmp(&b.share)) {
                Some(worst) if effect.matters => mattered.push((&effect.setting, worst)),
                _ if effect.values.len() > 1 => others.push(effect.setting.as_str()),
                _ => unknown.push(effect.setting.as_str()),
            }
        }
        mattered.sort_by(|a, b| a.1.share.total_cmp(&b.1.share));
        let mut losses = Vec::new();
        for (setting, worst) in mattered {
            let [loss, least_loss] = [worst.share, worst.high.min(1.0)].map(|share| describe_loss(share, self.better));
            let range = if worst.high - worst.share < NARROW_RANGE {
                String::new()
            } else {
                format!(", or perhaps only {least_loss}")
            };
            losses.push(format!("{setting} ({} makes it {loss}{range})", worst.value));
        }
        let mut lines = Vec::new();
        lines.extend(
            (!losses.is_empty())
                .then(|| format!("These settings mattered, by an estimate from all launches: {}.", losses.join(", "))),
        );
        lines.extend((!others.is_empty()).then(|| format!("These showed no clear effect: {}.", others.join(", "))));
        if !unknown.is_empty() {
            let reason = "since no other value is known to work with the rest of the winner";
            lines.push(format!("These have no estimate, {reason}: {}.", unknown.join(", ")));
        }
        lines
    }
}

/// `share` is the smaller of two figures over the larger.
fn describe_loss(share: f64, better: Better) -> String {
    match better {
        Better::Higher => format!("about {:.0}% lower", 100.0 * (1.0 - share)),
        Better::Lower if share < 0.01 => "over 100 times as high".to_owned(),
        Better::Lower => format!("about {:.0}% higher", 100.0 * (1.0 / share - 1.0)),
    }
}

fn with_unit(metric: &DisplayMetric, value: f64) -> String {
    let figure = metric.with_unit(format_number(metric.in_display_unit(Some(value))));
    format!("{figure} {}", metric.label).trim_end().to_owned()
}

fn describe_lack_of_winner(standing: &TuningStanding<'_>) -> String {
    let causes = grouped(reasons_of(standing), |(_, reason)| kind_of(reason));
    let mut counts = Vec::new();
    for same in causes.iter().take(MOST_NAMED) {
        counts.push(format!("{} because {}", same.len(), cause_of(same[0].1)));
    }
    match (counts.is_empty(), standing.verdict) {
        (true, _) => "No candidate was measured".to_owned(),
        (false, Verdict::Fail) => format!("No candidate can win, since all are ruled out: {}", counts.join("; ")),
        (false, _) => format!("Every candidate so far is ruled out: {}", counts.join("; ")),
    }
}

/// Lists the candidates that are ruled out, each in words and with its reason.
fn reasons_of<'s>(standing: &'s TuningStanding<'_>) -> Vec<(String, &'s RuledOut)> {
    let mut reasons = Vec::new();
    for candidate in &standing.candidates {
        if let Placing::RuledOut(reason) = &candidate.placing {
            reasons.push((standing.tuning.describe(&candidate.point), reason));
        }
    }
    reasons
}

/// Says for each cause which candidates it has ruled out.
fn describe_causes(standing: &TuningStanding<'_>) -> Vec<String> {
    let causes = grouped(reasons_of(standing), |(_, reason)| kind_of(reason));
    let mut lines = Vec::new();
    for same in causes.iter().take(MOST_CAUSES) {
        let named = same.iter().take(MOST_NAMED).map(|(point, reason)| format!("{point}{}", figure_of(reason)));
        let mut names: Vec<String> = named.collect();
        if same.len() > MOST_NAMED {
            names.push(format!("and {} more", same.len() - MOST_NAMED));
        }
        lines.push(format!("Ruled out because {}: {}.", cause_of(same[0].1), names.join("; ")));
    }
    if causes.len() > MOST_CAUSES {
        lines.push(format!("`--format json` has the {} other causes.", causes.len() - MOST_CAUSES));
    }
    lines
}

fn describe_answers(check: &GarbageCheck, best: &str) -> Option<String> {
    match check {
        GarbageCheck::NotYet => None,
        GarbageCheck::Made(share) => Some(format!(
            "The greedy answers of {best} have {} of their words in common with the baseline's.",
            format_share(Some(*share))
        )),
        GarbageCheck::Impossible(reason) => Some(format!("The answers of {best} could not be checked: {reason}.")),
    }
}

/// Says where the tuning of a case stands after one of its launches.
pub fn progress_line(ledger: &Ledger, case: CaseId) -> Option<String> {
    let (record, phase) = (ledger.group_of(case)?, &ledger.case(case)?.key.phase);
    let (tuning, tuner) = (ledger.graph.question(phase)?.tuning()?, &record.tuner);
    let metric = DisplayMetric::from_name(&tuning.metric);
    let gain = tuner.final_pairs.as_ref().and_then(|pairs| pairs.gain(tuning.better));
    let state = match (tuner.leader(), gain.and_then(|gain| Some((gain.ratio?, gain.interval)))) {
        (Some(winner), Some((ratio, interval))) => {
            format!(
                "{} gives {} against the baseline",
                tuning.describe(winner),
                text::change_with_interval(ratio, interval)
            )
        }
        (Some(leader), None) => {
            let values = &tuner.log.tried[leader].values;
            let doubt = 200.0 * tuner.log.noise() / (values.len() as f64).sqrt();
            format!("{} leads with {} ± {doubt:.0}%", tuning.describe(leader), with_unit(&metric, mean(values)?))
        }
        (None, _) => format!("{} tried", text::counted(tuner.log.tried.len(), "point")),
    };
    let time = match tuner.next {
        Move::Finish => format!("done in {}", text::rough_duration(tuner.clock.time_spent())),
        _ => format!("at most {} left", text::rough_duration(tuner.clock.time_left())),
    };
    Some(format!("{}, launch {}: {state}; {time}", subject_of(phase, &record.group.settings), record.launches))
}
