//! Writing results to stdout or a file, and messages to stderr.
//!
//! Nothing here panics on a closed pipe. Messages may quote a stranger's text, so their control codes are escaped.
//!
//! # Output and exit codes
//!
//! Data goes to stdout, and everything else to stderr. `--quiet` leaves only warnings, errors and questions there.
//! `NO_COLOR` turns colour off. A closed pipe ends the output without a message, and does not change the exit code.
//!
//! - 0: All well.
//! - 1: A finding: a case that is neither `ok` nor skipped, a pin mismatch, a broken chain, a contradiction, a
//!   regression, a broken requirement.
//! - 2: Bad usage or input, or something needed that cannot be had.
//! - 3: Not decided: an unsealed run, a missing attachment or shard, a newer format, timings that settle nothing.
//! - 130, 143: Stopped by SIGINT, SIGTERM.

use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;

use crate::archive::RunFolder;
use crate::util::{Context, Error, Result, files, text};

/// What errors call stdout, in the place of a file's path.
const STDOUT_NAME: &str = "standard output";

/// A terminal with fewer columns than this is too narrow to fit a table to.
const NARROWEST_WIDTH: u16 = 20;

static QUIET: AtomicBool = AtomicBool::new(false);

/// Silences progress and hints. From now on stderr gets only warnings, errors and questions.
pub fn be_quiet() {
    QUIET.store(true, Ordering::Relaxed);
}

pub fn is_quiet() -> bool {
    QUIET.load(Ordering::Relaxed)
}

/// Writes a result to stdout, exactly as it is given.
pub fn print(content: &str) -> Result<()> {
    print_to(None, content)
}

/// Writes a result to stdout as indented JSON, without holding its text in memory.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    stream_to(None, |writer| {
        let written = serde_json::to_writer_pretty(&mut *writer, value).map_err(io::Error::from);
        written.and_then(|()| writeln!(writer)).cannot("write to", Path::new(STDOUT_NAME))
    })
}

/// Writes a result to stdout with its control codes escaped, without holding its text in memory.
pub fn print_escaped(content: &impl fmt::Display) -> Result<()> {
    stream_to(None, |writer| write!(writer, "{}", Escaped(content)).cannot("write to", Path::new(STDOUT_NAME)))
}

struct Escaped<T>(T);

impl<T: fmt::Display> fmt::Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::write(&mut Escaped(f), format_args!("{}", self.0))
    }
}

impl fmt::Write for Escaped<&mut fmt::Formatter<'_>> {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        self.0.write_str(&text::printable(piece))
    }
}

/// Writes a result to `file`, or to stdout if that is `None`.
pub fn print_to(file: Option<&Path>, content: &str) -> Result<()> {
    print_bytes_to(file, content.as_bytes())
}

pub fn print_bytes_to(file: Option<&Path>, content: &[u8]) -> Result<()> {
    let name = file.unwrap_or(Path::new(STDOUT_NAME));
    stream_to(file, |writer| writer.write_all(content).cannot("write to", name))
}

/// Lets `produce` write a result piece by piece to `file`, or to stdout if that is `None`.
/// A regular file is replaced only once the whole result has been written.
pub fn stream_to(file: Option<&Path>, produce: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let Some(path) = file else { return stream_to_stdout(produce) };
    if path.exists() && !path.is_file() {
        // A device or a pipe cannot be replaced, so it is written to directly.
        let mut device = File::create(path).cannot("write", path)?;
        return write_buffered(&mut device, path, produce);
    }
    files::fill_atomically(path, |writer| write_buffered(writer, path, produce))
}

/// Lets `produce` write to stdout. It is no error if the reader closes the pipe early.
fn stream_to_stdout(produce: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut stdout = WatchedStdout { pipe_is_closed: false };
    let written = write_buffered(&mut stdout, Path::new(STDOUT_NAME), produce);
    // A reader that has closed the pipe has all that it wants, as with `| head`.
    if stdout.pipe_is_closed {
        return Ok(());
    }
    written
}

