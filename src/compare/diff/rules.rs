//! What the command line can change about a diff.

use std::collections::BTreeSet;

use crate::format::Gates;

/// The flags of `plan diff`. The default follows the plan in everything.
#[derive(Debug, Default, Clone)]
pub struct DiffRules {
    /// The figures of `--metric`, which replace the plan's list, and `--tolerance`, which overrides all of the plan's.
    pub gates: Gates,
    /// Whether timings are left out, so that only the exact results are compared.
    pub exact_only: bool,
    /// The phases whose timings are left out, because a rerun compares the answers to their questions instead.
    pub untimed_phases: BTreeSet<String>,
    /// Whether the new side repeats the old one, so that there is no change to be measured in another way.
    pub is_of_a_rerun: bool,
    /// Whether changed greedy output fails the diff even where the engine or the hardware differs.
    pub same_output: bool,
}
