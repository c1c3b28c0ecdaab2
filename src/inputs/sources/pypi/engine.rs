//! Pinning an engine to Python packages, and getting an environment of exactly those.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::uv;
use crate::format::{EnginePin, InputName, Package, PypiBuild, PypiPackage, PypiPin};
use crate::inputs::cache::CacheArea;
use crate::inputs::engine_programs::probe;
use crate::inputs::pin_gap::{PinGap, platform_gap};
use crate::inputs::sources::installation::Installation;
use crate::inputs::sources::interface::{
    CheckedEngine, DeclaredEngine, EngineToLock, PinnedEngine, Presence, SourceContext, unpinned,
};
use crate::inputs::sources::python;
use crate::inputs::tools::NeededTool;
use crate::util::{Context, Result, files, text};

/// The file in an environment that has the digest of each package's files, as they were just after installing.
const INSTALLED_DIGESTS: &str = "installed.json";

/// An engine that the plan declares with `pypi=`.
pub struct DeclaredPypiEngine<'a> {
    pub specs: &'a [String],
    pub python: Option<&'a str>,
}

impl DeclaredEngine for DeclaredPypiEngine<'_> {
    fn find_pin_gap(&self, pin: &EnginePin, platform: &str) -> Option<PinGap> {
        match pin {
            EnginePin::Pypi(pin) if pin.specs != self.specs => Some(PinGap::Stale("requirements")),
            EnginePin::Pypi(pin) if pin.python.as_deref() != self.python => Some(PinGap::Stale("Python")),
            EnginePin::Pypi(pin) => platform_gap(&pin.platforms, platform),
            _ => Some(PinGap::Stale("source")),
        }
    }

    fn needed_tools(&self, _context: SourceContext<'_>) -> Vec<NeededTool> {
        vec![NeededTool::Uv]
    }

    fn lock(&self, context: SourceContext<'_>, engine: &EngineToLock<'_>) -> Result<EnginePin> {
        context.progress.say(&format!("resolving {}", self.specs.join(" ")));
        let (python, packages) = uv::resolve(context, self.specs, self.python)?;
        let folder = PypiEnvironment { context, python: &python, packages: &packages }.install_and_check(self.specs)?;
        let (version, dialect) = probe(engine.adapter, &engine.installed_in(&folder.join("bin"))?)?;
        let mut platforms = match engine.pin_to_extend() {
            Some(EnginePin::Pypi(pin)) => pin.platforms.clone(),
            _ => BTreeMap::new(),
        };
        platforms.insert(context.platform.to_owned(), PypiBuild { version, dialect, python, packages });
        let (kind, python) = (engine.declaration.kind.clone(), self.python.map(str::to_owned));
        Ok(EnginePin::Pypi(PypiPin { kind, specs: self.specs.to_vec(), python, platforms }))
    }
}

pub struct PinnedPypiEngine<'a> {
    pub pin: &'a PypiPin,
}

impl PinnedPypiEngine<'_> {
    /// Returns `None` if this platform is not pinned.
    fn environment<'s>(&'s self, context: SourceContext<'s>) -> Option<PypiEnvironment<'s>> {
        let build = self.pin.platforms.get(context.platform)?;
        Some(PypiEnvironment { context, python: &build.python, packages: &build.packages })
    }
}

impl PinnedEngine for PinnedPypiEngine<'_> {
    fn presence(&self, context: SourceContext<'_>) -> Option<Presence> {
        let environment = self.environment(context)?;
        if environment.installation().is_complete() {
            return Some(Presence::Here);
        }
        environment.download_bytes().map(Presence::Download)
    }

    fn needed_tools(&self) -> Vec<NeededTool> {
        vec![NeededTool::Uv]
    }

    fn locate(&self, context: SourceContext<'_>, _name: &str) -> Option<String> {
        self.environment(context)?.installation().programs()
    }

    fn fetch_and_check(&self, context: SourceContext<'_>, name: &str) -> Result<CheckedEngine> {
        let input = InputName::Engine(name.to_owned());
        let environment = self.environment(context).ok_or_else(|| unpinned(&input))?;
        environment.install_and_check(&self.pin.specs).map_err(|error| error.about(input))?;
        Ok(CheckedEngine::default())
    }
}

struct PypiEnvironment<'a> {
    context: SourceContext<'a>,
    python: &'a str,
    packages: &'a [PypiPackage],
}

impl PypiEnvironment<'_> {
    fn installation(&self) -> Installation<'_> {
        let digests = Vec::from_iter(self.packages.iter().map(|package| package.sha256));
        Installation::new(self.context, CacheArea::Python, &(self.python, digests))
    }

    /// Returns `None` if the index did not state every size.
    fn download_bytes(&self) -> Option<u64> {
        self.packages.iter().try_fold(0, |total: u64, package| total.checked_add(package.size?))
    }

    /// Installs the packages if need be, checks their files, and returns the environment's folder.
    fn install_and_check(&self, specs: &[String]) -> Result<PathBuf> {
        let installation = self.installation();
        let (programs, digests_file) = (installation.folder.join("bin"), installation.folder.join(INSTALLED_DIGESTS));
        let install = || {
            let size = self.download_bytes().map(|bytes| format!(" ({})", text::human_size(bytes))).unwrap_or_default();
            self.context.progress.say(&format!("installing {}{size}", text::counted(self.packages.len(), "package")));
            uv::install(self.context, &installation.folder, self.python, self.packages)?;
            files::write_atomically(&digests_file, text::to_json(&python::hash_environment(&programs)?).as_bytes())
        };
        let check = || {
            let written = std::fs::read(&digests_file).cannot("read", &digests_file)?;
            let as_installed: Vec<Package> = serde_json::from_slice(&written).cannot("read", &digests_file)?;
            // This link dangles once the system's Python has been replaced.
            let interpreter = programs.join("python");
            interpreter.metadata().cannot("find", &interpreter)?;
            python::check_packages(&python::hash_environment(&programs)?, &as_installed)
        };
        installation.ensure(install, check)?;
        self.context.cache.note_use(&installation.folder, &format!("engine {}", specs.join(" ")));
        Ok(installation.folder)
    }
}
