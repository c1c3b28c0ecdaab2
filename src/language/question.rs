//! Reading the line with which a phase asks a question, and checking what else such a phase may hold.

use super::best_of::read_per;
use super::command::read_better;
use super::names::DeclaredNames;
use super::reader::NodeReader;
use super::settings::read_setting_value;
use super::syntax::Node;
use super::{CapacityLine, CompareLine, Phase, TuneLine};
use crate::format::setting::ValueType;
use crate::format::{CapacitySearch, Setting, SettingValue};

const QUESTIONS: [&str; 3] = ["compare", "capacity", "tune"];

/// The settings that a capacity search can vary, each with the range that it searches unless told otherwise.
const SEARCHABLE: [(Setting, [f64; 2]); 3] =
    [(Setting::Rate, [1.0, 10_000.0]), (Setting::Concurrency, [1.0, 4096.0]), (Setting::Speed, [1.0, 1000.0])];

const DEFAULT_PRECISION: f64 = 0.1;

/// No machine is steady enough for a search to be more precise than this.
const FINEST_PRECISION: f64 = 0.01;

/// Adds to the phase the question in its block, if there is one. The phase's other lines must have been read.
pub fn read_question(block: &Node, names: &DeclaredNames<'_>, phase: &mut Phase, reader: &mut NodeReader<'_>) {
    let lines = Vec::from_iter(QUESTIONS.iter().filter_map(|name| reader.at_most_once(block.children_named(name))));
    let mut refuse_both = |line: &Node, first: &str, second: &str| {
        let message = format!("a phase cannot have both `{first}` and `{second}`");
        reader.error(line.line_span(), message, "give each its own phase");
    };
    match lines.as_slice() {
        [first, second, ..] => refuse_both(second, &first.name, &second.name),
        [line] if phase.best_of.is_some() => refuse_both(line, &line.name, "best-of"),
        [line] if line.name == "compare" => phase.compare = read_compare_line(line, names, reader),
        [line] if line.name == "capacity" => phase.capacity = read_capacity_line(line, reader),
        [line] => phase.tune = read_tune_line(line, reader),
        [] => {
            if let Some(budget) = phase.layer.axes.get(&Setting::Budget) {
                let help = "leave it out, or add a `compare`, `tune` or `capacity` line; \
                            an ordinary phase takes as long as its `launches` and `repetitions` do";
                reader.error(budget.span, "`budget` is for a phase that asks a question", help);
            }
        }
    }
    // Without its line, a search would seem to lack the setting that is searched, and a tuning to have too many cases.
    phase.layer.flawed |= lines.iter().any(|line| line.name != "compare") && !phase.asks_a_question();
}

/// Reads `tune "METRIC" per="model"`. Returns `None` if it has an error, which is reported.
fn read_tune_line(line: &Node, reader: &mut NodeReader<'_>) -> Option<TuneLine> {
    let errors_before = reader.errors_raised();
    reader.allow_properties(line, &["per", "better"]);
    reader.forbid_children(line);
    let [metric] = line.arguments.as_slice() else {
        reader.error(line.line_span(), "`tune` needs one metric", "write tune \"decode_tok_s\"");
        return None;
    };
    let (per, better) = (read_per(line, reader), read_better(line, reader));
    let tune = TuneLine { span: line.line_span(), metric: metric.text.clone(), better, per };
    (reader.errors_raised() == errors_before).then_some(tune)
}

/// Reads `capacity "SETTING" from=1 to=200 meet="99%"`. Returns `None` if it has an error, which is reported.
fn read_capacity_line(line: &Node, reader: &mut NodeReader<'_>) -> Option<CapacityLine> {
    reader.allow_properties(line, &["from", "to", "meet", "precision"]);
    reader.forbid_children(line);
    let named = match line.arguments.as_slice() {
        [name] => SEARCHABLE.iter().find(|(setting, _)| setting.name() == name.text),
        _ => None,
    };
    let Some(&(setting, [usual_from, usual_to])) = named else {
        let message = "`capacity` searches one of rate, concurrency and speed";
        reader.error(line.line_span(), message, "write capacity \"rate\" from=1 to=200");
        return None;
    };

    let errors_before = reader.errors_raised();
    let mut read = |key: &str, ty: ValueType| reader.typed_value(key, line.property(key)?, ty);
    let [from, to] = ["from", "to"].map(|key| read(key, setting.info().ty).and_then(|value| value.as_number()));
    let [meet, precision] = ["meet", "precision"].map(|key| read(key, ValueType::Percentage)?.as_share());
    let capacity = CapacityLine {
        span: line.line_span(),
        setting,
        from: from.unwrap_or(usual_from.min(to.unwrap_or(usual_from))),
        to: to.unwrap_or(usual_to.max(from.unwrap_or(usual_to))),
        meet: meet.unwrap_or(CapacitySearch::DEFAULT_MEET),
        precision: precision.unwrap_or(DEFAULT_PRECISION),
    };
    if capacity.from > capacity.to {
        reader.error(capacity.span, "`from` is above `to`", "swap the two");
    }
    if capacity.meet == 0.0 {
        reader.error(capacity.span, "any load holds if no request has to meet the objectives", "write meet=\"99%\"");
    }
    if capacity.precision < FINEST_PRECISION {
        reader.error(capacity.span, "a `precision` under 1% cannot be reached", "write precision=\"5%\"");
    }
    (reader.errors_raised() == errors_before).then_some(capacity)
}

/// Reads `compare "SETTING" baseline=VALUE`. Returns `None` if it has an error, which is reported.
fn read_compare_line(line: &Node, names: &DeclaredNames<'_>, reader: &mut NodeReader<'_>) -> Option<CompareLine> {
    reader.allow_properties(line, &["baseline", "together"]);
    reader.forbid_children(line);
    let together = line.property("together").and_then(|value| reader.typed_value("together", value, ValueType::Flag));

    let ([name], Some(baseline)) = (line.arguments.as_slice(), line.property("baseline")) else {
        let help = "write compare \"engine\" baseline=\"NAME\"";
        reader.error(line.line_span(), "`compare` needs one setting and its baseline", help);
        return None;
    };
    let setting = reader.setting_named(&name.text, name)?;
    Some(CompareLine {
        span: line.line_span(),
        setting,
        baseline: read_setting_value(setting, baseline, names, reader)?,
        together: together.map(|flag| flag == SettingValue::Flag(true)),
    })
}
