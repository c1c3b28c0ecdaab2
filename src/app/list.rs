//! `plan list`: a line about each run in a folder.

use std::path::Path;

use super::user::User;
use crate::archive::find_runs_under;
use crate::process::stop;
use crate::report::ListedRun;
use crate::util::Result;
use crate::verify::RunSet;

/// Verifies and describes each run at or below the folder, oldest first. One that cannot be read is listed as that.
pub fn list(folder: &Path, user: &dyn User) -> Result<Vec<ListedRun>> {
    let mut runs = Vec::new();
    for path in find_runs_under(folder)? {
        stop::check()?;
        match RunSet::open(&path).and_then(|run| ListedRun::of(&run)) {
            Ok(listed) => runs.push(listed),
            Err(error) => {
                user.warn(&error.message);
                runs.push(ListedRun::unreadable(&path, &error));
            }
        }
    }
    runs.sort_by(|a, b| a.started.cmp(&b.started));
    Ok(runs)
}
