//! `plan diff`: comparing two runs or golden files, or the cases within one run.
//!
//! A run is first put into the shape of a golden file, and `OpenedSide::open` reads either.

use std::path::PathBuf;

use crate::compare::diff::{Diff, DiffRules, compare_own_sides, compare_sides, compare_within};
use crate::compare::golden::OpenedSide;
use crate::util::{Error, Result};
use crate::verify::RunSet;

pub struct DiffOptions {
    pub sides: DiffSides,
    /// What counts as a failure.
    pub rules: DiffRules,
}

/// What is compared with what.
pub enum DiffSides {
    /// Each case of `new` is compared with the same case of `old`. Each path is a run or a golden file.
    Between { old: PathBuf, new: PathBuf },
    /// The cases of one run that differ only in `setting` are compared with the one that has the value `baseline`.
    Within { run: PathBuf, setting: String, baseline: String },
    /// The sides are those of the run's own `compare` phases.
    Own { run: PathBuf },
}

/// Compares the two sides. A regression is not an error: the verdict is part of the result.
pub fn diff(options: &DiffOptions) -> Result<Diff> {
    match &options.sides {
        DiffSides::Between { old, new } => {
            let old = OpenedSide::open(old)?;
            let new = OpenedSide::open(new)?;
            compare_sides((&old).into(), (&new).into(), &options.rules)
        }
        DiffSides::Within { run, setting, baseline } => {
            let opened = OpenedSide::open(run)?;
            if opened.run.is_none() {
                return Err(Error::invalid("--by pairs launches by their block, which a golden does not keep")
                    .help("give the run's folder"));
            }
            compare_within((&opened).into(), setting, baseline, &options.rules)
        }
        DiffSides::Own { run } if OpenedSide::is_a_run(run) => compare_own_sides(&RunSet::open(run)?, &options.rules),
        DiffSides::Own { run } => {
            OpenedSide::open(run)?;
            Err(Error::invalid("a golden file has no sides of its own").help("give a run to compare with it"))
        }
    }
}
