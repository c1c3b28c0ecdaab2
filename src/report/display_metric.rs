//! A metric as people read it, with a short label and a unit, and the choice of the metrics that a table shows.
//!
//! A metric is either built in, which makes it a `Metric`, or custom: named by a plan, a suite or an import's map.
//! The headline metrics are the few built-in ones that a table may show.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::contents::ReportedCase;
use super::figure::Figure;
use crate::format::metric::{Better, Metric, STANDARD_ERROR_ENDING};
use crate::format::{Setting, Workload};
use crate::metrics::sample_stddev;

pub const BYTES_PER_MIB: f64 = 1_048_576.0;
pub const TOKENS_PER_SECOND: &str = "tok/s";

/// The unit that the ending of a metric's name stands for.
struct UnitRule {
    name_ending: &'static str,
    unit: &'static str,
    /// The number by which a stored value is divided to be in `unit`.
    divisor: f64,
}

/// The first rule that matches a name counts, so `_tok_s` must come before `_s`.
const UNIT_RULES: &[UnitRule] = &[
    UnitRule { name_ending: "_tok_s", unit: TOKENS_PER_SECOND, divisor: 1.0 },
    UnitRule { name_ending: "_req_s", unit: "req/s", divisor: 1.0 },
    UnitRule { name_ending: "_ms", unit: "ms", divisor: 1.0 },
    UnitRule { name_ending: "_s", unit: "s", divisor: 1.0 },
    UnitRule { name_ending: "_bytes", unit: "MiB", divisor: BYTES_PER_MIB },
    UnitRule { name_ending: "joules_per_token", unit: "J/token", divisor: 1.0 },
];

/// The built-in metrics that a table may show, in the order of its columns.
///
/// Each list holds alternatives, the preferred one first. A case contributes only the first of them that it has.
const HEADLINE_METRICS: &[&[Metric]] = &[
    &[Metric::PrefillTokS],
    &[Metric::DecodeTokS, Metric::ServerDecodeTokS, Metric::E2eTokS],
    &[Metric::TtftMs],
    &[Metric::CachedShare],
    &[Metric::TotalGenTokS, Metric::TotalDecodeTokS],
    &[Metric::GoodputReqS],
    &[Metric::CostPerMillionTokens],
    &[Metric::JoulesPerToken],
    &[Metric::Perplexity],
    &[Metric::KlDivergence],
    &[Metric::TopTokenAgreement],
    &[Metric::PeakRssBytes],
    &[Metric::Usable],
];

/// A table of imported cases stops adding custom metrics at this many metrics in all. Another tool's dozen extra
/// figures would otherwise bury the headline ones.
const MAX_IMPORTED_METRICS: usize = 8;

/// A metric with what is needed to show it.
#[derive(Debug, Clone)]
pub struct DisplayMetric {
    /// The name under which results hold the metric, such as `decode_tok_s`.
    pub name: String,
    /// The words that people see, without the unit, such as `decode`.
    pub label: String,
    /// The unit that people see, which is empty if the name does not imply one.
    pub unit: &'static str,
    /// The number by which a stored value is divided to be in `unit`.
    divisor: f64,
}

/// llama-bench's tests: the start of each one's name, the setting that has its length, and its metric.
pub const BENCH_TESTS: [(&str, Setting, Metric); 2] =
    [("pp", Setting::PromptTokens, Metric::PrefillTokS), ("tg", Setting::GenTokens, Metric::DecodeTokS)];

/// A metric is the same under any label.
impl PartialEq for DisplayMetric {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl DisplayMetric {
    pub fn built_in(metric: Metric) -> Self {
        Self::from_name(metric.name())
    }

    /// Derives the unit from the ending of a metric's name. The label is the rest, unless [`built_in_label`] gives one.
    pub fn from_name(name: &str) -> Self {
        let mut metric = Self { name: name.to_owned(), label: name.to_owned(), unit: "", divisor: 1.0 };
        if let Some(rule) = unit_rule_for(name) {
            metric.label.truncate(name.len() - rule.name_ending.len());
            metric.unit = rule.unit;
            metric.divisor = rule.divisor;
        }
        if [Metric::CachedShare, Metric::TopTokenAgreement, Metric::TopTokenAgreementStderr]
            .iter()
            .any(|share| share.name() == name)
        {
            metric.unit = "%";
            metric.divisor = 0.01;
        }
        if let Some(label) = Metric::named(name).and_then(built_in_label) {
            metric.label = label.to_owned();
        }
        metric
    }

