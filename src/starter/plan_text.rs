//! Putting together the plan of a command that needs no plan file. The settings of its first phase come from flags.

use std::collections::BTreeMap;
use std::path::Path;

use super::quoting::quoted_path;
use super::{FoundEngine, FoundModel, GivenServer};
use crate::format::model_names::model_stem;
use crate::format::{Setting, Workload};
use crate::language::{SettingFlag, quoted};
use crate::util::{Error, Progress, Result};

/// The built-in placement, which needs no declaration.
const AUTO_PLACEMENT: &str = "auto";

pub struct PlanText<'a> {
    /// The name of the campaign and of its phase.
    name: &'a str,
    /// The folder that the plan's paths are relative to.
    folder: &'a Path,
    declarations: Vec<String>,
    model_names: Vec<String>,
    settings: BTreeMap<Setting, Vec<String>>,
    /// The phase's lines that are no settings.
    other_lines: Vec<String>,
    later_phases: String,
}

impl<'a> PlanText<'a> {
    pub fn new(name: &'a str, folder: &'a Path) -> Self {
        let (declarations, model_names, settings, other_lines, later_phases) = Default::default();
        Self { name, folder, declarations, model_names, settings, other_lines, later_phases }
    }

    /// Declares an engine, and adds it to the phase.
    pub fn add_engine(&mut self, name: &str, engine: &FoundEngine) {
        self.declarations.push(format!("engine {} kind=\"{}\" {}", quoted(name), engine.adapter.kind(), engine.source));
        self.settings.entry(Setting::Engine).or_default().push(name.to_owned());
    }

    /// Declares a model, and adds it to the values of a setting. Returns its name, which no other model has.
    pub fn add_model(&mut self, setting: Setting, mut model: FoundModel) -> String {
        model.avoid_names(&self.model_names);
        self.declarations.push(model.declaration);
        self.model_names.push(model.name.clone());
        self.settings.entry(setting).or_default().push(model.name.clone());
        model.name
    }

    /// Asks a running server for its model, and adds both to the phase. `properties` are added to the engine's line.
    pub fn add_server(&mut self, name: &str, given: &GivenServer<'_>, properties: &str) -> Result<FoundEngine> {
        let mut model = FoundModel::from_server(given, self.folder)?;
        let mut server =
            model.server.take().ok_or_else(|| Error::invalid(format!("{} is no server", given.address)))?;
        server.source += properties;
        self.add_engine(name, &server);
        self.add_model(Setting::Model, model);
        Ok(server)
    }

    /// Finds the model that a file, a folder or a hub name means. `takes_folder` says whether its engine can load one.
    pub fn find_model(&self, given: &str, takes_folder: bool, progress: &dyn Progress) -> Result<FoundModel> {
        // Whether a file is a model is the engine's to say.
        if Path::new(given).is_file() {
            return Ok(FoundModel::named_after(
                given,
                &format!("path={}", quoted_path(self.folder, Path::new(given))?),
            ));
        }
        let model = FoundModel::find(Some(given), self.folder, takes_folder, progress)?;
        if let [first, ..] = model.rival_files.as_slice() {
            let quantisation = quantisation_of(first);
            let is_telling = model.rival_files.iter().filter(|file| quantisation_of(file) == quantisation).count() == 1;
            let (repo, _) = given.rsplit_once(':').filter(|(_, hint)| !hint.starts_with("//")).unwrap_or((given, ""));
            return Err(Error::invalid(format!("{given} has several models: {}", model.rival_files.join(", "))).help(
                format!("add a part of one's name, as in {repo}:{}", if is_telling { quantisation } else { first }),
            ));
        }
        if model.needs_script {
            return Err(Error::invalid(format!("{given} has no GGUF file, and converting it takes a plan file"))
                .help("give a GGUF model, or let `plan init` write a plan that converts it"));
        }
        Ok(model)
    }

