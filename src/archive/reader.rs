//! Reading a hash chain one record at a time, checking each line's hash and its link to the line before.
//!
//! A line's `seq` is its position, counted from 0, and its `prev` is the hash of the line before. A committing record,
//! such as the end of a launch or the seal, makes the records before it count, and is written once they are on disk.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::envelope::Envelope;
use super::read_ahead::{ExaminedLine, LINE_LIMIT, LineContent, ReadAhead};
use crate::format::{CitedFiles, NEWEST_RUN_FORMAT, Record, check_format, is_understood};
use crate::util::{Context, Error, Result, Sha256, text};

pub struct ChainReader {
    path: PathBuf,
    lines: ReadAhead,
    /// How far the chain has been read and found good.
    pub end: ChainEnd,
}

/// The place just after the last good record, where a writer would go on.
#[derive(Debug, Clone, Copy)]
pub struct ChainEnd {
    /// The `seq` that the next record must have.
    pub seq: u64,
    /// The hash of the last good record.
    pub hash: Sha256,
    /// The offset in the file at which that record ends.
    pub offset: u64,
}

impl ChainEnd {
    pub const EMPTY: Self = Self { seq: 0, hash: Sha256::ZERO, offset: 0 };
}

/// A line whose hash and link are good.
pub struct ChainEntry {
    /// The record's `type`.
    pub kind: String,
    pub time: String,
    pub files: CitedFiles,
    /// The record, or `None` if this release does not know its type.
    pub record: Option<Record>,
}

pub enum NextLine {
    Entry(ChainEntry),
    End,
    /// The file ends inside a line, or in pages that were never written, as a crash leaves it.
    Torn,
    /// The line is bad, for this reason.
    Broken(String),
}

impl ChainReader {
    pub fn open(path: &Path) -> Result<Self> {
        let lines = File::open(path).and_then(ReadAhead::new).cannot("read", path)?;
        Ok(Self { path: path.to_owned(), lines, end: ChainEnd::EMPTY })
    }

    /// Reads and checks the next line. A bad line is returned as `Broken` or `Torn`. This fails only if the file cannot
    /// be read, or needs a later release of `plan`.
    pub fn next(&mut self) -> Result<NextLine> {
        let Some(line) = self.read_line()? else { return Ok(NextLine::End) };
        if !line.has_newline {
            let is_too_long = line.length == LINE_LIMIT;
            return Ok(if is_too_long {
                NextLine::Broken("it is longer than 32 MiB".to_owned())
            } else {
                NextLine::Torn
            });
        }
        let linked = line.content.and_then(|content| self.check_link(content));
        if line.has_zeros {
            return self.classify_line_with_zeros(linked.err().unwrap_or_else(|| "it holds a zero byte".to_owned()));
        }
        let LineContent { hash, envelope, record } = match linked {
            Ok(content) => content,
            Err(fault) => return Ok(NextLine::Broken(fault)),
        };
        // The hash is checked first, so that a damaged format number is reported as damage and not as a later release.
        self.require_known_format(&envelope)?;
        let (Some(kind), Some(time)) = (envelope.kind, envelope.time) else {
            return Ok(NextLine::Broken("it has no type or no time".to_owned()));
        };
        let record = match record {
            Ok(record) => record,
            Err(cause) => return Ok(NextLine::Broken(format!("it is not a valid {kind} record: {cause}"))),
        };
        self.end = ChainEnd { seq: self.end.seq + 1, hash, offset: self.end.offset + line.length };
        Ok(NextLine::Entry(ChainEntry { kind, time, files: envelope.files, record }))
    }

    fn read_line(&mut self) -> Result<Option<ExaminedLine>> {
        self.lines.next().cannot("read", &self.path)
    }

    /// Decides whether a line that holds zero bytes is `Torn` or `Broken`, by reading on in the file.
    ///
    /// Pages that a crash kept from being written read as zeros, so such a line is torn. But if a committing record
    /// follows, the line was already on the disk, and its zeros are damage.
    fn classify_line_with_zeros(&mut self, fault: String) -> Result<NextLine> {
        while let Some(later) = self.read_line()? {
            if later.is_committing && !later.has_zeros {
                return Ok(NextLine::Broken(fault));
            }
        }
        Ok(NextLine::Torn)
    }

    /// Checks a line's sequence number, and that it cites the line before.
    fn check_link(&self, content: LineContent) -> std::result::Result<LineContent, String> {
        match (content.envelope.seq, content.envelope.prev) {
            (Some(seq), _) if seq != self.end.seq => {
                Err(format!("it has seq {seq}: a line was dropped, added or moved"))
            }
            (Some(_), Some(prev)) if prev != self.end.hash => {
                Err(format!("its prev is {prev}, but the record before it has the hash {}", self.end.hash))
            }
            (Some(_), Some(_)) => Ok(content),
            _ => Err("it has no seq or no prev".to_owned()),
        }
    }

    /// Fails as undecided if the line states a format, or requires a feature, that this release does not know.
    fn require_known_format(&self, envelope: &Envelope) -> Result<()> {
        let path = self.path.display();
        let mut unknown = Vec::new();
        for requirement in &envelope.requires {
            if !is_understood(requirement) {
                unknown.push(format!("`{}`", text::shorten(requirement, 100)));
            }
        }
        if !unknown.is_empty() {
            let message = format!("{path} needs {}, which this version of plan does not have", unknown.join(" and "));
            return Err(Error::undecided(message).help("upgrade plan"));
        }
        match envelope.format {
            // This format is only for runs that list requirements, so one without any is of an unknown kind.
            Some(NEWEST_RUN_FORMAT) if envelope.requires.is_empty() => {
                let message = format!("{path} has format {NEWEST_RUN_FORMAT}, but does not say what it requires");
                Err(Error::undecided(message).help("upgrade plan"))
            }
            Some(format) => check_format(&self.path, format, NEWEST_RUN_FORMAT),
            None => Ok(()),
        }
    }
}
