//! Listing how the two sides of a diff were run differently, which is the likely explanation of its verdict.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::pairs::{MatchedPair, Pairs};
use super::result::Change;
use crate::compare::golden::{Golden, GoldenCase};
use crate::format::{GIB, Observed, Setting};
use crate::util::text;

/// The text for a value that a side does not have.
const UNKNOWN: &str = "unknown";
/// The text for a part of the gates that the plan leaves open.
const NOT_SET: &str = "not set";

/// One aspect of a side, such as its host, as named values that are ready to be shown.
type ShownFields = BTreeMap<String, String>;

/// The aspects in which sides can differ, in the order in which they are listed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ChangeKind {
    /// The pin of an engine, a model or a suite.
    Pin,
    Command,
    /// How `plan` sent its requests.
    Client,
    /// A setting as the engine itself reported it.
    Observed,
    /// The metrics that the plan wants compared, or their tolerance.
    Gate,
    Host,
}

impl ChangeKind {
    fn name(self) -> &'static str {
        match self {
            Self::Pin => "pin",
            Self::Command => "command",
            Self::Client => "client",
            Self::Observed => "observed",
            Self::Gate => "gate",
            Self::Host => "host",
        }
    }
}

/// One value that differs between the sides. Changes are sorted by these fields, in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ChangedField {
    kind: ChangeKind,
    name: String,
    old: String,
    new: String,
}

/// Lists what differs between the two sides. A change that many cases share is listed once, with all their names.
pub fn list_changes(pairs: &Pairs<'_>) -> Vec<Change> {
    let mut cases_by_change: BTreeMap<ChangedField, Vec<String>> = BTreeMap::new();
    for pair in pairs.matched() {
        for field in changes_in_pair(pairs, &pair) {
            cases_by_change.entry(field).or_default().push(pair.new.name.clone());
        }
    }
    // A change of the host is about a whole side, so it names no cases.
    for field in changed_fields(ChangeKind::Host, &host_fields(pairs.old), &host_fields(pairs.new)) {
        cases_by_change.insert(field, Vec::new());
    }

    let mut changes = Vec::new();
    for (field, cases) in cases_by_change {
        changes.push(Change { kind: field.kind.name(), what: field.name, old: field.old, new: field.new, cases });
    }
    changes
}

/// Returns the differences between two paired cases in their pins, command, client, observed settings and gates.
fn changes_in_pair(pairs: &Pairs<'_>, pair: &MatchedPair<'_>) -> Vec<ChangedField> {
    let MatchedPair { old, new, .. } = *pair;
    let mut changes = changed_fields(ChangeKind::Pin, &pin_fields(pairs.old, old), &pin_fields(pairs.new, new));
    if old.command != new.command {
        changes.push(ChangedField {
            kind: ChangeKind::Command,
            name: "arguments".to_owned(),
            old: flags_only_in(&old.command, &new.command),
            new: flags_only_in(&new.command, &old.command),
        });
    }
    let are_both_measured = pairs.old.imported.is_none() && pairs.new.imported.is_none();
    if are_both_measured && old.workload.is_served() && old.connections() != new.connections() {
        changes.push(ChangedField {
            kind: ChangeKind::Client,
            name: Setting::Connections.name().to_owned(),
            old: old.connections().to_owned(),
            new: new.connections().to_owned(),
        });
    }
    changes.extend(changed_fields(ChangeKind::Observed, &show_fields(&old.observed.0), &show_fields(&new.observed.0)));
    changes.extend(changed_fields(ChangeKind::Gate, &gate_fields(old), &gate_fields(new)));
    changes
}

/// Returns the fields whose values differ. A field that a side lacks counts as unknown there.
fn changed_fields(kind: ChangeKind, old_fields: &ShownFields, new_fields: &ShownFields) -> Vec<ChangedField> {
    let names: BTreeSet<&String> = old_fields.keys().chain(new_fields.keys()).collect();
    let mut changes = Vec::new();
    for name in names {
        let old = old_fields.get(name).map_or(UNKNOWN, String::as_str);
        let new = new_fields.get(name).map_or(UNKNOWN, String::as_str);
        if old != new && !is_missing_from_older_side(name, old, new) {
            changes.push(ChangedField { kind, name: name.clone(), old: old.to_owned(), new: new.to_owned() });
        }
    }
    changes
}