    /// Adds the settings of a command's flags. Where a plan names a declaration, a flag gives the model or the CPUs.
    pub fn add_flags(&mut self, flags: &[SettingFlag], takes_folder: bool, progress: &dyn Progress) -> Result<()> {
        for (setting, values) in flags {
            for value in values {
                if setting.names_a_model() {
                    let model = self.find_model(value, takes_folder || *setting == Setting::Tokenizer, progress)?;
                    self.add_model(*setting, model);
                    continue;
                }
                if *setting == Setting::Placement && value != AUTO_PLACEMENT {
                    self.declarations.push(format!("placement {0} cpus={0}", quoted(value)));
                }
                self.settings.entry(*setting).or_default().push(value.clone());
            }
        }
        Ok(())
    }

    /// Returns the first value of a setting, if it has any.
    pub fn value_of(&self, setting: Setting) -> Option<&str> {
        Some(self.values_of(setting).first()?)
    }

    pub fn values_of(&self, setting: Setting) -> &[String] {
        self.settings.get(&setting).map_or(&[], Vec::as_slice)
    }

    /// Removes a setting from the phase, and returns its values.
    pub fn take(&mut self, setting: Setting) -> Vec<String> {
        self.settings.remove(&setting).unwrap_or_default()
    }

    /// Returns the workload that a suite or a trace stands for, if the plan has one.
    pub fn workload_of_files(&self) -> Option<Workload> {
        let of_suite = self.value_of(Setting::Suite).map(|_| Workload::Tasks);
        of_suite.or(self.value_of(Setting::Trace).map(|_| Workload::Trace))
    }

    /// Gives a setting a value, unless it has one.
    pub fn set_default(&mut self, setting: Setting, value: impl ToString) {
        self.settings.entry(setting).or_insert_with(|| vec![value.to_string()]);
    }

    /// Gives a setting these values, unless it has any or there are none.
    pub fn set_default_axis(&mut self, setting: Setting, values: Vec<String>) {
        if !values.is_empty() {
            self.settings.entry(setting).or_insert(values);
        }
    }

    /// Declares a placement with these properties, and adds it to the phase.
    pub fn add_placement(&mut self, name: &str, properties: &str) {
        self.declarations.push(format!("placement {} {properties}", quoted(name)));
        self.settings.entry(Setting::Placement).or_default().push(name.to_owned());
    }

    pub fn add_line(&mut self, line: String) {
        self.other_lines.push(line);
    }

    pub fn add_phase(&mut self, name: &str, lines: &[String]) {
        self.later_phases += &phase_text(name, lines);
    }

    pub fn finish(self) -> String {
        let mut lines = Vec::from_iter(self.settings.iter().map(|(setting, values)| setting_line(*setting, values)));
        lines.extend(self.other_lines);
        let (declarations, phase) = (self.declarations.join("\n"), phase_text(self.name, &lines));
        format!("campaign {}\n\n{declarations}\n{phase}{}", quoted(self.name), self.later_phases)
    }
}

/// Returns the last word of a file's name, such as `Q8_0` of `big-Q8_0-00001-of-00003.gguf`.
fn quantisation_of(file: &str) -> &str {
    let stem = model_stem(file);
    stem.rsplit(['-', '.', '/']).next().unwrap_or(stem)
}

fn phase_text(name: &str, lines: &[String]) -> String {
    let block: String = lines.iter().map(|line| format!("    {line}\n")).collect();
    format!("\nphase {} {{\n{block}}}\n", quoted(name))
}

pub(super) fn setting_line(setting: Setting, values: &[String]) -> String {
    let values: Vec<String> = values.iter().map(|value| write_value(value)).collect();
    format!("{setting} {}", values.join(" "))
}

/// Writes a whole number as it is, and all else in quotes, which any setting accepts.
fn write_value(value: &str) -> String {
    let is_whole_number = value.parse::<u64>().is_ok_and(|number| number.to_string() == value);
    if is_whole_number { value.to_owned() } else { quoted(value) }
}
