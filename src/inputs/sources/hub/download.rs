//! Downloading one file from the hub, resuming after a cut connection or an earlier interrupted run.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::thread::JoinHandle;

use reqwest::blocking::Response;
use reqwest::{StatusCode, Url};

use super::connection::{HubAttempt, HubConnection, HubFailure};
use crate::inputs::hashing::DualHasher;
use crate::util::{Context, Error, Result, files, http, text};

/// The size of the pieces in which a response is read.
const PIECE_BYTES: usize = 256 << 10;

/// The most bytes that one request asks for. The hub's storage refuses to send a file of hundreds of gigabytes whole.
const RANGE_BYTES: u64 = 1 << 30;

/// Once this many bytes are waiting for the disk they are sent there, so that few are left when the last has come.
const UNSYNCED_BYTES: usize = 16 << 20;

/// Completes the file at `path`, which need not exist, to `size` bytes from `url`.
///
/// The bytes are hashed as they arrive. The returned hasher has seen the whole file, and can give its SHA-256.
/// Only the size is checked here, so the caller must check that digest.
pub fn download(connection: &HubConnection<'_>, url: &Url, path: &Path, size: u64) -> Result<DualHasher> {
    files::make_parent(path)?;
    let file = File::options().create(true).append(true).open(path).cannot("write", path)?;
    let mut hasher = DualHasher::default();
    // Whatever an earlier run left in the file is hashed first.
    let written = files::stream(path, |bytes| hasher.update(bytes))?;

    let early_sync = EarlySync::default();
    let mut partial = PartialDownload { connection, url, path, size, file, hasher, written, early_sync };
    // A leftover file that is too long cannot be resumed.
    if written > size {
        partial.start_over()?;
    }
    while partial.written != size {
        connection.with_retries(|| partial.request_more())?;
    }
    partial.early_sync.wait().cannot("write", path)?;
    partial.file.sync_all().cannot("write", path)?;
    Ok(partial.hasher)
}

/// A download that is under way.
struct PartialDownload<'a> {
    connection: &'a HubConnection<'a>,
    url: &'a Url,
    path: &'a Path,
    /// The size that the finished file must have.
    size: u64,
    /// The file at `path`, open for appending.
    file: File,
    /// A hasher that has seen exactly the bytes in the file.
    hasher: DualHasher,
    /// The number of bytes in the file.
    written: u64,
    early_sync: EarlySync,
}

/// Writes a file to the disk on another thread, while more of it arrives.
#[derive(Default)]
struct EarlySync {
    thread: Option<JoinHandle<io::Result<()>>>,
    unsynced_bytes: usize,
}

impl EarlySync {
    fn note_written(&mut self, file: &File, bytes: usize) -> io::Result<()> {
        self.unsynced_bytes += bytes;
        if self.unsynced_bytes >= UNSYNCED_BYTES && self.thread.as_ref().is_none_or(JoinHandle::is_finished) {
            self.wait()?;
            let file = file.try_clone()?;
            self.thread = Some(std::thread::Builder::new().spawn(move || file.sync_data())?);
            self.unsynced_bytes = 0;
        }
        Ok(())
    }

    /// The kernel reports a failed write only once, so the result of every sync has to be looked at.
    fn wait(&mut self) -> io::Result<()> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// How the body of a response ended.
enum DownloadEnding {
    /// All that was expected of the response has arrived.
    Complete,
    /// The body stopped short of that.
    Cut { cause: String },
}

impl PartialDownload<'_> {
    /// Makes one request for the next `RANGE_BYTES` that are missing, and appends what arrives.
    ///
    /// A request for a range that added anything counts as a success even if it was cut. So a long download may be cut
    /// many times without using up its attempts.
    fn request_more(&mut self) -> HubAttempt<()> {
        let range_end = self.size.min(self.written + RANGE_BYTES);
        // `get` fails on any status that is not a success, so the body is either the range or the whole file.
        let response = self.connection.get(self.url, self.range_header(range_end).as_deref())?;
        let is_resumed = response.status() == StatusCode::PARTIAL_CONTENT;
        if !is_resumed {
            self.start_over()?;
        }

        let written_before = self.written;
        let expected_end = if is_resumed { range_end } else { self.size };
        match self.append_body(response, expected_end)? {
            DownloadEnding::Complete => Ok(()),
            DownloadEnding::Cut { cause } if is_resumed && self.written > written_before => {
                self.connection.progress.say(&format!("{cause}; resuming at {}", text::human_size(self.written)));
                Ok(())
            }
            DownloadEnding::Cut { cause } => Err(HubFailure::temporary(cause)),
        }
    }

    /// Returns the `Range` header for the missing bytes before `range_end`, or `None` if those are the whole file.
    fn range_header(&self, range_end: u64) -> Option<String> {
        if self.size > RANGE_BYTES {
            // The header names the last byte, and not the one after it.
            Some(format!("bytes={}-{}", self.written, range_end - 1))
        } else if self.written > 0 {
            Some(format!("bytes={}-", self.written))
        } else {
            None
        }
    }

    /// Empties the file.
    fn start_over(&mut self) -> Result<()> {
        self.file.set_len(0).cannot("write", self.path)?;
        self.hasher = DualHasher::default();
        self.written = 0;
        Ok(())
    }

    /// Appends the body of a response to the file, which should then have `expected_end` bytes. If the body takes the
    /// file past its full size, the file is deleted.
    fn append_body(&mut self, mut response: Response, expected_end: u64) -> Result<DownloadEnding> {
        let mut buffer = vec![0; PIECE_BYTES];
        loop {
            let piece = match response.read(&mut buffer) {
                Ok(0) if self.written >= expected_end => return Ok(DownloadEnding::Complete),
                Ok(0) => return Ok(DownloadEnding::Cut { cause: "the answer ended early".to_owned() }),
                Ok(count) => &buffer[..count],
                Err(error) => return Ok(DownloadEnding::Cut { cause: http::describe(&error) }),
            };
            if self.written + piece.len() as u64 > self.size {
                fs::remove_file(self.path).ok();
                let message = format!("the hub sent more than the {} bytes expected of {}", self.size, self.url.path());
                return Err(Error::finding(message));
            }
            self.file.write_all(piece).cannot("write", self.path)?;
            self.early_sync.note_written(&self.file, piece.len()).cannot("write", self.path)?;
            self.hasher.update(piece);
            self.written += piece.len() as u64;
            self.connection.progress.bytes(self.written, self.size);
        }
    }
}
