//! Collecting a child's output, with the time at which each line arrived.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use super::clock;

/// The most memory that one capture may fill with text and line times. Further output is counted but not kept.
const MAX_KEPT_BYTES: usize = 256 << 20;

/// The default capacity of a pipe on Linux, so that one read can empty it.
const READ_BUFFER_BYTES: usize = 64 << 10;

/// A thread that keeps reading a pipe, so that the child which writes to it never blocks.
pub struct Capture {
    reader: JoinHandle<()>,
    output: Arc<Mutex<RawOutput>>,
}

/// What a child wrote to one pipe.
#[derive(Default)]
pub struct CapturedOutput {
    pub text: String,
    /// For each line, the time on the run's clock at which its newline arrived.
    pub line_ns: Vec<u64>,
}

impl Capture {
    /// Opens a pipe and starts to read it. The writing end is returned, to be given to the child.
    pub fn start() -> io::Result<(Self, PipeWriter)> {
        let (pipe, writer) = io::pipe()?;
        let output = Arc::<Mutex<RawOutput>>::default();
        let shared = output.clone();
        let reader = thread::Builder::new().spawn(move || read_until_closed(pipe, &shared))?;
        Ok((Self { reader, output }, writer))
    }

    /// Returns the whole lines that have arrived so far. The last line may still be growing, so it is left out.
    pub fn lines_so_far(&self) -> String {
        self.latest_lines(usize::MAX)
    }

    /// Does as `lines_so_far`, for no more than the last `most_bytes`.
    pub fn latest_lines(&self, most_bytes: usize) -> String {
        let output = lock(&self.output);
        let length = output.bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |newline| newline + 1);
        String::from_utf8_lossy(&output.bytes[length.saturating_sub(most_bytes)..length]).into_owned()
    }

    /// Waits until every writer has closed the pipe, and returns the output. Drop the child before calling this.
    pub fn finish(self) -> CapturedOutput {
        // Joining fails only if the reader has panicked, and the output is then what it had read.
        let _ = self.reader.join();
        let output = std::mem::take(&mut *lock(&self.output));
        let mut text = String::from_utf8_lossy(&output.bytes).into_owned();
        if output.dropped_bytes > 0 {
            text += &format!("\n[plan: {} more bytes were not kept]\n", output.dropped_bytes);
        }
        CapturedOutput { text, line_ns: output.line_ns }
    }
}

/// Reads the pipe until it closes or fails.
fn read_until_closed(mut pipe: PipeReader, output: &Mutex<RawOutput>) {
    let mut buffer = [0; READ_BUFFER_BYTES];
    loop {
        match pipe.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return,
            Ok(length) => {
                let arrived_ns = clock::now_ns();
                lock(output).append(&buffer[..length], arrived_ns);
            }
        }
    }
}

fn lock(output: &Mutex<RawOutput>) -> MutexGuard<'_, RawOutput> {
    output.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The output so far, before it is decoded as text.
#[derive(Default)]
struct RawOutput {
    bytes: Vec<u8>,
    /// For each newline in `bytes`, the time at which it arrived.
    line_ns: Vec<u64>,
    /// The number of bytes that arrived after `MAX_KEPT_BYTES` was reached.
    dropped_bytes: u64,
}

impl RawOutput {
    /// Keeps the bytes and the time of each newline among them, or only counts them once the capture is full.
    fn append(&mut self, chunk: &[u8], arrived_ns: u64) {
        let kept_bytes = self.bytes.len() + self.line_ns.len() * size_of::<u64>();
        if kept_bytes >= MAX_KEPT_BYTES {
            self.dropped_bytes += chunk.len() as u64;
            return;
        }
        for &byte in chunk {
            if byte == b'\n' {
                self.line_ns.push(arrived_ns);
            }
        }
        self.bytes.extend_from_slice(chunk);
    }
}
