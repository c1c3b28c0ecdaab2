//! What decides the next step of a campaign.
//!
//! # Adding a policy
//!
//! 1. Implement `Policy` in a new file under `src/campaign/`. It may read only the ledger, and must be able to go on
//!    after an interruption at any point. `next_release/race.rs` is a short example with two open launches.
//! 2. Add its name to `PolicyName`, and in `campaign/policies.rs` say which graphs get it.
//!
//! A question needs no name of its own: give it a variant of `QuestionKind`, and a policy that `Schedule` hands its
//! phase to.
//!
//! `--resume` and `verify` then need nothing more. A policy should decide by metrics that need no attachment, since an
//! author may withhold those.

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
