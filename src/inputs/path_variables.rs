//! Reading a path from an environment variable, with `~` and other variables expanded as Hugging Face's tools do.
//!
//! A Dockerfile or a CI file sets a variable without a shell, so its value arrives as it was written.
//!
//! # Caches and environment variables
//!
//! - `PLAN_CACHE`: The cache; else `$XDG_CACHE_HOME/plan`, else `~/.cache/plan`.
//! - `HF_HUB_CACHE`, `HUGGINGFACE_HUB_CACHE`, `HF_HOME`: The Hugging Face cache, shared with other tools; the first
//!   that is set counts.
//! - `HF_TOKEN`, `HF_TOKEN_PATH`: The hub token, or its file; else `token` in `HF_HOME`.
//! - `HF_HUB_DISABLE_IMPLICIT_TOKEN`: Send no token, not even `HF_TOKEN`.
//! - `HF_ENDPOINT`: Another hub. Only this address gets the token, wherever it redirects.
//! - `HF_HUB_OFFLINE`: Resolve and load from the Hugging Face cache only.
//! - `CONDARC`, `CONDA_CHANNEL_ALIAS`, `CONDA_SSL_VERIFY`, `REQUESTS_CA_BUNDLE`, `CURL_CA_BUNDLE`,
//!   `CONDA_OVERRIDE_CUDA`: As for conda.
//!
//! In the variables that hold a path, a leading `~` is expanded, and so are `$NAME` and `${NAME}`.
//!
//! The cache holds `conda/` and `pypi/` (environments), `builds/` (from git), `derived/` (models), `logits/` (of
//! references), `copies/` (of the models that Ollama loads), `views/` (links to exactly a model's pinned files),
//! `blake3/`, `work/` and `locks/`. It can be deleted when no `plan` is running. Interrupted downloads resume, and a
//! file of more than 1 GiB is fetched in ranges of that size.

use std::path::PathBuf;
use std::sync::LazyLock;

use nix::unistd::User;
use regex::{Captures, Regex};

/// Matches `$NAME` and `${NAME}`.
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(?:([A-Za-z0-9_]+)|\{([A-Za-z0-9_]+)\})").expect("the pattern is valid"));

/// Returns the path that a variable holds, or `None` if it is unset or empty. It is expanded if it is UTF-8.
pub fn path_from_variable(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name)?;
    if value.is_empty() {
        return None;
    }
    Some(value.to_str().map_or(PathBuf::from(&value), |written| expand(written).into()))
}

/// Turns a leading `~` or `~user` into that home folder, and `$NAME` or `${NAME}` into the value of that variable. An
/// unknown user or variable stays as it is written.
pub fn expand(written: &str) -> String {
    let with_home = expand_home(written).unwrap_or(written.to_owned());
    VARIABLE.replace_all(&with_home, value_or_as_written).into_owned()
}

/// Replaces a leading `~` or `~user`. Returns `None` if the path has neither, or if that home folder is unknown.
fn expand_home(path: &str) -> Option<String> {
    let after_tilde = path.strip_prefix('~')?;
    let (user, within_home) = after_tilde.split_at(after_tilde.find('/').unwrap_or(after_tilde.len()));
    let home = if user.is_empty() { std::env::home_dir()? } else { User::from_name(user).ok()??.dir };
    Some(format!("{}{within_home}", home.to_str()?))
}

fn value_or_as_written(found: &Captures<'_>) -> String {
    let (written, [name]) = found.extract();
    std::env::var(name).unwrap_or(written.to_owned())
}
