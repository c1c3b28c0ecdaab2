//! Pinning an engine to an image's digest, and checking that the image's name still stands for that.

use std::collections::BTreeMap;
use std::path::Path;

use super::docker::{LocalImage, remove_abandoned_containers, repository_of};
use crate::format::{EnginePin, ImageBuild, ImagePin, InputName};
use crate::inputs::engine_programs::probe_in_container;
use crate::inputs::hashing::pin_mismatch;
use crate::inputs::pin_gap::{PinGap, platform_gap};
use crate::inputs::sources::interface::{
    CheckedEngine, DeclaredEngine, EngineToLock, PinnedEngine, Presence, SourceContext, unpinned,
};
use crate::inputs::tools::NeededTool;
use crate::util::{Error, Result, text};

/// An engine that the plan declares with `image=`.
pub struct DeclaredImageEngine<'a> {
    pub image: &'a str,
    pub programs: Option<&'a str>,
}

impl DeclaredImageEngine<'_> {
    /// Takes the image that Docker has under this name. If a pin is being updated, its registry is asked for a newer one.
    fn obtain(&self, context: SourceContext<'_>, engine: &EngineToLock<'_>) -> Result<LocalImage> {
        let Some(local) = LocalImage::find(self.image)? else { return LocalImage::pull(self.image, context.progress) };
        let is_update = engine.gap == PinGap::Missing && engine.earlier_pin.is_some();
        if !is_update || local.registry_digest(self.image).is_none() {
            return Ok(local);
        }
        LocalImage::pull(self.image, context.progress).or_else(|error| {
            context.progress.say(&format!("pinning the image on this machine, since {error}"));
            Ok(local)
        })
    }

    /// Returns the first folder that has a program of the engine, and the paths of all such programs in the image.
    fn find_programs(&self, image: &LocalImage, engine: &EngineToLock<'_>) -> Result<(String, Vec<String>)> {
        let names = match &engine.declaration.custom {
            Some(custom) => vec![custom.program.as_str()],
            None => engine.adapter.build_layout().programs.to_vec(),
        };
        let folders = self.programs.map_or_else(|| image.program_folders(), |folder| vec![folder.to_owned()]);
        let paths_in = |folder: &String| {
            Vec::from_iter(names.iter().map(|name| Path::new(folder).join(name).display().to_string()))
        };
        let found = image.existing_files(folders.iter().flat_map(paths_in).collect())?;
        match folders.iter().find(|folder| paths_in(folder).iter().any(|path| found.contains(path))) {
            Some(folder) => Ok((folder.clone(), found)),
            None => Err(Error::invalid(format!("{} has no {} in {}", self.image, names[0], folders.join(", ")))
                .help("check the engine's kind, or name its folder in the image with programs=")),
        }
    }
}

impl DeclaredEngine for DeclaredImageEngine<'_> {
    fn find_pin_gap(&self, pin: &EnginePin, platform: &str) -> Option<PinGap> {
        match pin {
            EnginePin::Image(pin) if pin.image != self.image => Some(PinGap::Stale("image")),
            EnginePin::Image(pin) if pin.programs.as_deref() != self.programs => {
                Some(PinGap::Stale("folder of programs"))
            }
            EnginePin::Image(pin) => platform_gap(&pin.platforms, platform),
            _ => Some(PinGap::Stale("source")),
        }
    }

    fn needed_tools(&self, _context: SourceContext<'_>) -> Vec<NeededTool> {
        vec![NeededTool::Docker]
    }

    fn lock(&self, context: SourceContext<'_>, engine: &EngineToLock<'_>) -> Result<EnginePin> {
        let image = self.obtain(context, engine)?;
        let (folder, programs) = self.find_programs(&image, engine)?;
        let installed = engine.installed_in(Path::new(&folder))?;
        let (version, dialect) = probe_in_container(engine.adapter, &installed, &image.container(&folder), &programs)?;
        let mut platforms = match engine.pin_to_extend() {
            Some(EnginePin::Image(pin)) => pin.platforms.clone(),
            _ => BTreeMap::new(),
        };
        let digest = image.digest(self.image)?;
        platforms.insert(context.platform.to_owned(), ImageBuild { version, dialect, digest, folder });
        let (kind, programs) = (engine.declaration.kind.clone(), self.programs.map(str::to_owned));
        Ok(EnginePin::Image(ImagePin { kind, image: self.image.to_owned(), programs, platforms }))
    }
}

pub struct PinnedImageEngine<'a> {
    pub pin: &'a ImagePin,
}

impl PinnedImageEngine<'_> {
    fn check(&self, context: SourceContext<'_>, name: &str, build: &ImageBuild) -> Result<CheckedEngine> {
        let tag = &self.pin.image;
        let image = LocalImage::find_or_pull(tag, context.progress)?;
        if !image.has_digest(build.digest) {
            let mismatch = pin_mismatch(format!("the image {tag}"), build.digest, image.digest(tag)?);
            let update = format!("`plan lock PLAN --update {}`", text::shell_quoted(&[name.to_owned()]));
            return Err(mismatch.help(format!("{}, and {update} accepts the new one", self.way_back(build)?)));
        }
        remove_abandoned_containers()?;
        Ok(CheckedEngine { container: Some(image.container(&build.folder)), ..CheckedEngine::default() })
    }

    /// Says how to make the name stand for the pinned image again.
    fn way_back(&self, build: &ImageBuild) -> Result<String> {
        let (tag, id) = (&self.pin.image, format!("sha256:{}", build.digest));
        if LocalImage::find(&id)?.is_some() {
            return Ok(format!("`docker tag {id} {tag}` gets the pinned image back"));
        }
        let pinned = format!("{}@{id}", repository_of(tag));
        Ok(format!(
            "if a registry has the pinned image, `docker pull {pinned} && docker tag {pinned} {tag}` gets it back"
        ))
    }
}

impl PinnedEngine for PinnedImageEngine<'_> {
    /// The size of an image that has yet to be pulled is unknown.
    fn presence(&self, _context: SourceContext<'_>) -> Option<Presence> {
        LocalImage::find(&self.pin.image).ok()?.map(|_| Presence::Here)
    }

    fn needed_tools(&self) -> Vec<NeededTool> {
        vec![NeededTool::Docker]
    }

    fn locate(&self, context: SourceContext<'_>, _name: &str) -> Option<String> {
        Some(self.pin.platforms.get(context.platform)?.folder.clone())
    }

    fn fetch_and_check(&self, context: SourceContext<'_>, name: &str) -> Result<CheckedEngine> {
        let input = InputName::Engine(name.to_owned());
        let build = self.pin.platforms.get(context.platform).ok_or_else(|| unpinned(&input))?;
        self.check(context, name, build).map_err(|error| error.about(input))
    }
}
