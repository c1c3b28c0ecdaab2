//! Reading the line with which a phase asks a question, and checking what else such a phase may hold.

use super::names::DeclaredNames;
use super::reader::NodeReader;
use super::settings::read_setting_value;
use super::syntax::Node;
use super::{CompareLine, Phase};
use crate::format::setting::ValueType;
use crate::format::{Setting, SettingValue};

/// Adds to the phase the question in its block, if there is one. The phase's other lines must have been read.
pub fn read_question(block: &Node, names: &DeclaredNames<'_>, phase: &mut Phase, reader: &mut NodeReader<'_>) {
    let Some(line) = reader.at_most_once(block.children_named("compare")) else {
        if let Some(budget) = phase.layer.axes.get(&Setting::Budget) {
            let help = "add a `compare` line; an ordinary phase takes as long as its `launches` and `repetitions` do";
            reader.error(budget.span, "`budget` is for a phase that asks a question", help);
        }
        return;
    };
    if phase.best_of.is_some() {
        reader.error(line.line_span(), "a phase cannot have both `compare` and `best-of`", "give each its own phase");
        return;
    }
    phase.compare = read_compare_line(line, names, reader);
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
