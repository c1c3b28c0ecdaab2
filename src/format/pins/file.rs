//! The files and packages that pins are made of. Pins may come from a stranger, so names are checked when read.

use std::fmt;
use std::ops::Deref;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::util::Sha256;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FilePin {
    pub path: RelativePath,
    pub size: u64,
    pub sha256: Sha256,
    /// The name that the Hugging Face cache gives a file that is kept in git itself, and not in LFS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git_blob: Option<GitId>,
    /// A field that only unit tests have, to play a later release. It is written even while it is empty, which is the
    /// change most likely to disturb the digests of stored pins.
    #[cfg(test)]
    pub added_later: Option<String>,
}

impl FilePin {
    pub fn new(path: RelativePath, size: u64, sha256: Sha256) -> Self {
        Self {
            path,
            size,
            sha256,
            git_blob: None,
            #[cfg(test)]
            added_later: None,
        }
    }
}

/// A conda or Python package.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Package {
    pub file: String,
    pub size: u64,
    pub sha256: Sha256,
}

/// A path that stays inside the folder that it is joined to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RelativePath(String);

impl RelativePath {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for RelativePath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        let has_special_part = path.split('/').any(|part| matches!(part, "" | "." | ".."));
        if has_special_part || path.contains('\0') {
            return Err(format!("`{path}` is not a plain relative path"));
        }
        Ok(Self(path))
    }
}

impl Deref for RelativePath {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<Path> for RelativePath {
    fn as_ref(&self) -> &Path {
        self.0.as_ref()
    }
}

impl fmt::Display for RelativePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The id of a git commit or blob.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct GitId(String);

impl GitId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the first digits, as people quote a commit.
    pub fn short(&self) -> &str {
        &self.0[..10]
    }
}

impl TryFrom<String> for GitId {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        if id.len() != 40 || !id.chars().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(format!("`{id}` is not a git id of 40 hex digits"));
        }
        Ok(Self(id))
    }
}

impl fmt::Display for GitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