/// Whether the field is one that the first release did not record, and one side lacks it. That is no change.
fn is_missing_from_older_side(name: &str, old: &str, new: &str) -> bool {
    let is_later_field = Observed::BUILD_FIELDS.contains(&name) || name == "instruction_sets";
    is_later_field && (old == UNKNOWN || new == UNKNOWN)
}

/// Turns the values of a JSON object into text. Strings lose their quotes, and null is shown as unknown.
fn show_fields(object: &BTreeMap<String, Value>) -> ShownFields {
    let mut fields = ShownFields::new();
    for (name, value) in object {
        let shown = match value {
            Value::Null => UNKNOWN.to_owned(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        fields.insert(name.clone(), shown);
    }
    fields
}

/// Describes the pin of each input of a case, by the input's role, such as `engine` or `model`.
fn pin_fields(side: &Golden, case: &GoldenCase) -> ShownFields {
    let mut fields = ShownFields::new();
    for role in case.inputs.0.keys() {
        if let Some(pin) = side.pin_of(case, role) {
            fields.insert(role.clone(), format!("{} ({})", pin.summary, pin.content.short()));
        }
    }
    fields
}

/// Describes a case's gates as the two fields `metrics` and `tolerance`.
fn gate_fields(case: &GoldenCase) -> ShownFields {
    let mut gated_metrics = Vec::new();
    for (metric, tolerance) in &case.gates.metrics {
        match tolerance {
            Some(share) => gated_metrics.push(format!("{metric}={}", text::percent(*share))),
            None => gated_metrics.push(metric.clone()),
        }
    }
    let metrics = if gated_metrics.is_empty() { NOT_SET.to_owned() } else { gated_metrics.join(" ") };
    let tolerance = match case.gates.tolerance {
        Some(share) => text::percent(share),
        None => NOT_SET.to_owned(),
    };
    ShownFields::from([("metrics".to_owned(), metrics), ("tolerance".to_owned(), tolerance)])
}

/// Describes the machine of a side. An imported side has no machine, and so no fields.
fn host_fields(side: &Golden) -> ShownFields {
    let Some(host) = &side.host else { return ShownFields::new() };
    // The trip through JSON gives the machine's fields by name. A machine is always an object, so it cannot fail.
    let stored: BTreeMap<String, Value> = serde_json::from_str(&text::to_json(host)).unwrap_or_default();
    let mut fields = show_fields(&stored);

    // Exact memory sizes move a little from boot to boot. So the total is rounded. The list of NUMA nodes holds the
    // size of each, so it is replaced by the number of nodes and the list of CPUs.
    fields.remove("memory_bytes");
    if let Some(bytes) = host.topology.memory_bytes {
        fields.insert("memory".to_owned(), format!("{:.0} GiB", bytes as f64 / GIB));
    }
    fields.insert("nodes".to_owned(), host.topology.nodes.len().to_string());
    fields.insert("cpus".to_owned(), host.topology.cpus().to_string());
    fields
}

/// Shows the flags of `command`, each with its values, that `other_command` lacks or has with other values.
fn flags_only_in(command: &str, other_command: &str) -> String {
    let other_flags = split_before_flags(other_command);
    let mut flags = split_before_flags(command);
    flags.retain(|flag| !other_flags.contains(flag));
    if flags.is_empty() { Change::NO_FLAGS.to_owned() } else { flags.join(" ") }
}

/// Cuts a command line before each flag: `run -t 2 -n -1 -v` gives `run`, `-t 2`, `-n -1` and `-v`.
fn split_before_flags(command: &str) -> Vec<String> {
    let mut pieces: Vec<String> = Vec::new();
    for word in command.split(' ') {
        match pieces.last_mut() {
            Some(piece) if !is_flag(word) => *piece += &format!(" {word}"),
            _ => pieces.push(word.to_owned()),
        }
    }
    pieces
}

/// Whether a word starts with a dash and is not a negative number.
fn is_flag(word: &str) -> bool {
    match word.strip_prefix('-') {
        Some(rest) => !rest.starts_with(|first: char| first.is_ascii_digit() || first == '.'),
        None => false,
    }
}
