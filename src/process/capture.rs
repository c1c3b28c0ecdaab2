//! Collecting a child's output, with the time at which each line arrived.

use std::io::{self, PipeWriter, Read};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use super::clock;

/// Output past this is counted but not kept.
const LIMIT: usize = 256 << 20;

#[derive(Default)]
struct Collected {
    bytes: Vec<u8>,
    line_ns: Vec<u64>,
    dropped: u64,
}

pub struct Capture {
    collected: Arc<Mutex<Collected>>,
    reader: JoinHandle<()>,
}

#[derive(Default)]
pub struct Captured {
    pub text: String,
    /// For each line, when its end arrived.
    pub line_ns: Vec<u64>,
}

impl Capture {
    pub fn start() -> io::Result<(Self, PipeWriter)> {
        let (mut pipe, writer) = io::pipe()?;
        let collected = Arc::<Mutex<Collected>>::default();
        let shared = collected.clone();
        let reader = std::thread::Builder::new().spawn(move || {
            let mut buffer = [0; 1 << 16];
            loop {
                let bytes = match pipe.read(&mut buffer) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    Ok(0) | Err(_) => return,
                    Ok(count) => &buffer[..count],
                };
                let now = clock::now_ns();
                let mut collected = shared.lock().unwrap_or_else(PoisonError::into_inner);
                if collected.bytes.len() + collected.line_ns.len() * 8 >= LIMIT {
                    collected.dropped += bytes.len() as u64;
                    continue;
                }
                collected.line_ns.extend(bytes.iter().filter(|byte| **byte == b'\n').map(|_| now));
                collected.bytes.extend(bytes);
            }
        })?;
        Ok((Self { collected, reader }, writer))
    }

    /// Call it once the child has been dropped: it waits for every writer to close.
    pub fn finish(self) -> Captured {
        let _ = self.reader.join();
        let collected = std::mem::take(&mut *self.collected.lock().unwrap_or_else(PoisonError::into_inner));
        let mut text = String::from_utf8_lossy(&collected.bytes).into_owned();
        if collected.dropped > 0 {
            text += &format!("\n[plan: {} more bytes were not kept]\n", collected.dropped);
        }
        Captured { text, line_ns: collected.line_ns }
    }
}
