//! An engine that is built or installed in a folder of this machine.
//!
//! Its pin covers its programs, its own libraries and, for a Python engine, the packages of its environment.

use std::path::PathBuf;

use super::build_files::{check_build_files, list_build_files};
use super::update_help::update_help;
use crate::engine::Adapter;
use crate::format::{CustomFiles, EnginePin, FilePin, InputName, LocalEngine, Package};
use crate::inputs::cache::Cache;
use crate::inputs::engine_programs::{adapter_for, find_programs, probe};
use crate::inputs::hashing;
use crate::inputs::pin_gap::PinGap;
use crate::inputs::sources::interface::{
    CheckedEngine, DeclaredEngine, EngineToLock, PinnedEngine, Presence, SourceContext, undeclared,
};
use crate::inputs::sources::python;
use crate::util::{Error, Result, text};

/// An engine that the plan declares with `path=`.
pub struct DeclaredLocalEngine<'a> {
    /// This is false if the plan says `pin=#false`.
    pub pinned: bool,
    pub custom: Option<&'a CustomFiles>,
}

impl DeclaredEngine for DeclaredLocalEngine<'_> {
    /// Tells whether the pin is kept in the manifest. If not, the engine is hashed afresh for each run.
    fn belongs_in_manifest(&self) -> bool {
        self.pinned
    }

    /// Any local pin of the same choice of files fits, since a pin holds no path. A changed file is found only when the
    /// engine is checked.
    fn find_pin_gap(&self, pin: &EnginePin, _platform: &str) -> Option<PinGap> {
        match pin {
            EnginePin::Local { custom, .. } if custom.as_ref() == self.custom => None,
            EnginePin::Local { .. } => Some(PinGap::Stale("program or its files")),
            _ => Some(PinGap::Stale("source")),
        }
    }

    /// Hashes the build, and runs it to learn its version and its dialect of flags.
    fn lock(&self, context: SourceContext<'_>, engine: &EngineToLock<'_>) -> Result<EnginePin> {
        let location = context.inputs.engines.get(engine.name).ok_or_else(undeclared)?;
        let files = hashing::pin_files(&list_build_files(engine.adapter, location)?)?;
        if let Some(custom) = self.custom {
            let names: Vec<&str> = files.iter().map(|file| file.path.as_str()).collect();
            let advice = if custom.patterns.is_empty() { "; `files` adds the rest of its code" } else { "" };
            context.progress.say(&format!("its pin covers {}{advice}", text::shorten(&names.join(", "), 200)));
        }
        let (version, dialect) = probe(engine.adapter, location)?;
        let packages = python::pin_packages(engine.adapter, location)?;
        Ok(EnginePin::Local {
            kind: engine.declaration.kind.clone(),
            version,
            dialect,
            files,
            packages,
            custom: self.custom.cloned(),
        })
    }
}

/// The parts of a local engine's pin that the build is checked against.
pub struct PinnedLocalEngine<'a> {
    pub kind: &'a str,
    pub files: &'a [FilePin],
    /// The packages of the engine's Python environment, if it has one.
    pub packages: &'a [Package],
}

impl PinnedEngine for PinnedLocalEngine<'_> {
    /// Returns `None` for "unknown": the pin holds no location, so it cannot show whether the engine is here.
    fn presence(&self, _context: SourceContext<'_>) -> Option<Presence> {
        None
    }

    fn locate(&self, context: SourceContext<'_>, name: &str) -> Option<String> {
        locate_engine(context, name)
    }

    /// Checks the build against the pin, and returns its files, to be watched during a run. Nothing is fetched.
    fn fetch_and_check(&self, context: SourceContext<'_>, name: &str) -> Result<CheckedEngine> {
        let input = InputName::Engine(name.to_owned());
        let Some(location) = context.inputs.engines.get(name) else {
            return Err(Error::invalid("its folder is not known").about(input));
        };
        let adapter = adapter_for(self.kind)?;
        match self.check(context.cache, adapter, location) {
            Ok(watched_files) => Ok(CheckedEngine { watched_files, ..CheckedEngine::default() }),
            Err(error) => Err(error.or_help(update_help(name)).about(input)),
        }
    }
}

impl PinnedLocalEngine<'_> {
    /// Checks the build's files and then its Python packages, and returns the paths of the files.
    fn check(&self, cache: &Cache, adapter: &dyn Adapter, location: &LocalEngine) -> Result<Vec<PathBuf>> {
        let paths = check_build_files(cache, adapter, location, self.files)?;
        python::check_packages(&python::pin_packages(adapter, location)?, self.packages)?;
        Ok(paths)
    }
}

/// Returns the folder that the plan gives for an engine, or `None` if the engine is not local.
pub fn locate_engine(context: SourceContext<'_>, name: &str) -> Option<String> {
    let location = context.inputs.engines.get(name)?;
    Some(location.folder.clone())
}

/// Fails unless the engine's folder holds at least one program of an engine of this kind.
pub fn require_programs(kind: &str, location: &LocalEngine) -> Result<()> {
    find_programs(adapter_for(kind)?, location)?;
    Ok(())
}
