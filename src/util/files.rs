//! Small file operations that stay correct across crashes, and beside other processes that use the same files.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use sha2::Digest;

use super::{Context, Error, Result, Sha256};

/// The start of the name that a file has while it is written atomically.
const TEMPORARY_PREFIX: &str = ".plan-tmp-";

/// The size of the pieces in which a file is streamed.
const PIECE_BYTES: usize = 256 << 10;

/// Creates the folder that `path` lies in and those above it, if they are missing. Returns that folder.
pub fn make_parent(path: &Path) -> Result<&Path> {
    let parent = match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    };
    let mut missing_folders = Vec::new();
    for folder in parent.ancestors() {
        if folder.exists() || folder.as_os_str().is_empty() {
            break;
        }
        missing_folders.push(folder);
    }
    fs::create_dir_all(parent).cannot("create", parent)?;
    // A new folder's name is stored in its parent. So the parent is synced, or a power cut could lose the folder.
    for folder in missing_folders {
        sync_folder(&folder.join(".."))?;
    }
    Ok(parent)
}

/// Tells whether the file is the temporary one of an atomic write, which a crash can leave behind.
pub fn is_temporary(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(TEMPORARY_PREFIX.as_bytes()))
}

/// Writes a file so that readers see either the old content or the new, even after a power cut.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    fill_atomically(path, |file| file.write_all(content).cannot("write", path))
}

/// Lets `fill` write a temporary file, which then replaces `path` in one step. If `fill` fails, `path` is untouched.
/// Missing folders above `path` are created.
pub fn fill_atomically(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let parent = make_parent(path)?;
    // A temporary file is private by default. With this mode, the umask applies as it does to any new file.
    let mut file = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(parent)
        .cannot("write in", parent)?;
    fill(&mut file)?;
    file.as_file().sync_all().cannot("write", path)?;
    file.persist(path).cannot("write", path)?;
    sync_folder(parent)
}

/// Waits until the folder's list of names is on disk.
fn sync_folder(folder: &Path) -> Result<()> {
    let opened = File::open(folder).cannot("sync", folder)?;
    opened.sync_all().cannot("sync", folder)
}

/// Takes an exclusive lock on the file, creating it if need be. The lock lasts until the returned file is dropped.
///
/// If another process holds the lock, this calls `announce_wait` and then waits for it.
pub fn lock(path: &Path, announce_wait: impl FnOnce()) -> Result<File> {
    make_parent(path)?;
    let file = File::options().create(true).append(true).open(path).cannot("open", path)?;
    if file.try_lock().is_err() {
        announce_wait();
        file.lock().cannot("lock", path)?;
    }
    Ok(file)
}

/// Makes `link` a symbolic link to `target`, replacing whatever was there in one step.
pub fn link(target: &Path, link: &Path) -> Result<()> {
    if fs::read_link(link).is_ok_and(|current_target| current_target == target) {
        return Ok(());
    }
    let folder = make_parent(link)?;
    let temporary_link = tempfile::Builder::new().make_in(folder, |path| symlink(target, path));
    temporary_link.cannot("create", link)?.persist(link).cannot("create", link)
}

/// Makes `folder` exist and be empty, deleting whatever an interrupted attempt left there.
pub fn empty_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder).cannot("clear", folder)?;
    }
    fs::create_dir_all(folder).cannot("create", folder)
}

/// Converts a path to a string, or refuses it. Paths go into JSON records, which hold only Unicode.
pub fn utf8(path: &Path) -> Result<String> {
    match path.to_str() {
        Some(text) => Ok(text.to_owned()),
        None => Err(Error::invalid(format!("the path {} is not UTF-8", path.display())).help("rename it")),
    }
}

/// Opens a file for reading, but refuses pipes and devices, on which a read may never end.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

/// Feeds a whole regular file to `sink` piece by piece, and returns its length.
pub fn stream(path: &Path, mut sink: impl FnMut(&[u8])) -> Result<u64> {
    let mut file = open_regular(path).cannot("read", path)?;
    let mut buffer = vec![0; PIECE_BYTES];
    let mut length = 0;
    loop {
        let count = file.read(&mut buffer).cannot("read", path)?;
        if count == 0 {
            return Ok(length);
        }
        sink(&buffer[..count]);
        length += count as u64;
    }
}

/// Returns a file's SHA-256 and its size in bytes.
pub fn sha256(path: &Path) -> Result<(Sha256, u64)> {
    let mut hasher = sha2::Sha256::new();
    let size = stream(path, |bytes| hasher.update(bytes))?;
    Ok((hasher.into(), size))
}

/// Reads a whole regular file, and refuses one of more than `limit` bytes.
pub fn read_regular(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = open_regular(path)?;
    if file.metadata()?.len() > limit {
        return Err(io::Error::other("it is too large"));
    }
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// What changes when a file is written to or replaced. Reading it is much cheaper than hashing the file.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct FileVersion {
    device: u64,
    inode: u64,
    size: u64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
}

impl FileVersion {
    /// Returns `None` if the file is gone, or its metadata cannot be read.
    pub fn read(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        Some(Self {
            device: file.dev(),
            inode: file.ino(),
            size: file.len(),
            changed_seconds: file.ctime(),
            changed_nanoseconds: file.ctime_nsec(),
        })
    }
}
