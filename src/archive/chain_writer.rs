//! Appending records to a hash chain, in which each line holds the hash of the line before it.

use std::fs::{File, TryLockError};
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::ChainEnd;
use super::envelope::Envelope;
use super::line::UnhashedLine;
use super::read_ahead::LINE_LIMIT;
use crate::format::Record;
use crate::util::{Context, Error, Result, Sha256, text};

/// The only writer of a chain. It holds a lock on the file until it is dropped, or the process ends in any way.
pub struct ChainWriter {
    path: PathBuf,
    file: BufWriter<File>,
    next_seq: u64,
    last_hash: Sha256,
}

impl ChainWriter {
    /// Begins a chain in a file that must not exist yet.
    pub fn create(path: &Path) -> Result<Self> {
        let file = File::create_new(path).cannot("create", path)?;
        Self::lock(path, file)
    }

    /// Opens a chain that exists. Call `continue_after` before appending to it.
    pub fn reopen(path: &Path) -> Result<Self> {
        let file = File::options().read(true).write(true).open(path).cannot("open", path)?;
        Self::lock(path, file)
    }

    /// Locks the file, and returns a writer for an empty chain. Fails if another process holds the lock.
    fn lock(path: &Path, file: File) -> Result<Self> {
        // Any other error is ignored, because a file system without locks must still be able to hold a run.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            let message = format!("another plan is writing {}", path.display());
            return Err(Error::invalid(message).help("let it finish, or stop it first"));
        }
        Ok(Self { path: path.to_owned(), file: BufWriter::new(file), next_seq: 0, last_hash: Sha256::ZERO })
    }

    /// Moves to the end of the last whole record, which a reader found at `end`. Returns the bytes beyond it, such as
    /// half a record that a crash left. The next record overwrites them.
    pub fn continue_after(&mut self, end: ChainEnd) -> Result<Vec<u8>> {
        let file = self.file.get_mut();
        let mut torn_tail = Vec::new();
        file.seek(SeekFrom::Start(end.offset)).cannot("read", &self.path)?;
        file.read_to_end(&mut torn_tail).cannot("read", &self.path)?;
        file.seek(SeekFrom::Start(end.offset)).cannot("read", &self.path)?;
        self.next_seq = end.seq;
        self.last_hash = end.hash;
        Ok(torn_tail)
    }

    /// Adds a line with the record, its number, the time and the previous line's hash. The line is only buffered.
    /// Fails, and leaves the chain as it was, if a reader would refuse the line.
    pub fn append(&mut self, record: &Record) -> Result<()> {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let unhashed =
            UnhashedLine { seq: self.next_seq, prev: self.last_hash, kind: record.kind(), time: &time, body: record };
        let (line, hash) = unhashed.with_hash();
        if let Err(fault) = check_readable(&line) {
            let message = format!("plan made a `{}` record that could not be read back: {fault}", record.kind());
            return Err(Error::invalid(message).help("this is a bug in plan; please report it"));
        }
        self.file.write_all(line.as_bytes()).cannot("write", &self.path)?;
        self.next_seq += 1;
        self.last_hash = hash;
        Ok(())
    }

    pub fn last_hash(&self) -> Sha256 {
        self.last_hash
    }

    /// Cuts off whatever the file holds beyond the record that was appended last.
    pub fn truncate(&mut self) -> Result<()> {
        self.flush()?;
        let end = self.file.stream_position().cannot("write", &self.path)?;
        self.file.get_ref().set_len(end).cannot("write", &self.path)
    }

    /// Hands the records to the kernel, so that they survive the death of this process.
    pub fn flush(&mut self) -> Result<()> {
        self.file.flush().cannot("write", &self.path)
    }

    /// Waits until the records are on the disk, so that they survive a power cut.
    pub fn sync(&mut self) -> Result<()> {
        self.flush()?;
        self.file.get_ref().sync_data().cannot("write", &self.path)
    }
}

/// Holds a line to the reader's rules on length, repeated keys and large integers.
fn check_readable(line: &str) -> std::result::Result<(), String> {
    if line.len() as u64 > LINE_LIMIT {
        return Err(format!("it is longer than {}", text::human_size(LINE_LIMIT)));
    }
    match serde_json::from_str::<Envelope>(line) {
        Ok(_) => Ok(()),
        Err(cause) => Err(text::without_position(&cause)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_integer_that_the_reader_refuses_is_never_written() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("records.jsonl");
        let mut writer = ChainWriter::create(&path).unwrap();
        let end = |context: u64| {
            let fields = json!({
                "launch": 0, "attempt": 0, "end_ns": 0, "observed": {"context": context},
                "sensors": {}, "cases": [], "files": {},
            });
            Record::LaunchEnd(serde_json::from_value(fields).unwrap())
        };

        let refusal = writer.append(&end(1 << 53)).unwrap_err();
        assert!(refusal.message.contains("is not below 2^53"), "{refusal}");
        writer.append(&end((1 << 53) - 1)).unwrap();
        writer.flush().unwrap();
        let chain = std::fs::read_to_string(path).unwrap();
        assert!(chain.starts_with("{\"seq\":0,") && chain.lines().count() == 1, "{chain}");
    }
}
