//! The logits of a `quality` case's reference, which are computed once and kept in the cache.
//!
//! # The reference's logits
//!
//! They are computed once for each build, reference, text, `context` and `chunks`, and kept in [the
//! cache](commands.md#the-cache), where each run checks their digest. They take about one byte for each token of the
//! text and each token of the vocabulary: 78 MB for a chunk of 512 with a vocabulary of 152,000.
//!
//! These exit 2 before anything is measured:
//!
//! - a text with fewer tokens than twice the `context`;
//! - a text, `chunks` and `context` that give fewer than 100 scored tokens, for which the program has no summary of a
//!   divergence;
//! - a reference whose GGUF header lists other tokens than the model's;
//! - a disk with less room than the logits are estimated to need.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::launcher::LaunchResources;
use super::scoring::{score_text, scorer_of};
use crate::engine::ScoringJob;
use crate::format::quality::LOGITS_FILE;
use crate::format::{CaseConfig, Failure, FailureKind, Graph, InputName, Setting};
use crate::inputs::CacheArea;
use crate::inputs::gguf::{ModelShape, Vocabulary};
use crate::util::{Context, Progress, Result, Sha256, files};

/// The file beside the logits that has their SHA-256. It is written last, so it also shows that they are whole.
const DIGEST_FILE: &str = "sha256";

/// The file of a reference's logits, or why they could not be computed.
pub type LogitsOutcome = std::result::Result<PathBuf, Failure>;

/// The outcome for each folder of logits that a run has needed, so that none is checked or tried twice.
#[derive(Default)]
pub struct ReferenceLogits(BTreeMap<PathBuf, LogitsOutcome>);

impl ReferenceLogits {
    /// Returns `None` for a case without a reference.
    pub fn provide(
        &mut self,
        config: &CaseConfig,
        graph: &Graph,
        resources: &LaunchResources<'_>,
        progress: &dyn Progress,
    ) -> Result<Option<LogitsOutcome>> {
        let Some(reference) = config.settings.text(Setting::Reference) else { return Ok(None) };
        let folder = logits_folder(config, graph, resources);
        if !self.0.contains_key(&folder) {
            let mut outcome = Ok(folder.join(LOGITS_FILE));
            if !is_intact(&folder) {
                progress.say(&format!("computing the logits of the reference `{reference}`"));
                outcome = compute(config, &folder, resources)?;
            }
            resources.cache.note_use(&folder, &format!("logits of model {reference}"));
            self.0.insert(folder.clone(), outcome);
        }
        Ok(self.0.get(&folder).cloned())
    }
}

/// The folder is named after all that the logits depend on: the build, the reference, the text and the command.
pub fn logits_folder(config: &CaseConfig, graph: &Graph, resources: &LaunchResources<'_>) -> PathBuf {
    let named = |setting| config.settings.text(setting).unwrap_or_default().to_owned();
    let engine = InputName::Engine(config.engine().to_owned());
    let built = resources.checked.built.get(&engine).cloned();
    let inputs = [engine, InputName::Model(named(Setting::Reference)), InputName::Text(named(Setting::Text))];
    let contents = inputs.map(|input| graph.pins.identify(&input, &graph.platform).map(|(_, content)| content));
    resources.cache.path(CacheArea::Logits, Sha256::of_json(&(contents, built, &config.preparation)).short())
}

pub fn is_computed(folder: &Path) -> bool {
    folder.join(DIGEST_FILE).exists()
}

fn is_intact(folder: &Path) -> bool {
    let Ok(stated) = std::fs::read_to_string(folder.join(DIGEST_FILE)) else { return false };
    files::sha256(&folder.join(LOGITS_FILE)).is_ok_and(|(digest, _)| digest.to_string() == stated)
}

/// Returns `None` unless the model is a GGUF file whose header lists its tokens.
pub fn vocabulary_of(model: &str, resources: &LaunchResources<'_>) -> Option<Vocabulary> {
    let path = resources.checked.path(&InputName::Model(model.to_owned()))?;
    ModelShape::read(Path::new(path)).ok()?.vocabulary
}

/// Returns the size of the logits of one chunk, if the reference's header tells.
pub fn bytes_for_a_chunk(config: &CaseConfig, resources: &LaunchResources<'_>) -> Option<u64> {
    let vocabulary = vocabulary_of(config.settings.text(Setting::Reference)?, resources)?;
    Some(scorer_of(config).ok()?.bytes_for_a_chunk(config.settings.int(Setting::Context)?, vocabulary.size))
}

fn compute(config: &CaseConfig, folder: &Path, resources: &LaunchResources<'_>) -> Result<LogitsOutcome> {
    let (output, scratch) = score_text(config, &[], resources)?;
    let of_reference = |kind, reason: &str| Ok(Err(Failure::new(kind, format!("its reference failed: {reason}"))));
    let scores = match scorer_of(config)?.read_scores(ScoringJob::SaveLogits, &output.stdout, &output.stderr) {
        Ok(scores) => scores,
        Err(failure) => return of_reference(failure.kind, &format!("{} ({})", failure.reason, output.ended)),
    };
    // The program does not notice when the disk is full.
    let written = scratch.path().join(LOGITS_FILE);
    let due_bytes =
        scores.chunks.zip(bytes_for_a_chunk(config, resources)).map(|(chunks, bytes)| chunks.saturating_mul(bytes));
    let Some((digest, _)) = files::sha256(&written).ok().filter(|(_, bytes)| Some(*bytes) >= due_bytes) else {
        return of_reference(FailureKind::BadOutput, "its logits were not saved whole; is the disk full?");
    };
    let kept = folder.join(LOGITS_FILE);
    files::make_parent(&kept)?;
    std::fs::rename(&written, &kept).cannot("write to", &kept)?;
    files::write_atomically(&folder.join(DIGEST_FILE), digest.to_string().as_bytes())?;
    Ok(Ok(kept))
}
