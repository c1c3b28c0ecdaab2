//! Writing a plan that does the same work as an imported run, so that its claims can be tried on another machine.

use std::collections::{BTreeMap, BTreeSet};

use crate::format::{Setting, SettingValue, Settings};
use crate::import::same_work;
use crate::language::quoted;
use crate::metrics::CaseResult;
use crate::util::text;

pub struct PlanForImport {
    /// The plan, or `None` if no case says what work was done.
    pub text: Option<String>,
    /// The variables that the user has to set.
    pub variables: Vec<String>,
    /// The names of the cases that the plan does not try.
    pub untried: Vec<String>,
}

/// The declarations that the cases need, each by its name.
#[derive(Default)]
struct Declarations {
    variables: BTreeMap<String, String>,
    lines: BTreeMap<String, String>,
    /// The variable that holds each model's path or served name.
    model_variables: BTreeMap<String, String>,
    /// Whether each model is declared as a file for a benchmark, and not as a name on a server.
    is_file: BTreeMap<String, bool>,
}

pub fn plan_for_import(cases: &[CaseResult]) -> PlanForImport {
    let mut declarations = Declarations::default();
    let mut case_texts: Vec<String> = Vec::new();
    let mut planned_before = BTreeSet::new();
    let mut untried = Vec::new();
    for case in cases {
        let Some(mut planned) = same_work::plan_settings(&case.settings, &case.origin.work) else {
            untried.push(case.name.clone());
            continue;
        };
        if declarations.has_model_in_other_form(&planned) {
            untried.push(case.name.clone());
            continue;
        }
        // Cases that differ only in what a plan cannot set are tried once.
        if planned_before.insert(text::to_json(&planned)) {
            let engine = declarations.declare_inputs(case, &planned);
            planned.set(Setting::Engine, engine.as_str().into());
            case_texts.push(case_text(case_texts.len() + 1, case, &planned));
        }
    }

    let mut plan = "// The work of an imported run. Set the variables to your own engine and model.\n".to_owned();
    for (name, default) in &declarations.variables {
        plan += &format!("var {} {}\n", quoted(name), quoted(default));
    }
    let declared: Vec<&str> = declarations.lines.values().map(String::as_str).collect();
    plan += &format!("\n{}\n\nphase \"tried\" {{\n{}}}\n", declared.join("\n"), case_texts.concat());
    PlanForImport {
        text: if case_texts.is_empty() { None } else { Some(plan) },
        variables: declarations.variables.into_keys().collect(),
        untried,
    }
}

impl Declarations {
    /// A model is either a file or a name on a server, so one plan cannot try both.
    fn has_model_in_other_form(&self, planned: &Settings) -> bool {
        let is_file = self.is_file.get(planned.text(Setting::Model).unwrap_or_default());
        is_file.is_some_and(|is_file| *is_file != planned.is(Setting::Workload, "bench"))
    }

    /// Declares the engine and the model of a case, and returns the engine's name.
    fn declare_inputs(&mut self, case: &CaseResult, planned: &Settings) -> String {
        let is_bench = planned.is(Setting::Workload, "bench");
        let (engine, variable, default, property) = match case.settings.text(Setting::Engine) {
            _ if !is_bench => ("openai", "url", "http://127.0.0.1:8000/v1", "url"),
            Some("ik_llama.cpp") => ("ik_llama.cpp", "ik", "ik_llama.cpp/build/bin", "path"),
            _ => ("llama.cpp", "engine", "llama.cpp/build/bin", "path"),
        };
        self.variables.insert(variable.to_owned(), default.to_owned());
        let line = format!("engine \"{engine}\" kind=\"{engine}\" {property}=\"${{{variable}}}\"");
        self.lines.insert(format!("engine {engine}"), line);

        let model = planned.text(Setting::Model).unwrap_or_default();
        let next_variable = match self.model_variables.len() {
            0 => "model".to_owned(),
            earlier => format!("model{}", earlier + 1),
        };
        let variable = self.model_variables.entry(model.to_owned()).or_insert(next_variable);
        let stated_model = case.settings.get(Setting::Model).map_or(model.to_owned(), ToString::to_string);
        self.variables.insert(variable.clone(), stated_model);
        self.is_file.insert(model.to_owned(), is_bench);
        let property = if is_bench { "path" } else { "served-as" };
        self.lines.insert(format!("model {model}"), format!("model {} {property}=\"${{{variable}}}\"", quoted(model)));
        engine.to_owned()
    }
}

fn case_text(number: usize, case: &CaseResult, planned: &Settings) -> String {
    let mut lines = Vec::new();
    let not_set = same_work::untried_settings(&case.settings, planned);
    if !not_set.is_empty() {
        // The file may be a stranger's, whose text must stay within the comment.
        lines.push(format!("// The file also states {}", not_set.join(", ").escape_debug()));
    }
    for (name, value) in planned.iter() {
        lines.push(match value {
            SettingValue::Text(text) => format!("{name} {}", quoted(text)),
            SettingValue::Flag(flag) => format!("{name} #{flag}"),
            number => format!("{name} {number}"),
        });
    }
    format!("    case \"{number}\" {{\n        {}\n    }}\n", lines.join("\n        "))
}
