//! Reading the `campaign` section, which names the plan and holds what applies to all of it.

use super::names::DeclaredNames;
use super::reader::NodeReader;
use super::syntax::Node;
use super::{Plan, gates, settings};
use crate::format::Setting;
use crate::format::setting::ValueType;

/// The largest seed. Programs that read JSON numbers as 64-bit floats could confuse larger ones.
const MAX_SEED: u64 = (1 << 53) - 1;

/// Puts what the section says into `plan`. Its gates and its `order` go into the plan's defaults.
pub fn read_campaign(node: &Node, names: &DeclaredNames<'_>, plan: &mut Plan, reader: &mut NodeReader<'_>) {
    if let Some(name) = reader.declared_name(node) {
        plan.name = Some(name.text.clone());
    }
    reader.forbid_properties(node);
    reader.allow_children(node, &["seed", "manifest", "order", "note", "gate", "tolerance", "require", "split-by"]);

    plan.split_by = read_split_by(node, reader);
    gates::read_gates(node, &names.command_metrics, &mut plan.defaults, reader);
    plan.seed = read_seed(node, reader).unwrap_or(0);
    if let Some(path) = reader.child_value(node, "manifest") {
        plan.manifest = Some(path.text.clone());
    }
    for order in node.children_named("order") {
        settings::read_setting(order, Setting::Order, names, &mut plan.defaults, reader);
    }
    plan.notes = reader.notes(node);
}

/// Returns the settings on the `split-by` line. Cases that differ in them may go to different shards.
fn read_split_by(campaign: &Node, reader: &mut NodeReader<'_>) -> Vec<Setting> {
    let Some(line) = reader.at_most_once(campaign.children_named("split-by")) else {
        return Vec::new();
    };
    let mut settings = Vec::new();
    for value in reader.plain_values(line) {
        if let Some(setting) = reader.setting_named(&value.text, value) {
            settings.push(setting);
        }
    }
    settings
}

/// Returns the number on the campaign's `seed` line, or `None` if that line is absent or invalid.
fn read_seed(campaign: &Node, reader: &mut NodeReader<'_>) -> Option<u64> {
    let value = reader.child_value(campaign, "seed")?;
    reader.typed_value("seed", value, ValueType::Int(0, MAX_SEED))?.as_int()
}