    /// Labels the metric as llama-bench does, such as `pp512`, if all of these cases that have it ran that one test.
    pub fn named_for(mut self, cases: &[&ReportedCase]) -> Self {
        let Some((test, length, _)) = BENCH_TESTS.into_iter().find(|(_, _, metric)| metric.name() == self.name) else {
            return self;
        };
        let measured = cases.iter().filter(|case| has_mean(case, &self.name));
        let length_of = |case: &&ReportedCase| case.settings.int(length).filter(|_| case.is_of(Workload::Bench));
        let lengths = Vec::from_iter(BTreeSet::from_iter(measured.map(length_of)));
        if let [Some(tokens)] = lengths.as_slice() {
            self.label = format!("{test}{tokens}");
        }
        self
    }

    /// Returns the first of `candidates` for which any of the cases has a mean.
    pub fn first_measured(candidates: &[Metric], cases: &[&ReportedCase]) -> Option<Self> {
        for candidate in candidates {
            let metric = Self::built_in(*candidate);
            if metric.is_measured_in(cases) {
                return Some(metric.named_for(cases));
            }
        }
        None
    }

    /// Chooses the metrics of a table of these cases: the headline ones, then the custom ones. If all the cases are
    /// imported, custom ones are added only up to [`MAX_IMPORTED_METRICS`].
    pub fn for_table(cases: &[&ReportedCase]) -> Vec<Self> {
        let mut shown = headline_metrics(cases);
        let all_imported = cases.iter().all(|case| case.imported);
        for metric in custom_metrics(cases) {
            if all_imported && shown.len() >= MAX_IMPORTED_METRICS {
                break;
            }
            shown.push(metric);
        }
        shown
    }

    /// Returns whether any of the cases has a mean for this metric.
    pub fn is_measured_in(&self, cases: &[&ReportedCase]) -> bool {
        cases.iter().any(|case| has_mean(case, &self.name))
    }

    pub fn is_custom(&self) -> bool {
        Metric::named(&self.name).is_none()
    }

    /// Returns whether the metric is the share of answers that passed a check, or that were usable.
    pub fn is_pass_rate(&self) -> bool {
        self.name.starts_with(Metric::CHECK_PREFIX) || self.name == Metric::Usable.name()
    }

    /// Returns the direction in which the metric improves, or `None` if the case's result gives it none.
    pub fn direction(&self, case: &ReportedCase) -> Option<Better> {
        case.origin.better.get(&self.name).copied()
    }

    /// Returns the header of a table's column, such as `decode tok/s`.
    pub fn column_header(&self) -> String {
        format!("{} {}", self.label_with_statistic(), self.unit).trim().to_owned()
    }

    /// People expect a latency to be a percentile unless they are told otherwise, so its label gets the word `mean`.
    pub fn label_with_statistic(&self) -> String {
        let is_latency = Metric::named(&self.name).is_some_and(Metric::is_latency);
        if is_latency { format!("mean {}", self.label) } else { self.label.clone() }
    }

    /// Returns the words that a headline or a title begins with, such as `Decode (tg128)` or `Mean TTFT`.
    pub fn topic(&self) -> String {
        let plain = Self::from_name(&self.name);
        let words = if plain.label.is_empty() { plain.name.clone() } else { plain.label_with_statistic() };
        let test = if plain.label == self.label { String::new() } else { format!(" ({})", self.label) };
        capitalise(&words) + &test
    }

    pub fn with_unit(&self, figure: impl Display) -> String {
        format!("{figure} {}", self.unit).trim_end().to_owned()
    }

    /// Returns the title of a chart's axis, such as `decode (tok/s)`.
    pub fn axis_title(&self) -> String {
        let plain_label = Self::from_name(&self.name).label;
        if plain_label != self.label {
            format!("{plain_label}, {} ({})", self.label, self.unit)
        } else if !self.unit.is_empty() {
            format!("{} ({})", self.label, self.unit)
        } else if self.is_pass_rate() {
            format!("{} (share passed)", self.label)
        } else {
            self.label.clone()
        }
    }

    /// Converts a stored value to the unit that people see. An unknown value stays unknown.
    pub fn in_display_unit(&self, stored: Option<f64>) -> Option<f64> {
        Some(stored? / self.divisor)
    }

    /// Returns the standard error that a case has beside this metric, if it has one.
    pub fn standard_error(&self, case: &ReportedCase) -> Option<f64> {
        case.metrics.get(&format!("{}{STANDARD_ERROR_ENDING}", self.name))?.mean
    }

    /// Returns a case's mean with its standard error or else its spread between launches. Returns `None` if the case
    /// has no mean for this metric.
    pub fn figure(&self, case: &ReportedCase) -> Option<Figure> {
        let stat = case.metrics.get(&self.name)?;
        let mean = self.in_display_unit(stat.mean)?;
        let spread = self.in_display_unit(self.standard_error(case).or(sample_stddev(&stat.launch_means)));
        Some(Figure { mean, spread })
    }

