//! The best configuration for each model, and whether its lead is real. HTML and Markdown reports open with it.
//!
//! A configuration is a case's settings, arguments and command. Its rivals are the other configurations that did the
//! same work, such as the same workload and lengths, on the same hardware in the same run. Its lead over a rival is
//! real if it is larger than the spread between launches can explain. A row is a configuration's place in the ranking.

use super::comparable::{as_score, comparable_sets, describe_work, speed_metric};
use super::contents::{Report, ReportedCase};
use super::display_metric::DisplayMetric;
use super::figure::Figure;
use super::lead::{Lead, test_lead};
use super::phase::{PhaseView, label_by_axes};
use crate::format::metric::Better;
use crate::format::setting::SettingRole;
use crate::format::{Setting, Status};
use crate::util::{grouped, text};

/// The most other phases whose figures for the best configuration are quoted.
const MAX_QUOTED_REPEATS: usize = 3;

/// The row of the best configuration among the ranked ones.
const BEST_ROW: usize = 0;
const RUNNER_UP_ROW: usize = 1;

/// The fastest configuration of one model.
pub struct BestConfiguration<'a> {
    /// The model, followed by the run and the hardware if there are several.
    pub subject: String,
    /// The case in which the configuration did best.
    pub case: &'a ReportedCase,
    /// The values that tell the configuration from its rivals, such as `threads=8`.
    pub label: String,
    /// The metric by which the configurations were ranked.
    pub metric: DisplayMetric,
    pub figure: Figure,
    /// A description of the work that the configuration and all its rivals did. It may be empty.
    pub work: String,
    pub lead: Lead,
    /// A few sentences on how far the configuration is ahead, and on what else is known about it.
    pub explanation: String,
}

/// Finds the best configuration for each model, separately for each run and each kind of hardware.
pub fn best_configurations(report: &Report) -> Vec<BestConfiguration<'_>> {
    let unjudged_cases = report.cases.iter().filter(|case| !report.has_decision_on(case));
    let cases_by_model =
        grouped(unjudged_cases, |case| (case.run, case.hardware.clone(), case.settings.text(Setting::Model)));
    let mut found = Vec::new();
    for cases_of_model in cases_by_model {
        // The sets come largest first, and only the first that can be ranked counts.
        for comparable_cases in comparable_sets(cases_of_model) {
            if let Some(ranking) = ConfigurationRanking::new(report, &comparable_cases) {
                found.push(ranking.into_best(report));
                break;
            }
        }
    }
    found
}

/// A case with its figure for the metric by which it is ranked.
#[derive(Clone, Copy)]
struct RankedCase<'a> {
    case: &'a ReportedCase,
    figure: Figure,
}

/// Configurations that did the same work, in order of speed.
struct ConfigurationRanking<'a> {
    metric: DisplayMetric,
    direction: Better,
    /// For each configuration the cases that measured it. Both the configurations and their cases come best first.
    configurations: Vec<Vec<RankedCase<'a>>>,
    /// The best case of each configuration, in the same order, with the axes on which they differ.
    contenders: PhaseView<'a>,
    /// The number of cases that were left out because they have no figure for the metric.
    unranked_count: usize,
}

/// The outcome of testing the best configuration against all its rivals.
struct LeadJudgement {
    lead: Lead,
    sentence: String,
}

impl<'a> ConfigurationRanking<'a> {
    /// Ranks cases that did the same work. Returns `None` if they have no metric that stands for speed.
    fn new(report: &Report, cases: &[&'a ReportedCase]) -> Option<Self> {
        let metric = speed_metric(cases)?;
        let mut ranked = Vec::new();
        for case in cases {
            if let Some(figure) = metric.figure(case) {
                ranked.push(RankedCase { case, figure });
            }
        }
        let unranked_count = cases.len() - ranked.len();

        // A higher score is better whatever the metric's direction, so this sorts the best case first.
        let direction = metric.direction(ranked.first()?.case).unwrap_or(Better::Higher);
        ranked.sort_by(|a, b| as_score(b.figure.mean, direction).total_cmp(&as_score(a.figure.mean, direction)));

        // A configuration that several phases measured is no rival of itself.
        let configurations = grouped(ranked, |ranked_case| configuration_key(ranked_case.case));
        let mut best_cases = Vec::new();
        for repeats in &configurations {
            best_cases.push(repeats[0].case);
        }
        let contenders = PhaseView::new(report, best_cases);
        Some(Self { metric, direction, configurations, contenders, unranked_count })
    }

    /// Returns the best case of the configuration in this row.
    fn contender(&self, row: usize) -> RankedCase<'a> {
        self.configurations[row][0]
    }

    /// Returns the configuration in the first row, with the sentences that explain its lead.
    fn into_best(self, report: &Report) -> BestConfiguration<'a> {
        let best = self.contender(BEST_ROW);
        let judgement = self.judge_lead();
        let mut sentences = vec![judgement.sentence];
        sentences.extend(self.describe_other_measurements(report));
        if self.unranked_count > 0 {
            let unranked = text::counted(self.unranked_count, "case");
            sentences.push(format!("Not ranked, for want of {}: {unranked}.", self.metric.name));
        }

