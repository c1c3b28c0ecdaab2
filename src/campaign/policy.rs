//! What decides the next step of a campaign.

use super::{LaunchSpec, Ledger, Step};

/// A policy reads only the ledger: no clock, no files and no state that changes. `verify` and `--resume` ask it again
/// about the stored records, and must get the same answers as the run did. So once a release has written runs under a
/// policy, its answers never change; other answers need another policy.
pub trait Policy {
    /// Says what to do next. An interruption closes every open launch, and the policy must go on from there too.
    fn next(&self, ledger: &Ledger) -> Step;

    /// Lists what the run may have done instead of `next`, because figures that it decided by cannot be computed again.
    fn other_possible_steps(&self, _ledger: &Ledger) -> Vec<Step> {
        Vec::new()
    }

    /// Lists the launches that have yet to end, apart from those of questions. Returns `None` if they depend on what
    /// will be measured.
    fn launches_left(&self, _ledger: &Ledger) -> Option<Vec<LaunchSpec>> {
        None
    }
}
