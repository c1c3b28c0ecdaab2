//! Noticing an input that changes during a campaign, as a rebuilt engine or a replaced model would.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::format::{InputName, Pins};
use crate::inputs::InputStore;
use crate::util::Result;
use crate::util::files::FileVersion;

struct WatchedFile {
    path: PathBuf,
    version_when_checked: Option<FileVersion>,
}

impl WatchedFile {
    fn is_untouched(&self) -> bool {
        FileVersion::read(&self.path) == self.version_when_checked
    }
}

/// The files of each input that has been checked against its pin.
#[derive(Default)]
pub struct InputWatch(BTreeMap<InputName, Vec<WatchedFile>>);

impl InputWatch {
    /// Checks each input against its pin, unless that has been done and none of its files has been touched since.
    pub fn check(&mut self, inputs: &[InputName], pins: &Pins, store: &mut InputStore<'_>) -> Result<()> {
        for input in inputs {
            if let Some(files) = self.0.get(input) {
                if files.iter().all(WatchedFile::is_untouched) {
                    continue;
                }
                // A file was touched. The store remembers the checks that it has made, and must now make them again.
                store.forget();
            }
            // Asking the store for an input checks it against its pin, and fails if they differ.
            let paths = match input {
                InputName::Engine(name) => store.engine(name, pins)?.files,
                InputName::Model(name) => store.model(name, pins)?.files,
                InputName::Suite(_) | InputName::Trace(_) | InputName::Text(_) => {
                    store.check_content(input, pins)?;
                    // It is held in memory, so its file no longer matters.
                    Vec::new()
                }
            };
            let mut files = Vec::new();
            for path in paths {
                files.push(WatchedFile { version_when_checked: FileVersion::read(&path), path });
            }
            self.0.insert(input.clone(), files);
        }
        Ok(())
    }
}
