//! What the checks of a case's workload and of its traffic work on.

use super::draft::CaseDraft;
use crate::format::{Setting, Settings};
use crate::language::{Diagnostic, Diagnostics};

/// One case under examination, and the list to which its errors go.
pub struct WorkloadChecker<'a> {
    /// The case as the plan describes it, without defaults.
    pub draft: &'a CaseDraft<'a>,
    /// The case's settings, with all defaults filled in.
    pub settings: &'a Settings,
    pub diagnostics: &'a mut Diagnostics,
}

impl WorkloadChecker<'_> {
    /// Adds an error that points at the place where the plan sets `setting`.
    pub fn report(&mut self, setting: Setting, message: impl Into<String>, help: &str) {
        self.diagnostics.push(Diagnostic::error(self.draft.span(setting), message).help(help));
    }
}
