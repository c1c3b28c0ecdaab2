//! Running the program that scores a model outside of any launch: to check a text, or to save a reference's logits.

use std::collections::BTreeMap;
use std::path::Path;

use tempfile::TempDir;

use super::engine_environment;
use super::launcher::LaunchResources;
use crate::engine::{self, Scorer};
use crate::format::quality::TEXT_FILE;
use crate::format::{ANALYSIS_VERSION, CaseConfig, Reference, Setting};
use crate::inputs::PlanInputs;
use crate::process::{self, Command, HelperOutput};
use crate::util::{Context, Error, Result, files};

pub fn scorer_of(config: &CaseConfig) -> Result<&'static dyn Scorer> {
    let scorer = engine::adapter(&config.kind).and_then(|adapter| adapter.scorer());
    scorer.ok_or_else(|| Error::invalid(format!("{} has no program that scores a model", config.kind)))
}

pub fn text_of<'i>(config: &CaseConfig, inputs: &'i PlanInputs) -> Result<&'i str> {
    let name = config.settings.text(Setting::Text).unwrap_or_default();
    let text = inputs.texts.get(name).ok_or_else(|| Error::invalid(format!("the text `{name}` has not been read")))?;
    Ok(text)
}

pub fn write_text(config: &CaseConfig, inputs: &PlanInputs, scratch: &Path) -> Result<()> {
    let path = scratch.join(TEXT_FILE);
    std::fs::write(&path, text_of(config, inputs)?).cannot("write to", &path)
}

/// Runs the first command of a case that reads the text, with more arguments. Returns its scratch folder too.
pub fn score_text(
    config: &CaseConfig,
    more_arguments: &[String],
    resources: &LaunchResources<'_>,
) -> Result<(HelperOutput, TempDir)> {
    let scratch = resources.make_scratch_folder()?;
    write_text(config, resources.inputs, scratch.path())?;
    let mut references: BTreeMap<Reference, String> = resources.checked.paths_of(config);
    references.insert(Reference::Scratch, files::utf8(scratch.path())?);

    let planned = config.preparation.as_deref().unwrap_or(&config.command);
    let container = resources.checked.container_for(config, scratch.path());
    let mut command = Command::inheriting(planned.bind_argv(&references), container);
    engine_environment::adapt_inherited(&mut command, config, &references, ANALYSIS_VERSION);
    command.argv.extend_from_slice(more_arguments);
    command.env.extend(planned.bind_env(&references));
    command.env.extend(resources.secrets.values(&config.secret_env));
    command.run_in(&resources.inputs.folder);
    let output = process::run_helper(&resources.secrets.reveal(command), None)?;
    Ok((output, scratch))
}
