//! What the checks keep of a launch while its records come in.

use std::collections::BTreeMap;

use super::stream::FollowedStream;
use crate::format::{CaseId, LaunchStart};

/// What is kept of an open launch from one record to the next.
pub struct FollowedLaunch {
    pub start: LaunchStart,
    /// The tokens that the server put around each case's prompts, where a call measured that. It is `None` where the
    /// attachment that would show it was withheld.
    pub prompt_overheads: BTreeMap<CaseId, Option<u64>>,
    pub streams: BTreeMap<CaseId, FollowedStream>,
}
