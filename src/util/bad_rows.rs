//! Collecting what is wrong with the rows of a file, so that a fault which many rows share is reported once.

use std::path::Path;

use super::rows::{self, MAX_BAD_ROWS};
use super::{Error, text};

pub struct BadRows<'a> {
    path: &'a Path,
    /// The advice that comes with every error.
    help: &'a str,
    faults: Vec<RowFault>,
    /// How many rows could not even be parsed.
    unparsed: usize,
    /// The line at which reading was given up, if it was.
    abandoned_at: Option<usize>,
}

struct RowFault {
    cause: String,
    first_line: usize,
    later_rows: usize,
}

impl<'a> BadRows<'a> {
    pub fn new(path: &'a Path, help: &'a str) -> Self {
        Self { path, help, faults: Vec::new(), unparsed: 0, abandoned_at: None }
    }

    /// Notes what is wrong with the content of the row at this line.
    pub fn add(&mut self, line: usize, cause: String) {
        match self.faults.iter_mut().find(|fault| fault.cause == cause) {
            Some(fault) => fault.later_rows += 1,
            None => self.faults.push(RowFault { cause, first_line: line, later_rows: 0 }),
        }
    }

    /// Notes a row that is not JSON, or not a row of the table.
    pub fn add_unparsed(&mut self, line: usize, cause: String) {
        self.unparsed += 1;
        self.add(line, cause);
    }

    /// Whether there have been so many faults that the file is not to be read from this line on.
    pub fn gives_up_at(&mut self, line: usize) -> bool {
        if self.unparsed.max(self.faults.len()) >= MAX_BAD_ROWS {
            self.abandoned_at = Some(line);
        }
        self.abandoned_at.is_some()
    }

    /// Returns one error for each kind of fault, if there were any.
    pub fn finish(self) -> Result<(), Vec<Error>> {
        let mut messages = Vec::new();
        for RowFault { cause, first_line, later_rows } in &self.faults {
            let others = match later_rows {
                0 => String::new(),
                count => format!(" and {}", text::counted(*count, "other row")),
            };
            messages.push(format!("{}, line {first_line}{others}: {cause}", self.path.display()));
        }
        messages.extend(self.abandoned_at.map(|line| rows::too_many_bad_rows(self.path, line)));
        if messages.is_empty() {
            return Ok(());
        }
        Err(messages.into_iter().map(|message| Error::invalid(message).help(self.help)).collect())
    }
}