    /// Returns a case's figure as a table shows it. A pass rate is shown as a count, such as `3/4`, where possible.
    pub fn table_cell(&self, case: &ReportedCase) -> Option<String> {
        let figure = self.figure(case)?;
        if self.is_pass_rate()
            && let Some(answer_count) = case.metrics[&self.name].n
        {
            let passed = figure.mean * answer_count as f64;
            return Some(format!("{passed:.0}/{answer_count}"));
        }
        Some(figure.to_string())
    }
}

/// Returns the sentence that says which way is better. It is empty if neither is.
pub fn describe_direction(direction: Option<Better>) -> &'static str {
    match direction {
        Some(Better::Higher) => "Higher is better.",
        Some(Better::Lower) => "Lower is better.",
        None => "",
    }
}

/// Capitalises a title, unless its first word is a name such as `check.json`, `pp_speed` or `tg128`.
pub fn capitalise(title: &str) -> String {
    let first_word = title.split(' ').next().unwrap_or_default();
    let starts_with_name = first_word.contains(|letter: char| matches!(letter, '_' | '.' | '0'..='9'));

    let mut title = title.to_owned();
    if !starts_with_name && let Some(first_letter) = title.get_mut(..1) {
        first_letter.make_ascii_uppercase();
    }
    title
}

fn unit_rule_for(name: &str) -> Option<&'static UnitRule> {
    // These are rates of something unknown, although their names end like those of durations.
    if name.ends_with("_per_s") || name.ends_with("_per_ms") {
        return None;
    }
    UNIT_RULES.iter().find(|rule| name.ends_with(rule.name_ending))
}

/// Returns the label that is fixed for a built-in metric, even where that is just its name without the unit. Returns
/// `None` if it has no fixed label, which leaves the one that is derived from its name.
fn built_in_label(metric: Metric) -> Option<&'static str> {
    match metric {
        Metric::PrefillTokS => Some("prefill"),
        Metric::DecodeTokS => Some("decode"),
        Metric::ServerDecodeTokS => Some("server decode"),
        Metric::TotalDecodeTokS => Some("total decode"),
        Metric::E2eTokS => Some("end to end"),
        Metric::TtftMs => Some("TTFT"),
        Metric::CachedShare => Some("cached"),
        Metric::ResponseS => Some("response"),
        Metric::TotalGenTokS => Some("total output"),
        Metric::GoodputReqS => Some("goodput"),
        Metric::OfferedReqS => Some("offered"),
        Metric::CostPerMillionTokens => Some("cost/Mtok"),
        // The unit, J/token, says it all.
        Metric::JoulesPerToken => Some(""),
        Metric::KlDivergence => Some("KL divergence"),
        Metric::TopTokenAgreement => Some("same top token"),
        Metric::PeakRssBytes => Some("peak RSS"),
        _ => None,
    }
}

/// Returns the headline metrics to show, in the order of their columns. From each list of alternatives, every case
/// picks the first for which it has a mean, and all that were picked are shown. The cached share is shown only if it
/// is above zero somewhere.
fn headline_metrics(cases: &[&ReportedCase]) -> Vec<DisplayMetric> {
    let mut shown = Vec::new();
    for alternatives in HEADLINE_METRICS {
        for metric in *alternatives {
            let is_picked = cases.iter().any(|case| first_with_mean(alternatives, case) == Some(*metric));
            if is_picked && (*metric != Metric::CachedShare || has_cached_tokens(cases)) {
                shown.push(DisplayMetric::built_in(*metric).named_for(cases));
            }
        }
    }
    shown
}

fn has_cached_tokens(cases: &[&ReportedCase]) -> bool {
    let mut shares = cases.iter().filter_map(|case| case.metrics.get(Metric::CachedShare.name()));
    shares.any(|share| share.mean > Some(0.0))
}

/// Returns the custom metrics for which any of the cases has a mean, sorted by name.
fn custom_metrics(cases: &[&ReportedCase]) -> Vec<DisplayMetric> {
    let mut names = BTreeSet::new();
    for case in cases {
        names.extend(case.metrics.keys());
    }
    let mut custom = Vec::new();
    for name in &names {
        let metric = DisplayMetric::from_name(name);
        let is_shown_as_error =
            name.strip_suffix(STANDARD_ERROR_ENDING).is_some_and(|of| names.contains(&of.to_owned()));
        if !is_shown_as_error && metric.is_custom() && metric.is_measured_in(cases) {
            custom.push(metric);
        }
    }
    custom
}

fn first_with_mean(alternatives: &[Metric], case: &ReportedCase) -> Option<Metric> {
    alternatives.iter().copied().find(|metric| has_mean(case, metric.name()))
}

/// Returns whether a case has a mean for the metric. An imported case may state only other statistics, such as a p95.
fn has_mean(case: &ReportedCase, metric_name: &str) -> bool {
    match case.metrics.get(metric_name) {
        Some(stat) => stat.mean.is_some(),
        None => false,
    }
}
