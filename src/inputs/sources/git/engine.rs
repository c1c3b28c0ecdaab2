//! Pinning an engine to a commit and a build line, and getting its build.

use super::build::{BuildOutcome, ensure_built, locate_build};
use super::repository::GitRepository;
use crate::format::{Dialect, EnginePin, GitPin, InputName};
use crate::inputs::engine_programs::{adapter_for, probe};
use crate::inputs::pin_gap::PinGap;
use crate::inputs::sources::interface::{
    CheckedEngine, DeclaredEngine, EngineToLock, PinnedEngine, Presence, SourceContext,
};
use crate::inputs::tools::NeededTool;
use crate::language::{Engine, GitSource};
use crate::process::stop;
use crate::util::{Result, text};

/// How a tree with a CMakeLists.txt is built if the plan has no `build` line.
const CMAKE_BUILD: &str = "cmake -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build --config Release";

/// An engine that the plan declares with `git=`.
pub struct DeclaredGitEngine<'a> {
    pub engine: &'a Engine,
    pub source: &'a GitSource,
}

impl DeclaredGitEngine<'_> {
    /// Resolves `rev`, builds that commit, and runs the build to learn its version and its dialect of flags.
    pub fn build(&self, context: SourceContext<'_>) -> Result<BuildOutcome<GitPin>> {
        let pin = self.resolve(context)?;
        let build = locate_build(context, &pin);
        if let BuildOutcome::Failed(error) = ensure_built(context, &build)? {
            return Ok(BuildOutcome::Failed(error));
        }
        let location = build.location(self.engine.layer.extras.env.clone())?;
        let probed = probe(adapter_for(&pin.kind)?, &location);
        stop::check()?;
        Ok(match probed {
            Ok((version, dialect)) => BuildOutcome::Built(GitPin { version, dialect, ..pin }),
            Err(error) => BuildOutcome::Failed(error),
        })
    }

    /// Makes the pin, apart from what only the build can tell.
    fn resolve(&self, context: SourceContext<'_>) -> Result<GitPin> {
        let GitSource { repository, rev, build, programs, .. } = self.source.clone();
        let opened = GitRepository::open(context, &repository)?;
        let commit = opened.resolve(&rev)?;
        let default_build = build.is_none();
        let uses_cmake = default_build && opened.has_file(&commit, "CMakeLists.txt")?;
        Ok(GitPin {
            kind: self.engine.kind.clone(),
            repository,
            rev,
            commit,
            build: if uses_cmake { Some(CMAKE_BUILD.to_owned()) } else { build },
            default_build,
            programs,
            custom: self.engine.custom.clone(),
            version: None,
            dialect: Dialect::default(),
        })
    }
}

impl DeclaredEngine for DeclaredGitEngine<'_> {
    fn belongs_in_manifest(&self) -> bool {
        self.source.pinned
    }

    /// A pin still fits after its branch has moved on, since holding the commit is what it is for.
    fn find_pin_gap(&self, pin: &EnginePin, _platform: &str) -> Option<PinGap> {
        let EnginePin::Git(pin) = pin else { return Some(PinGap::Stale("source")) };
        let planned_build = if pin.default_build { None } else { pin.build.as_ref() };
        let comparisons = [
            ("repository", pin.repository == self.source.repository),
            ("rev", pin.rev == self.source.rev),
            ("build line", planned_build == self.source.build.as_ref()),
            ("folder of programs", pin.programs == self.source.programs),
            ("program or its files", pin.custom == self.engine.custom),
        ];
        comparisons.into_iter().find(|(_, is_same)| !is_same).map(|(what, _)| PinGap::Stale(what))
    }

    fn needed_tools(&self, context: SourceContext<'_>) -> Vec<NeededTool> {
        let GitSource { repository, build, .. } = self.source;
        if GitRepository::is_url(repository) {
            // Its files cannot be seen without a download, but the engines with a benchmark program all use CMake.
            let uses_cmake = adapter_for(&self.engine.kind).is_ok_and(|adapter| adapter.bench().is_some());
            return tools_for(build.as_deref().or(uses_cmake.then_some(CMAKE_BUILD)));
        }
        match self.resolve(context) {
            Ok(pin) if !locate_build(context, &pin).exists() => tools_for(pin.build.as_deref()),
            // What is wrong with the repository is told when it is locked.
            _ => tools_for(None),
        }
    }

    fn lock(&self, context: SourceContext<'_>, _engine: &EngineToLock<'_>) -> Result<EnginePin> {
        Ok(EnginePin::Git(self.build(context)?.required()?))
    }
}

/// Lists the tools that a build surely needs. A line of the user's own may load them itself, or choose its compiler.
fn tools_for(build_line: Option<&str>) -> Vec<NeededTool> {
    let mut tools = vec![NeededTool::Git];
    if build_line.is_some_and(|line| line.starts_with("cmake ")) {
        tools.push(NeededTool::Cmake);
    }
    if build_line == Some(CMAKE_BUILD) && std::env::var_os("CXX").is_none() {
        tools.push(NeededTool::Compiler);
    }
    tools
}

pub struct PinnedGitEngine<'a> {
    pub pin: &'a GitPin,
}

impl PinnedGitEngine<'_> {
    fn build_and_check(&self, context: SourceContext<'_>) -> Result<CheckedEngine> {
        let build = locate_build(context, self.pin);
        ensure_built(context, &build)?.required()?;
        build.check()
    }

    /// Tells the user if their branch has moved on, since they may expect its latest commit to be measured.
    fn mention_newer_commit(&self, context: SourceContext<'_>, name: &str) {
        let GitPin { repository, rev, commit, .. } = self.pin;
        if !GitRepository::is_url(repository)
            && let Ok(Some(current)) = GitRepository::open(context, repository).and_then(|opened| opened.find(rev))
            && current != *commit
        {
            context.progress.say(&format!(
                "engine `{name}` stays pinned to {}, although `{rev}` is now {}; `plan lock PLAN --update {}` moves it",
                commit.short(),
                current.short(),
                text::shell_quoted(&[name.to_owned()]),
            ));
        }
    }
}

impl PinnedEngine for PinnedGitEngine<'_> {
    fn presence(&self, context: SourceContext<'_>) -> Option<Presence> {
        Some(if locate_build(context, self.pin).exists() { Presence::Here } else { Presence::Build })
    }

    fn needed_tools(&self) -> Vec<NeededTool> {
        tools_for(self.pin.build.as_deref())
    }

    /// Returns `None` until the commit is built, since the build decides where its programs are.
    fn locate(&self, context: SourceContext<'_>, _name: &str) -> Option<String> {
        let build = locate_build(context, self.pin);
        let location = build.location(Default::default()).ok()?;
        build.exists().then_some(location.folder)
    }

    fn fetch_and_check(&self, context: SourceContext<'_>, name: &str) -> Result<CheckedEngine> {
        self.mention_newer_commit(context, name);
        self.build_and_check(context).map_err(|error| error.about(InputName::Engine(name.to_owned())))
    }
}
