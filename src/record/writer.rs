//! Writing a run. Every error here is fatal: a campaign that cannot record has no reason to go on.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::line::Unsealed;
use super::{Folder, Record};
use crate::domain::{Context, Error, Result, Sha256, files};

pub struct ChainWriter {
    path: PathBuf,
    file: BufWriter<File>,
    seq: u64,
    hash: Sha256,
}

impl ChainWriter {
    pub fn create(path: &Path) -> Result<Self> {
        let file = BufWriter::new(File::create_new(path).cannot("create", path)?);
        Ok(Self { path: path.to_owned(), file, seq: 0, hash: Sha256::ZERO })
    }

    pub fn append(&mut self, record: &Record) -> Result<()> {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let (line, hash) =
            Unsealed { seq: self.seq, prev: self.hash, kind: record.kind(), time: &time, body: record }.seal();
        self.file.write_all(line.as_bytes()).cannot("write", &self.path)?;
        (self.seq, self.hash) = (self.seq + 1, hash);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.file.flush().cannot("write", &self.path)
    }

    pub fn sync(&mut self) -> Result<()> {
        self.flush()?;
        self.file.get_ref().sync_data().cannot("write", &self.path)
    }
}

pub struct Writer {
    pub folder: Folder,
    chain: ChainWriter,
}

impl Writer {
    /// Fails if anything at `path` could be overwritten or mixed into a run.
    pub fn check_free(path: &Path) -> Result<()> {
        if path.exists() && !path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(Error::invalid(format!("{} exists and is not an empty folder", path.display()))
                .help("choose another --out; a run is never overwritten"));
        }
        Ok(())
    }

    pub fn create(path: &Path) -> Result<Self> {
        Self::check_free(path)?;
        let folder = Folder(path.to_owned());
        files::make_parent(&folder.records())?;
        let chain = ChainWriter::create(&folder.records())?;
        files::write_atomically(&path.join(".gitattributes"), b"* -text\n")?;
        Ok(Self { folder, chain })
    }

    /// On disk when it returns, so before any record that cites it.
    pub fn attach(&self, content: &[u8]) -> Result<Sha256> {
        let digest = Sha256::of(content);
        let path = self.folder.attachment(digest);
        if !path.exists() {
            files::write_atomically(&path, content)?;
        }
        Ok(digest)
    }

    pub fn append(&mut self, record: &Record) -> Result<()> {
        self.chain.append(record)?;
        match record {
            Record::Start(_) | Record::LaunchEnd(_) | Record::Interrupt(_) | Record::Seal(_) => self.chain.sync(),
            Record::LaunchStart(_) => self.chain.flush(),
            _ => Ok(()),
        }
    }

    /// Call it after the seal. Returns the run hash.
    pub fn finish(self) -> Result<Sha256> {
        files::write_atomically(&self.folder.run_hash(), format!("{}\n", self.chain.hash).as_bytes())?;
        Ok(self.chain.hash)
    }
}
