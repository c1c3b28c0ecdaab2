//! Reading the lines of a chain ahead of their use, and doing on all cores what needs no other line.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::mpsc;

use rayon::prelude::*;

use super::envelope::Envelope;
use super::line;
use crate::format::Record;
use crate::util::Sha256;

/// The most bytes that a line may have. The longest real one, a start record with 200,000 cases, takes 13 MiB.
pub const LINE_LIMIT: u64 = 32 << 20;

/// Lines are read in batches of about this size. A chain that fits in one is read without further threads.
const BATCH_BYTES: usize = 1 << 20;
const BATCH_LINES: usize = 4096;

/// All that can be said of a line by itself.
pub struct ExaminedLine {
    /// Its length with its newline. The newline is absent if the line is too long or was cut short.
    pub length: u64,
    pub has_newline: bool,
    pub has_zeros: bool,
    /// Whether it names a type of record that makes earlier ones count, even if it is damaged.
    pub is_committing: bool,
    /// The error says what is wrong with its hash or its JSON.
    pub content: Result<LineContent, String>,
}

/// A line that has the hash which it states.
pub struct LineContent {
    pub hash: Sha256,
    pub envelope: Envelope,
    /// This is `None` if the line has no type, or one that this release does not know.
    pub record: serde_json::Result<Option<Record>>,
}

pub struct ReadAhead {
    ready: VecDeque<ExaminedLine>,
    /// The batch that is being examined meanwhile. This is `None` once the end of the file has been reached.
    coming: Option<mpsc::Receiver<io::Result<LineBatch>>>,
}

struct LineBatch {
    lines: Vec<ExaminedLine>,
    /// What is left of the file, unless that is nothing.
    rest: Option<BufReader<File>>,
}

impl ReadAhead {
    pub fn new(file: File) -> io::Result<Self> {
        let mut ahead = Self { ready: VecDeque::new(), coming: None };
        ahead.take_batch(read_batch(BufReader::with_capacity(BATCH_BYTES / 4, file))?);
        Ok(ahead)
    }

    /// Returns `None` at the end of the file.
    pub fn next(&mut self) -> io::Result<Option<ExaminedLine>> {
        if self.ready.is_empty()
            && let Some(coming) = self.coming.take()
        {
            self.take_batch(coming.recv().map_err(io::Error::other)??);
        }
        Ok(self.ready.pop_front())
    }

    fn take_batch(&mut self, batch: LineBatch) {
        self.ready = batch.lines.into();
        if let Some(rest) = batch.rest {
            let (sender, receiver) = mpsc::channel();
            // Nobody waits for the batch if the reader has stopped at a fault.
            rayon::spawn(move || drop(sender.send(read_batch(rest))));
            self.coming = Some(receiver);
        }
    }
}

fn read_batch(mut source: BufReader<File>) -> io::Result<LineBatch> {
    let mut bytes = Vec::new();
    let mut ranges = Vec::new();
    while bytes.len() < BATCH_BYTES && ranges.len() < BATCH_LINES {
        let start = bytes.len();
        let length = source.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut bytes)?;
        if length == 0 {
            let lines = ranges.into_iter().map(|range| examine(&bytes[range])).collect();
            return Ok(LineBatch { lines, rest: None });
        }
        ranges.push(start..bytes.len());
    }
    let lines = ranges.into_par_iter().map(|range| examine(&bytes[range])).collect();
    Ok(LineBatch { lines, rest: Some(source) })
}

fn examine(with_newline: &[u8]) -> ExaminedLine {
    let line = with_newline.strip_suffix(b"\n").unwrap_or(with_newline);
    let content = read_content(line);
    let is_committing = match &content {
        Ok(LineContent { envelope: Envelope { kind: Some(kind), .. }, .. }) => {
            Record::COMMITTING_KINDS.contains(&kind.as_str())
        }
        _ => names_a_committing_type(line),
    };
    ExaminedLine {
        length: with_newline.len() as u64,
        has_newline: line.len() < with_newline.len(),
        has_zeros: memchr::memchr(0, line).is_some(),
        is_committing,
        content,
    }
}

fn read_content(line: &[u8]) -> Result<LineContent, String> {
    let hash = line::check_hash(line)?;
    let json = str::from_utf8(line).map_err(|_| "it is not UTF-8")?;
    let envelope: Envelope = serde_json::from_str(json).map_err(|cause| format!("it is not valid: {cause}"))?;
    let record = envelope.kind.as_ref().map_or(Ok(None), |kind| Record::parse(kind, json));
    Ok(LineContent { hash, envelope, record })
}

/// Searches a damaged line as text.
fn names_a_committing_type(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    Record::COMMITTING_KINDS.iter().any(|kind| line.contains(&format!("\"type\":\"{kind}\"")))
}
