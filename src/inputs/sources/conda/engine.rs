//! An engine that is installed from conda packages into an environment in the cache.
//!
//! Here a spec is conda's term for a package requirement, such as `llama.cpp=6188`. Solving specs chooses the exact
//! packages that satisfy them. A prefix is the folder of an environment.

use std::collections::BTreeMap;

use super::environments::CondaEnvironments;
use crate::format::{CondaBuild, EnginePin, InputName};
use crate::inputs::engine_programs::probe;
use crate::inputs::pin_gap::{PinGap, platform_gap};
use crate::inputs::sources::interface::{
    CheckedEngine, DeclaredEngine, EngineToLock, PinnedEngine, Presence, SourceContext, unpinned,
};
use crate::util::Result;

/// An engine that the plan declares with `conda=`.
pub struct DeclaredCondaEngine<'a> {
    pub channel: &'a str,
    /// The requirements to solve, such as `llama.cpp=6188`, in sorted order.
    pub specs: &'a [String],
}

impl DeclaredEngine for DeclaredCondaEngine<'_> {
    /// Returns `None` if the pin is a conda pin of the same channel and specs, with a build for this platform.
    /// Otherwise it returns the first of these conditions that fails.
    fn find_pin_gap(&self, pin: &EnginePin, platform: &str) -> Option<PinGap> {
        let EnginePin::Conda { channel, specs, platforms, .. } = pin else {
            return Some(PinGap::Stale("source"));
        };
        if channel != self.channel || specs != self.specs {
            return Some(PinGap::Stale("conda spec"));
        }
        platform_gap(platforms, platform)
    }

    /// Solves the specs for this platform, installs the packages, and runs the build to learn its version and dialect.
    fn lock(&self, context: SourceContext<'_>, engine: &EngineToLock<'_>) -> Result<EnginePin> {
        let environments = CondaEnvironments::new(context);
        // A build that `plan` chooses is bound to a version, so asking the channel again would bring nothing newer.
        let is_our_choice = matches!(self.specs, [spec] if engine.adapter.is_own_conda_choice(spec));
        let packages = if is_our_choice && engine.earlier_pin.is_none() {
            environments.recall_or_solve(self.channel, self.specs)?
        } else {
            environments.solve(self.channel, self.specs)?
        };
        let prefix = environments.install_and_check(self.channel, &packages)?;
        let (version, dialect) = probe(engine.adapter, &engine.installed_in(&prefix.join("bin"))?)?;
        let mut platforms = match engine.pin_to_extend() {
            Some(EnginePin::Conda { platforms, .. }) => platforms.clone(),
            _ => BTreeMap::new(),
        };
        platforms.insert(context.platform.to_owned(), CondaBuild { version, dialect, packages });
        Ok(EnginePin::Conda {
            kind: engine.declaration.kind.clone(),
            channel: self.channel.to_owned(),
            specs: self.specs.to_vec(),
            platforms,
        })
    }
}

/// The parts of a conda engine's pin that are needed to install it.
pub struct PinnedCondaEngine<'a> {
    pub channel: &'a str,
    pub specs: &'a [String],
    /// The exact packages for each platform that has been locked.
    pub platforms: &'a BTreeMap<String, CondaBuild>,
}

impl PinnedEngine for PinnedCondaEngine<'_> {
    /// Tells whether the packages are installed or must be downloaded, or `None` if this platform is not pinned.
    fn presence(&self, context: SourceContext<'_>) -> Option<Presence> {
        let build = self.platforms.get(context.platform)?;
        let missing_bytes = CondaEnvironments::new(context).bytes_to_download(&build.packages);
        Some(Presence::from_missing_bytes(missing_bytes))
    }

    /// Returns the environment's `bin` folder, which need not exist yet.
    ///
    /// Returns `None` if this platform is not pinned, or if the path is not UTF-8.
    fn locate(&self, context: SourceContext<'_>, _name: &str) -> Option<String> {
        let build = self.platforms.get(context.platform)?;
        CondaEnvironments::new(context).installation(&build.packages).programs()
    }

    /// Installs this platform's pinned packages if need be, and checks every installed file.
    ///
    /// No file needs watching during a run, since an environment in the cache is not recompiled while it is in use.
    fn fetch_and_check(&self, context: SourceContext<'_>, name: &str) -> Result<CheckedEngine> {
        let input = InputName::Engine(name.to_owned());
        let Some(build) = self.platforms.get(context.platform) else { return Err(unpinned(&input)) };
        let environments = CondaEnvironments::new(context);
        let prefix =
            environments.install_and_check(self.channel, &build.packages).map_err(|error| error.about(input))?;
        // `plan cache` shows this description of the folder, and the time of its last use.
        context.cache.note_use(&prefix, &format!("engine {}", self.specs.join(" ")));
        Ok(CheckedEngine::default())
    }
}
