//! Reading `gate`, `tolerance` and `require` lines.
//!
//! A gate names a metric that a comparison checks, and a tolerance is the loss that it accepts. A requirement is an
//! absolute limit, which needs nothing to be compared with.

use super::Layer;
use super::reader::NodeReader;
use super::syntax::{Node, NodeValue};
use crate::format::metric::Metric;
use crate::format::setting::ValueType;
use crate::format::{FigureName, Gates, Limit, Requirement, Statistic};
use crate::util::text;

/// The names of the lines that `read_gates` reads from a KDL block, which is the part of a line in braces.
pub const GATE_LINES: &[&str] = &["gate", "tolerance", "require"];

/// A name within this many edits of a built-in metric is taken to be a misspelling of it.
const MAX_TYPO_EDITS: usize = 2;

/// Adds a block's `gate`, `tolerance` and `require` lines to `layer`.
/// `command_metrics` are the names that the plan's `metric` lines give to numbers in the output of a command.
pub fn read_gates(block: &Node, command_metrics: &[&str], layer: &mut Layer, reader: &mut NodeReader<'_>) {
    if let Some(value) = reader.child_value(block, "tolerance") {
        layer.gates.tolerance = read_tolerance(value, reader);
    }
    for line in block.children_named("gate") {
        read_gate_line(line, command_metrics, &mut layer.gates, reader);
    }
    for line in block.children_named("require") {
        for requirement in read_require_line(line, command_metrics, reader) {
            if layer.requirements.iter().any(|earlier| earlier.competes_with(&requirement)) {
                let message = format!("`{}` is given two such limits for the same cases", requirement.figure());
                reader.error(line.line_span(), message, "keep one");
            }
            layer.requirements.push(requirement);
        }
    }
}

/// Adds to `gates` each valid metric on a line such as `gate "ttft_ms" stat="p99" tolerance="5%"`.
fn read_gate_line(line: &Node, command_metrics: &[&str], gates: &mut Gates, reader: &mut NodeReader<'_>) {
    reader.allow_properties(line, &["tolerance", "stat"]);
    reader.forbid_children(line);
    if line.arguments.is_empty() {
        reader.error(line.line_span(), "`gate` needs a metric", "write gate \"decode_tok_s\" tolerance=\"5%\"");
    }
    let tolerance = match line.property("tolerance") {
        Some(value) => read_tolerance(value, reader),
        None => None,
    };
    let statistic = read_statistic(line, reader);
    for name in &line.arguments {
        if check_metric(name, statistic, command_metrics, reader) && check_direction(name, command_metrics, reader) {
            gates.metrics.insert(FigureName { metric: &name.text, statistic }.to_string(), tolerance);
        }
    }
}

/// Returns a requirement for each metric and each limit on a line such as `require "ttft_ms" stat="p99" below=500`.
fn read_require_line(line: &Node, command_metrics: &[&str], reader: &mut NodeReader<'_>) -> Vec<Requirement> {
    reader.allow_properties(line, &["stat", "below", "above"]);
    reader.forbid_children(line);
    if line.arguments.is_empty() || (line.property("below").is_none() && line.property("above").is_none()) {
        let help = "write require \"ttft_ms\" below=500, or require \"decode_tok_s\" above=20";
        reader.error(line.line_span(), "`require` needs a metric and a limit", help);
    }
    let stat = read_statistic(line, reader);
    let lowest = read_limit(line, "above", reader);
    let highest = read_limit(line, "below", reader);
    if let (Some(lowest), Some(highest)) = (lowest, highest)
        && lowest > highest
    {
        reader.error(line.line_span(), format!("nothing is above {lowest} and below {highest}"), "swap the two");
    }

    let mut requirements = Vec::new();
    for name in &line.arguments {
        if check_metric(name, stat, command_metrics, reader) {
            for limit in [lowest.map(Limit::Above), highest.map(Limit::Below)].into_iter().flatten() {
                requirements.push(Requirement { metric: name.text.clone(), stat, limit });
            }
        }
    }
    requirements
}

/// Reads `below=` or `above=`. Returns `None` if it is absent, or invalid, which is reported.
fn read_limit(line: &Node, key: &str, reader: &mut NodeReader<'_>) -> Option<f64> {
    let value = line.property(key)?;
    let limit = value.text.parse().ok().filter(|number: &f64| number.is_finite());
    if limit.is_none() {
        let help = "write a plain number in the metric's own unit, such as 500 for ttft_ms or 0.99 for a share";
        reader.reject(value, format!("`{}` is not a limit", value.text), help);
    }
    limit
}

/// Reads `stat=`. If it is absent, or invalid, which is reported, the result is the mean.
fn read_statistic(line: &Node, reader: &mut NodeReader<'_>) -> Statistic {
    let Some(value) = line.property("stat") else { return Statistic::Mean };
    reader.typed_value("stat", value, ValueType::Choice(&Statistic::NAMES));
    Statistic::named(&value.text).unwrap_or_default()
}

/// Reads `5%` or `0.05` as the fraction 0.05. An invalid value is reported, and gives `None`.
fn read_tolerance(value: &NodeValue, reader: &mut NodeReader<'_>) -> Option<f64> {
    match Gates::parse_tolerance(&value.text) {
        Ok(share) => Some(share),
        Err(help) => {
            reader.reject(value, format!("`{}` is not a tolerance", value.text), help);
            None
        }
    }
}

/// Tells whether there is such a metric, and it has this statistic. If not, it is reported.
fn check_metric(name: &NodeValue, statistic: Statistic, command_metrics: &[&str], reader: &mut NodeReader<'_>) -> bool {
    let is_check = name.text.starts_with(Metric::CHECK_PREFIX);
    if is_check && !statistic.is_mean() {
        let message = format!("`{}` is the share of answers that pass, which has no {}", name.text, statistic.name());
        reader.reject(name, message, "remove stat=");
        return false;
    }
    let is_known = is_check || Metric::named(&name.text).is_some() || command_metrics.contains(&name.text.as_str());
    if !is_known {
        reader.reject(name, format!("unknown metric `{}`", name.text), help_for_unknown_metric(&name.text));
    }
    is_known
}

/// Reports a built-in metric of which neither more nor less is better, and tells whether the metric can be gated.
fn check_direction(name: &NodeValue, command_metrics: &[&str], reader: &mut NodeReader<'_>) -> bool {
    let is_declared = Metric::reserved(&name.text).is_none() && command_metrics.contains(&name.text.as_str());
    if !is_declared && Metric::named(&name.text).is_some_and(|metric| metric.better().is_none()) {
        let message = format!("`{}` is neither better nor worse when it rises", name.text);
        reader.reject(name, message, "gate a rate or a time");
        return false;
    }
    true
}

fn help_for_unknown_metric(name: &str) -> String {
    if let Some((metric, statistic)) = name.split_once('.')
        && Metric::named(metric).is_some()
    {
        return format!("write \"{metric}\" stat=\"{statistic}\"");
    }
    suggest_built_in_metric(name)
        .unwrap_or("name a metric of docs/metrics.md, or one that a `metric` line declares".to_owned())
}

/// Returns "did you mean …?" for the first built-in metric of which `name` could be a misspelling.
fn suggest_built_in_metric(name: &str) -> Option<String> {
    for metric in Metric::ALL {
        let edits = strsim::damerau_levenshtein(metric.name(), name);
        if (1..=MAX_TYPO_EDITS).contains(&edits) {
            return text::suggest(name, [metric.name()]);
        }
    }
    None
}
