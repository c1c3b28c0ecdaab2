//! Where a run goes when the user names no folder: `runs/CAMPAIGN-TIME`.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::util::{Error, Result, text};

/// The folder, within the current one, that holds the runs.
pub const RUNS_FOLDER: &str = "runs";

/// How many characters of a campaign's name go into a file name.
const LONGEST_NAME: usize = 40;

/// The length of the time in a folder's name.
const TIME_LENGTH: usize = "20250131T235959Z".len();

/// Shortens a campaign's name, and replaces all but its letters, digits and underscores with hyphens.
pub fn safe_file_name(campaign: &str) -> String {
    let mut name = String::new();
    for character in text::shorten(campaign, LONGEST_NAME).chars() {
        let is_safe = character.is_alphanumeric() || character == '_';
        name.push(if is_safe { character } else { '-' });
    }
    name
}

/// Returns the path `runs/CAMPAIGN-SUFFIX`.
pub fn in_runs_folder(campaign: &str, suffix: &str) -> PathBuf {
    PathBuf::from(format!("{RUNS_FOLDER}/{}-{suffix}", safe_file_name(campaign)))
}

/// Names a folder for a new run of the campaign, without creating it. A `+` is added until the name is free.
pub fn new_run_folder(campaign: &str) -> PathBuf {
    // The time is in UTC, and looks like `20250131T235959Z`.
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace([':', '-'], "");
    let mut folder = in_runs_folder(campaign, &time);
    while folder.exists() {
        folder.as_mut_os_string().push("+");
    }
    folder
}

/// Finds the newest of the folders that `new_run_folder` has named for the campaign.
pub fn latest_run_folder(campaign: &str) -> Result<PathBuf> {
    let name = safe_file_name(campaign);
    find_latest(|of_folder| of_folder == name).ok_or_else(|| {
        Error::invalid(format!("there is no run of `{campaign}` in runs/ to resume")).help("give its folder with --out")
    })
}

pub fn latest_run_of_any_campaign() -> Result<PathBuf> {
    find_latest(|_| true).ok_or_else(|| {
        Error::invalid("there is no run in runs/").help("give a run's folder, or make one with `plan bench MODEL`")
    })
}

/// Finds the newest run among those whose campaign, as the folder's name spells it, is wanted.
fn find_latest(is_wanted: impl Fn(&str) -> bool) -> Option<PathBuf> {
    let mut folders_by_time = Vec::new();
    for entry in Path::new(RUNS_FOLDER).read_dir().into_iter().flatten().flatten() {
        if let Some((campaign, time)) = entry.file_name().to_string_lossy().rsplit_once('-')
            && is_time_suffix(time)
            && is_wanted(campaign)
        {
            folders_by_time.push((time.to_owned(), entry.path()));
        }
    }
    folders_by_time.into_iter().max().map(|(_, latest)| latest)
}

/// Whether the text looks like the time, with any added `+`, that ends the name of a run's folder.
fn is_time_suffix(suffix: &str) -> bool {
    suffix.len() >= TIME_LENGTH && suffix.chars().all(|c| c.is_ascii_digit() || "TZ+".contains(c))
}
