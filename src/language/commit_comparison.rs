//! Rewriting an ordinary plan into one that compares two commits of one of its `git=` engines.

use super::reader::NodeReader;
use super::syntax::{self, Node, NodeProperty, NodeValue, nodes_named};
use super::writing::write_section;
use super::{Diagnostics, Plan, Span, variables};
use crate::format::{GitId, Setting};

/// The values that a command's flags give to a setting, as they were typed.
pub type SettingFlag = (Setting, Vec<String>);

/// A valid plan, and the changes to make to it.
pub struct CommitComparison<'a> {
    pub source: &'a str,
    pub plan: &'a Plan,
    pub engine: &'a str,
    /// Settings that replace those of every phase.
    pub settings: &'a [SettingFlag],
    /// A tolerance that replaces all of the plan's, as it was typed.
    pub tolerance: Option<&'a str>,
}

impl CommitComparison<'_> {
    /// Returns the name that the engine has at this commit in the new plan.
    pub fn engine_at(&self, commit: &GitId) -> String {
        format!("{}-{}", self.engine, commit.short())
    }

    /// Writes a plan whose phases hold the second commit against the first. They are the phases that use the engine,
    /// apart from `best-of`, `tune` and `capacity` ones. Returns `None` if there is no such phase.
    pub fn write(&self, commits: [&GitId; 2]) -> Option<String> {
        let mut diagnostics = Diagnostics::default();
        let mut sections = syntax::parse(self.source, &mut diagnostics)?;
        variables::substitute(&mut sections, &self.plan.variables, &mut NodeReader::new(&mut diagnostics));
        let defaults = nodes_named(&sections, "defaults").next();
        let is_default_engine = defaults.is_some_and(|defaults| self.uses_engine(defaults, false));

        let (mut declarations, mut phases) = (String::new(), String::new());
        for mut section in sections {
            self.remove_other_verdicts(&mut section);
            if section.name == "phase" {
                if let Some(phase) = self.rewrite_phase(section, is_default_engine, commits) {
                    phases += &format!("\n{}", write_section(&phase));
                }
            } else if section.name != "var" {
                // The engine itself stays too, since a model may be quantised with it.
                declarations += &write_section(&section);
                if section.name == "engine" && section.argument_texts() == [self.engine] {
                    declarations.extend(commits.map(|commit| write_section(&self.declare_at(section.clone(), commit))));
                }
            }
        }
        if phases.is_empty() { None } else { Some(declarations + &phases) }
    }

    /// Whether the block's `engine` line has the engine. A block without such a line does as the one around it.
    fn uses_engine(&self, block: &Node, outer_block_does: bool) -> bool {
        match block.children_named("engine").next() {
            Some(line) => line.arguments.iter().any(|name| name.text == self.engine),
            None => outer_block_does,
        }
    }

    /// Removes the requirements, which would end a comparison for another reason than its timings, and any tolerances
    /// that are replaced.
    fn remove_other_verdicts(&self, node: &mut Node) {
        if node.name == "gate" && self.tolerance.is_some() {
            node.properties.retain(|property| property.name != "tolerance");
        }
        node.children.retain(|line| line.name != "require" && (line.name != "tolerance" || self.tolerance.is_none()));
        for line in node.children.iter_mut().filter(|line| line.name != "extra-body") {
            self.remove_other_verdicts(line);
        }
    }

    fn declare_at(&self, mut engine: Node, commit: &GitId) -> Node {
        engine.arguments = vec![string(&self.engine_at(commit))];
        engine.properties.retain(|property| property.name != "rev" && property.name != "pin");
        engine.properties.push(NodeProperty { name: "rev".to_owned(), value: string(commit.as_str()) });
        engine
    }

    /// Returns the phase as a comparison of the commits, or `None` if it has nothing to say about the engine.
    fn rewrite_phase(&self, mut phase: Node, is_default_engine: bool, commits: [&GitId; 2]) -> Option<Node> {
        let phase_uses_engine = self.uses_engine(&phase, is_default_engine);
        let had_cases = phase.children_named("case").next().is_some();
        phase.children.retain(|line| line.name != "case" || self.uses_engine(line, phase_uses_engine));
        let labels: Vec<String> = phase.children_named("case").flat_map(Node::argument_texts).collect();
        let is_relevant = if had_cases { !labels.is_empty() } else { phase_uses_engine };
        let is_a_search =
            phase.children.iter().any(|line| ["best-of", "tune", "capacity"].contains(&line.name.as_str()));
        if !is_relevant || is_a_search {
            return None;
        }

        let names = commits.map(|commit| self.engine_at(commit));
        let mut compare = line("compare", &["engine".to_owned()]);
        compare.properties.push(NodeProperty { name: "baseline".to_owned(), value: string(&names[0]) });
        let mut lines = vec![line("engine", &names)];
        for mut old_line in std::mem::take(&mut phase.children) {
            if old_line.name == "compare" {
                compare.properties.extend(old_line.properties.into_iter().filter(|given| given.name == "together"));
            } else if old_line.name == "skip" {
                lines.extend(self.rewrite_skip(old_line, &labels, &names));
            } else if old_line.name == "case" {
                old_line.children.retain(|line| !self.is_replaced(line));
                lines.push(old_line);
            } else if !self.is_replaced(&old_line) {
                lines.push(old_line);
            }
        }
        lines.extend(self.settings.iter().map(|(setting, values)| line(setting.name(), values)));
        lines.extend(self.tolerance.map(|tolerance| line("tolerance", &[tolerance.to_owned()])));
        lines.push(compare);
        Some(Node { children: lines, ..phase })
    }

    fn is_replaced(&self, line: &Node) -> bool {
        line.name == "engine" || self.settings.iter().any(|(setting, _)| line.name == setting.name())
    }

    /// Returns what a `skip` line becomes: nothing if it is about another engine or a case that is gone, and one line
    /// for each commit if it is about this engine.
    fn rewrite_skip(&self, skip: Node, case_labels: &[String], engine_names: &[String; 2]) -> Vec<Node> {
        if skip.property("case").is_some_and(|label| !case_labels.contains(&label.text)) {
            return Vec::new();
        }
        match skip.properties.iter().position(|property| property.name == "engine") {
            None => vec![skip],
            Some(position) if skip.properties[position].value.text == self.engine => {
                let mut copies = vec![skip.clone(), skip];
                for (copy, name) in copies.iter_mut().zip(engine_names) {
                    copy.properties[position].value = string(name);
                }
                copies
            }
            Some(_) => Vec::new(),
        }
    }
}

/// A new node has no place in any file.
const NOWHERE: Span = Span { start: 0, end: 0 };

fn string(text: &str) -> NodeValue {
    NodeValue { text: text.to_owned(), span: NOWHERE, already_reported: false, is_string: true }
}

fn line(name: &str, values: &[String]) -> Node {
    let arguments = values.iter().map(|value| string(value)).collect();
    Node { name: name.to_owned(), name_span: NOWHERE, arguments, properties: Vec::new(), children: Vec::new() }
}
