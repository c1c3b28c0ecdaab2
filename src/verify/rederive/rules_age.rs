//! How the release that wrote a record compares with this one.

use std::cmp::Ordering;

use crate::format::RULES_VERSION;

/// The age of the rules by which a plan was compiled, a log was read, and mismatches and warnings were found.
#[derive(Clone, Copy, PartialEq)]
pub enum RulesAge {
    /// Only what every release so far has done alike can be held against the record.
    Earlier,
    Current,
    /// Any rule may have been mended since, so none can be held against the record.
    Later,
}

impl RulesAge {
    /// `version` is `None` for the first release, which stated none.
    pub fn of(version: Option<u32>) -> Self {
        match version.cmp(&Some(RULES_VERSION)) {
            Ordering::Less => Self::Earlier,
            Ordering::Equal => Self::Current,
            Ordering::Greater => Self::Later,
        }
    }
}