/// Lets `produce` write through a buffer, and flushes it. `name` is what an error calls the destination.
fn write_buffered(
    destination: &mut dyn Write,
    name: &Path,
    produce: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let mut buffered = BufWriter::new(destination);
    produce(&mut buffered)?;
    buffered.flush().cannot("write to", name)
}

/// A writer to stdout that remembers whether its last error came from a closed pipe.
struct WatchedStdout {
    pipe_is_closed: bool,
}

impl WatchedStdout {
    fn note_error<T>(&mut self, result: &io::Result<T>) {
        if let Err(error) = result {
            self.pipe_is_closed = error.kind() == ErrorKind::BrokenPipe;
        }
    }
}

impl Write for WatchedStdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = io::stdout().write(bytes);
        self.note_error(&result);
        result
    }

    fn flush(&mut self) -> io::Result<()> {
        let result = io::stdout().flush();
        self.note_error(&result);
        result
    }
}

/// Fails if the output file `out` exists and is the path that the command reads, or a file of a run at that path.
pub fn refuse_to_overwrite(out: &Path, being_read: &Path) -> Result<()> {
    // A path that does not exist is in no danger.
    let Ok(out) = out.canonicalize() else { return Ok(()) };
    let Ok(being_read) = being_read.canonicalize() else { return Ok(()) };
    // The path may hold no run at all, as with a golden file or a .tar.gz.
    let runs = RunFolder::find_all(&being_read).unwrap_or_default();
    if out == being_read || runs.iter().any(|run| run.owns(&out)) {
        return Err(Error::invalid(format!("--out would overwrite {}, which is being read", out.display()))
            .help("choose another file"));
    }
    Ok(())
}

/// Returns how many columns a table on stdout may take: the value of `COLUMNS`, or else the terminal's width.
/// Returns `None` if neither is known, or if the width is too narrow to be of use.
pub fn stdout_width() -> Option<usize> {
    let columns = match std::env::var("COLUMNS").unwrap_or_default().parse::<u16>() {
        Ok(columns) => columns,
        Err(_) => {
            let (terminal_size::Width(columns), _height) = terminal_size::terminal_size_of(io::stdout())?;
            columns
        }
    };
    if columns < NARROWEST_WIDTH {
        return None;
    }
    Some(usize::from(columns))
}

/// Returns the width for a table that goes to `file`, or to stdout if that is `None`. A file has no limit.
pub fn width_for(file: Option<&Path>) -> Option<usize> {
    if file.is_none() { stdout_width() } else { None }
}

/// Whether stderr is a terminal, and `NO_COLOR` is unset or empty.
pub fn stderr_takes_colour() -> bool {
    let no_color = std::env::var_os("NO_COLOR").unwrap_or_default();
    io::stderr().is_terminal() && no_color.is_empty()
}

/// Writes to stderr without escaping control codes, so the text must already be safe to show.
pub fn write_stderr_unescaped(content: &str) {
    // If stderr fails, there is nowhere left to report that.
    io::stderr().write_all(content.as_bytes()).ok();
}

/// Writes a line of progress or a hint to stderr, unless `--quiet` was given.
pub fn say(line: &str) {
    if !is_quiet() {
        say_even_if_quiet(line);
    }
}

/// Writes a line to stderr, with its control codes escaped.
pub fn say_even_if_quiet(line: &str) {
    write_stderr_unescaped(&format!("{}\n", text::printable(line)));
}

pub fn warn(message: &str) {
    say_even_if_quiet(&format!("warning: {message}"));
}

pub fn show_error(error: &Error) {
    say_even_if_quiet(&format!("error: {}", error.message));
    if let Some(help) = &error.help {
        // Further lines of the help are aligned with its first.
        say_even_if_quiet(&format!("help: {}", help.replace('\n', "\n      ")));
    }
}
