//! Writing to the two streams, without panics on a closed pipe or control codes from foreign text.

use std::io::{ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};

use crate::domain::{Context, Error, Result, files, text};
use crate::record::Folder;

pub fn data(content: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(content.as_bytes()).and_then(|()| stdout.flush()) {
        // The reader has all that it wants, as with `| head`.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.cannot("write to", "standard output"),
    }
}

/// Refuses an output file that is one of the inputs, or part of a run among them.
pub fn spare<'a>(file: Option<&Path>, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let Some(real) = file.and_then(|file| file.canonicalize().ok()) else { return Ok(()) };
    for input in inputs.into_iter().filter_map(|input| input.canonicalize().ok()) {
        if real == input || Folder::find_all(&input).is_ok_and(|runs| runs.iter().any(|run| run.owns(&real))) {
            return Err(Error::invalid(format!("--out would overwrite {}, which is being read", real.display()))
                .help("choose another file"));
        }
    }
    Ok(())
}

pub fn data_to(file: Option<&Path>, content: &str) -> Result<()> {
    match file {
        // A device or a pipe cannot be replaced.
        Some(path) if path.exists() && !path.is_file() => std::fs::write(path, content).cannot("write", path),
        Some(path) => files::write_atomically(path, content.as_bytes()),
        None => data(content),
    }
}

/// For text that is already safe to show.
pub fn raw(content: &str) {
    let _ = std::io::stderr().write_all(content.as_bytes());
}

pub fn say(line: &str) {
    raw(&format!("{}\n", text::printable(line)));
}

/// `None` at the end of the input.
pub fn ask(question: &str) -> Option<String> {
    raw(&text::printable(question));
    std::io::stdin().lines().next()?.ok().map(|line| line.trim().to_owned())
}

pub fn warn(message: &str) {
    say(&format!("warning: {message}"));
}

pub fn error(error: &Error) {
    say(&format!("error: {}", error.message));
    if let Some(help) = &error.help {
        say(&format!("help: {}", help.replace('\n', "\n      ")));
    }
}

pub fn colour() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
