//! Reading the attachments of one record for a check, and noting those that were withheld.

use super::coverage::{Coverage, Derivable, Trusted};
use crate::archive::RunFolder;
use crate::campaign::RecordFault;
use crate::format::CitedFiles;
use crate::util::{anonymous, secret_search};

pub struct Cited<'a> {
    pub folder: &'a RunFolder,
    pub files: &'a CitedFiles,
    pub coverage: &'a mut Coverage,
}

impl Cited<'_> {
    /// Returns the attachment's text, which is empty if the record cites none. Returns `None` if it was withheld, and
    /// notes that `needed_for` goes unchecked.
    pub fn text(&mut self, role: &str, needed_for: Derivable) -> Result<Option<String>, RecordFault> {
        let Some(digest) = self.files.get(role) else { return Ok(Some(String::new())) };
        let Some(content) = self.folder.read(*digest)? else {
            self.coverage.note_wanting(needed_for, role);
            return Ok(None);
        };
        match String::from_utf8(content) {
            Ok(text) => Ok(Some(text)),
            Err(_) => Err(format!("its attachment `{role}` is not text")),
        }
    }

    /// Notes whether an attachment is there which `campaign` reads in order to derive `needed_for`.
    pub fn note_presence(&mut self, role: &str, needed_for: Derivable) {
        match self.files.get(role) {
            Some(digest) if self.folder.attachment(*digest).exists() => self.coverage.note_derived(needed_for),
            Some(_) => self.coverage.note_wanting(needed_for, role),
            None => {}
        }
    }

    /// Fails unless the record cites this attachment. Withholding one shows, and never citing it would not.
    pub fn require(&self, role: &str) -> Result<(), RecordFault> {
        if self.files.contains_key(role) { Ok(()) } else { Err(format!("it cites no attachment `{role}`")) }
    }

    /// Notes the outcome of deriving a statement from `texts`. The runner read them before secrets and names were
    /// taken out, so a difference is no fault where one was.
    pub fn conclude(
        &mut self,
        statement: Derivable,
        texts: &[&str],
        outcome: Result<(), RecordFault>,
    ) -> Result<(), RecordFault> {
        match outcome {
            Ok(()) => self.coverage.note_derived(statement),
            Err(_) if texts.iter().any(|text| was_scrubbed(text)) => self.coverage.note_trusted(Trusted::ScrubbedText),
            Err(fault) => return Err(fault),
        }
        Ok(())
    }
}

pub fn was_scrubbed(text: &str) -> bool {
    text.contains(secret_search::PLACEHOLDER_START) || anonymous::has_name_placeholder(text)
}
