//! Where installed environments, derived models and known digests live.

use std::path::PathBuf;

use crate::domain::{Context, Error, Result};

#[derive(Debug, Clone)]
pub struct Cache {
    root: PathBuf,
}

/// An environment variable as a path. Empty counts as unset.
pub fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub fn user_cache() -> Option<PathBuf> {
    variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")))
}

impl Cache {
    /// Creates nothing.
    pub fn locate() -> Result<Self> {
        let root = variable("PLAN_CACHE").or_else(|| Some(user_cache()?.join("plan")));
        let root =
            root.ok_or_else(|| Error::invalid("there is no home folder to keep a cache in").help("set PLAN_CACHE"))?;
        Ok(Self { root: std::path::absolute(&root).cannot("resolve", &root)? })
    }

    pub fn path(&self, area: Area, name: impl ToString) -> PathBuf {
        let folder = match area {
            Area::Environments => "conda",
            Area::Derived => "derived",
            Area::Views => "views",
            Area::Blake3 => "blake3",
            Area::Work => "work",
            Area::Locks => "locks",
        };
        self.root.join(folder).join(name.to_string())
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Area {
    Environments,
    Derived,
    /// Folders of links that show an engine exactly a model's pinned files.
    Views,
    /// The BLAKE3 of each file whose SHA-256 this machine has confirmed.
    Blake3,
    Work,
    Locks,
}
