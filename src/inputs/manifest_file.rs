//! Reading and writing the manifest, the JSON file that holds a plan's pins.
//!
//! # The manifest
//!
//! JSON with `format` and the maps `engines`, `models`, `suites` and, if there are any, `traces` and `texts`, keyed by
//! the plan's names or paths. Each engine and model has a `source`: `conda`, `local`, `git`, `pypi`, `image`, `hub` or
//! `derived`. [manifests/quickstart.json](../manifests/quickstart.json) is a full example.
//!
//! A hub pin may be partial, for results that name a commit but no files:
//!
//! ```json
//! {
//!   "format": 1,
//!   "models": {
//!     "smol": {
//!       "source": "hub",
//!       "repo": "HuggingFaceTB/SmolLM2-135M-Instruct",
//!       "revision": "main",
//!       "patterns": ["model.safetensors"],
//!       "commit": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
//!       "license": null
//!     }
//!   }
//! }
//! ```
//!
//! `lock` and `run` complete it at that commit. If it has `"published": [SHA-256, …]`, the files found must have
//! exactly those digests. `patterns` must equal the plan's globs, sorted.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::format::{MANIFEST_FORMAT, Pins, check_format};
use crate::util::{Error, Result, files, text};

/// The size of the largest manifest that is read.
const MANIFEST_LIMIT_BYTES: u64 = 64 << 20;

/// A manifest as it is written: the format's version, and the pins beside it.
#[derive(Serialize)]
struct ManifestDocument<'a> {
    format: u32,
    #[serde(flatten)]
    pins: &'a Pins,
}

/// The one field that is read first, so that a manifest from a newer release is not reported as damaged.
#[derive(Deserialize)]
#[serde(expecting = "an object with a `format`")]
struct ManifestVersion {
    format: u32,
}

/// Reads a manifest. One that does not exist yet has no pins.
pub fn read_manifest(path: &Path) -> Result<Pins> {
    if !path.exists() {
        return Ok(Pins::default());
    }
    let content = text::read(path, MANIFEST_LIMIT_BYTES)?;
    let version: ManifestVersion = serde_json::from_str(&content).map_err(|cause| not_a_manifest(path, &cause))?;
    check_format(path, version.format, MANIFEST_FORMAT)?;
    serde_json::from_str(&content).map_err(|cause| not_a_manifest(path, &cause))
}

fn not_a_manifest(path: &Path, cause: &serde_json::Error) -> Error {
    Error::invalid(format!("{} is not a manifest: {cause}", path.display()))
        .help("restore it from version control, or delete it and run `plan lock`")
}

/// Writes a manifest, replacing any earlier one in a single step.
pub fn write_manifest(path: &Path, pins: &Pins) -> Result<()> {
    files::write_atomically(path, pins.to_manifest().as_bytes())
}

impl Pins {
    /// Returns the text of a manifest that holds these pins.
    pub fn to_manifest(&self) -> String {
        text::to_pretty_json(&ManifestDocument { format: MANIFEST_FORMAT, pins: self })
    }
}