        let mut label = self.contenders.label_by_all_axes(BEST_ROW);
        if label.is_empty() {
            label.clone_from(&best.case.name);
        }
        BestConfiguration {
            subject: describe_subject(report, best.case),
            case: best.case,
            label,
            metric: self.metric,
            figure: best.figure,
            work: describe_work(best.case),
            lead: judgement.lead,
            explanation: sentences.join(" "),
        }
    }

    /// Tests the best configuration against every rival. Its lead is real only if it is real over each of them.
    fn judge_lead(&self) -> LeadJudgement {
        if self.configurations.len() == 1 {
            let sentence = "No other configuration did the same work.".to_owned();
            return LeadJudgement { lead: Lead::NoRival, sentence };
        }

        let best = self.contender(BEST_ROW).case;
        let mut tested_every_rival = true;
        for rival_row in RUNNER_UP_ROW..self.configurations.len() {
            let rival = self.contender(rival_row).case;
            let lead = test_lead(best, rival, &self.metric.name, self.direction);
            if lead == Lead::WithinNoise {
                let margin = self.describe_margin_over(rival_row);
                let sentence = format!("It is {margin}, which the spread between launches can explain.");
                return LeadJudgement { lead, sentence };
            }
            if lead == Lead::Untested {
                tested_every_rival = false;
            }
        }

        let margin = self.describe_margin_over(RUNNER_UP_ROW);
        if tested_every_rival {
            let sentence = format!("It is {margin}, and beats every rival by more than the spread between launches.");
            LeadJudgement { lead: Lead::Real, sentence }
        } else {
            let sentence =
                format!("It is {margin}, but that cannot be tested without several launches of each, all above zero.");
            LeadJudgement { lead: Lead::Untested, sentence }
        }
    }

    /// Says how far the best configuration is ahead of a rival, such as `20.0% ahead of threads=1`. The percentage is
    /// a share of the rival's figure, and is positive whichever direction is better.
    fn describe_margin_over(&self, rival_row: usize) -> String {
        let rival = self.label_rival(rival_row);
        let ratio = self.contender(BEST_ROW).figure.mean / self.contender(rival_row).figure.mean;
        if !ratio.is_finite() || ratio <= 0.0 {
            format!("ahead of {rival}")
        } else if ratio >= 2.0 {
            format!("{ratio:.1} times as high as {rival}")
        } else {
            let percent = 100.0 * (ratio - 1.0).abs();
            format!("{percent:.1}% ahead of {rival}")
        }
    }

    /// Labels a rival only by the values in which it differs from the best, so that the sentence stays short.
    fn label_rival(&self, rival_row: usize) -> String {
        let mut differing_axes = Vec::new();
        for axis in &self.contenders.axes {
            if axis.values[rival_row] != axis.values[BEST_ROW] {
                differing_axes.push(axis);
            }
        }
        let label = label_by_axes(&differing_axes, rival_row);
        if label.is_empty() { self.contender(rival_row).case.name.clone() } else { label }
    }

    /// Returns sentences with the best configuration's figures from a best-of case and from other phases. They matter
    /// because the best of many figures tends to have been lucky.
    fn describe_other_measurements(&self, report: &Report) -> Vec<String> {
        let unit = self.metric.unit;
        let best = self.contender(BEST_ROW).case;
        let mut sentences = Vec::new();
        for case in &report.cases {
            if confirms_winner(case, best)
                && let Some(figure) = self.metric.figure(case)
            {
                sentences.push(format!("Fresh launches gave {figure} {unit}."));
                break;
            }
        }
        let repeats = &self.configurations[BEST_ROW][1..];
        for repeat in repeats.iter().take(MAX_QUOTED_REPEATS) {
            sentences.push(format!("In the phase {} it gave {} {unit}.", repeat.case.phase, repeat.figure));
        }
        sentences
    }
}

/// Returns text that is equal for two cases if they differ at most in their phase and in how long they were measured.
fn configuration_key(case: &ReportedCase) -> String {
    let mut settings = Vec::new();
    for (name, value) in case.settings.iter() {
        if !sets_how_long_to_measure(name) {
            settings.push((name, value));
        }
    }
    // The extras are what a plan adds besides settings, such as arguments and environment variables.
    text::to_json(&(settings, &case.key.extras, &case.origin.command))
}

fn sets_how_long_to_measure(setting_name: &str) -> bool {
    match Setting::named(setting_name) {
        Some(setting) => setting.info().role == SettingRole::Budget,
        None => false,
    }
}

/// Returns whether `case` is a best-of case that measured `winner` again, unchanged and without trouble.
fn confirms_winner(case: &ReportedCase, winner: &ReportedCase) -> bool {
    case.run == winner.run
        && case.winner.as_ref() == Some(&winner.name)
        && configuration_key(case) == configuration_key(winner)
        && case.status == Status::Ok
}

/// Names a case's model, and its run and hardware where there are several. With none of these, it names the phase.
fn describe_subject(report: &Report, best: &ReportedCase) -> String {
    let mut words = Vec::new();
    if let Some(model) = best.settings.text(Setting::Model) {
        words.push(model);
    }
    if report.runs.len() > 1 {
        words.push(&report.runs[best.run].label);
    }
    let run_has_other_hardware = report.cases.iter().any(|case| case.run == best.run && case.hardware != best.hardware);
    if run_has_other_hardware && let Some(hardware) = &best.hardware {
        words.push(hardware);
    }
    if words.is_empty() { best.phase.clone() } else { words.join(", ") }
}
