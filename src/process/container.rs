//! What a program gets when it runs in a container, and the `docker run` command that provides it.
//!
//! Docker starts nothing but our supervisor, which is this binary, mounted with its libraries so that it runs in any
//! image. The supervisor connects to a socket of ours, and from then on does what it does outside a container. So the
//! program is bound, measured and ended like any other, and Docker never sees its command or its secrets.
//!
//! # In a container
//!
//! Each launch of an `image=` engine gets a new container. Docker starts only `plan`'s own supervisor in it, so
//! binding, telemetry and stopping work as for a process. The container ends when `plan` does, even after `kill -9`.
//!
//! - The program: Runs as your user, without the image's entry point or health check, and shares this machine's IPC.
//! - Files: The models, read-only and under their own paths; the plan's folder, read-only, as the working folder; and a
//!   scratch folder.
//! - Variables: The image's own, those that choose GPUs, and the plan's `env`. Docker is not shown secrets.
//! - The port: Published on 127.0.0.1 only. The server listens on 0.0.0.0 within the container, and a `custom` one must
//!   too.
//! - GPUs: All are offered, and `gpus` chooses among them. NVIDIA's need its container toolkit. This has not been tried
//!   on a GPU.
//!
//! The tool of a `command` workload runs in the container too, unless it calls the server. A command that a tuning
//! recommends is one for the container. The daemon must be on this machine, and neither rootless nor set to remap
//! users. A container has a cgroup of its own, so a Slurm job's limits do not reach it.
//!
//! On two shared vCPUs, `compare` held llama-server b9222 in a container against the same build outside it, over 7
//! pairs of launches on one thread. Decode differed by -0.5% (-2.7% to +1.9%), and prefill by +1.1% (-1.9% to +4.3%).
//! `load_s` includes starting the container, and rose from 0.24 to 0.58 s.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use nix::unistd::{getgid, getgroups, getuid};

use super::environment::{gpu_choice_environment, which};
use crate::format::MemoryPolicy;

/// The two names of this binary in a container. Each makes it do one job.
pub const SUPERVISOR_PATH: &str = "/.plan/supervisor";
pub const FILE_FINDER_PATH: &str = "/.plan/file-finder";

/// Every container of ours has this label.
pub const LABEL: &str = "planbench.supervised";

pub const SOCKET_PATH: &str = "/.plan/socket";
const LIBRARY_FOLDER: &str = "/.plan/lib";
const WORKING_FOLDER: &str = "/.plan/folder";

/// The devices of AMD's and Intel's GPUs. NVIDIA's are added by its container toolkit.
const GPU_DEVICES: [&str; 2] = ["/dev/kfd", "/dev/dri"];

/// The libraries of this binary, or why they are not known. The dynamic loader is among them.
static OWN_LIBRARIES: LazyLock<Result<Vec<PathBuf>, String>> =
    LazyLock::new(|| list_own_libraries().map_err(|cause| format!("cannot list plan's own libraries: {cause}")));

#[derive(Debug, Clone, Default)]
pub struct Container {
    /// The image's id on this machine. Unlike a tag, it cannot come to mean another image.
    pub image: String,
    /// The variables that are set over the image's own, before those of the plan.
    pub variables: BTreeMap<String, String>,
    /// The port to publish on loopback.
    pub port: Option<u16>,
    /// What is mounted, by its path in the container.
    mounts: BTreeMap<PathBuf, Mount>,
    /// Empty folders, which are mounted so that a path can pass through their parents with `..`.
    passages: BTreeSet<PathBuf>,
}

#[derive(Debug, Clone)]
struct Mount {
    source: PathBuf,
    access: MountAccess,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MountAccess {
    ReadOnly,
    Writable,
}

impl Container {
    pub fn of_image(image: String) -> Self {
        Self { image, ..Self::default() }
    }

    /// Returns what a program in the container inherits. Our own paths mean nothing there, but our choice of GPUs does.
    pub fn environment(&self) -> BTreeMap<String, String> {
        let mut variables = gpu_choice_environment();
        if !getuid().is_root() {
            // The image does not know our user, and so has no name or home for it.
            variables.extend([("USER".to_owned(), "plan".to_owned()), ("HOME".to_owned(), "/tmp".to_owned())]);
        }
        variables.extend(self.variables.clone());
        variables
    }

    /// Makes a file or a folder appear under the same path as on this machine.
    pub fn mount(&mut self, path: impl AsRef<Path>, access: MountAccess) {
        let mut target = PathBuf::new();
        for step in path.as_ref().components() {
            if step == Component::ParentDir {
                self.passages.insert(target.join(".plan"));
                target.pop();
            } else {
                target.push(step);
            }
        }
        self.mount_at(target, path.as_ref(), access);
    }

    /// Mounts a folder to run in, and returns its path there. Under its own path it could hide a part of the image.
    pub fn mount_working_folder(&mut self, folder: &str) -> String {
        self.mount_at(WORKING_FOLDER.into(), Path::new(folder), MountAccess::ReadOnly);
        WORKING_FOLDER.to_owned()
    }

    fn mount_at(&mut self, target: PathBuf, source: &Path, access: MountAccess) {
        // If the source is absent, Docker says so.
        let source = source.canonicalize().unwrap_or(source.to_owned());
        self.mounts.insert(target, Mount { source, access });
    }

    /// Returns the command that starts a supervisor in a new container, with `socket` for it to connect to.
    pub(super) fn docker_argv(&self, socket: &Path, memory: &MemoryPolicy) -> Result<Vec<String>, String> {
        let mut container = self.clone();
        container.mount_at(SOCKET_PATH.into(), socket, MountAccess::Writable);
        let own_program = std::env::current_exe().map_err(|cause| format!("cannot find plan's own file: {cause}"))?;
        for name in [SUPERVISOR_PATH, FILE_FINDER_PATH] {
            container.mount_at(name.into(), &own_program, MountAccess::ReadOnly);
        }
        for library in OWN_LIBRARIES.as_ref()? {
            container.mount_at(library_in_container(library), library, MountAccess::ReadOnly);
        }

        let mut options = container.options();
        if *memory != MemoryPolicy::Default {
            options.push("--cap-add=SYS_NICE".to_owned());
        }
        let mut supervisor = own_program_argv(SUPERVISOR_PATH)?;
        options.push(format!("--entrypoint={}", supervisor.remove(0)));
        Ok([vec!["docker".to_owned(), "run".to_owned()], options, vec![self.image.clone()], supervisor].concat())
    }

    fn options(&self) -> Vec<String> {
        let fixed = [
            "--rm",
            "--pull=never",
            // A health check would run beside the measurement.
            "--no-healthcheck",
            // Python engines need more shared memory than Docker's 64 MB.
            "--ipc=host",
            // SELinux would deny the mounts and the socket.
            "--security-opt=label=disable",
            // The image's library is not made for the supervisor's C library. `variables` gives it back to the program.
            "--env=LD_PRELOAD=",
        ];
        let mut options = fixed.map(str::to_owned).to_vec();
        options.push(format!("--label={LABEL}"));
        // As our own user, the program can be watched and paused, and what it writes can be deleted.
        options.push(format!("--user={}:{}", getuid(), getgid()));
        options.extend(getgroups().unwrap_or_default().iter().map(|group| format!("--group-add={group}")));
        options.extend(self.port.map(|port| format!("--publish=127.0.0.1:{port}:{port}")));
        options.extend(gpu_options(Path::new("/"), which("nvidia-container-runtime-hook").is_some()));
        options.extend(self.passages.iter().map(|path| format!("--mount=type=tmpfs,{}", mount_field("target", path))));
        options.extend(self.mounts.iter().map(|(target, mount)| mount.option(target)));
        options
    }
}

impl Mount {
    fn option(&self, target: &Path) -> String {
        let read_only = if self.access == MountAccess::ReadOnly { ",readonly" } else { "" };
        format!(
            "--mount=type=bind,{},{}{read_only}",
            mount_field("source", &self.source),
            mount_field("target", target)
        )
    }
}

/// Docker reads a mount as a row of CSV, so a path is quoted as a field of that.
fn mount_field(key: &str, path: &Path) -> String {
    format!("\"{key}={}\"", path.to_string_lossy().replace('"', "\"\""))
}

/// Offers every GPU, so that each keeps its number, and the same variables choose among them as for a process.
fn gpu_options(root: &Path, has_nvidia_toolkit: bool) -> Vec<String> {
    let exists = |device: &&str| root.join(device.trim_start_matches('/')).exists();
    let mut options = Vec::from_iter(GPU_DEVICES.into_iter().filter(exists).map(|device| format!("--device={device}")));
    if has_nvidia_toolkit && exists(&"/dev/nvidiactl") {
        options.push("--gpus=all".to_owned());
    }
    options
}

/// Returns the words that start this binary in a container, under one of its two names.
pub fn own_program_argv(name: &str) -> Result<Vec<String>, String> {
    let is_loader =
        |library: &&PathBuf| library.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-"));
    let Some(loader) = OWN_LIBRARIES.as_ref()?.iter().find(is_loader) else { return Ok(vec![name.to_owned()]) };
    let loader = library_in_container(loader).display().to_string();
    Ok([&loader, "--library-path", LIBRARY_FOLDER, name].map(str::to_owned).to_vec())
}

fn library_in_container(library: &Path) -> PathBuf {
    Path::new(LIBRARY_FOLDER).join(library.file_name().unwrap_or_default())
}

/// Has the dynamic loader list the libraries, as `ldd` does. A static binary has none.
fn list_own_libraries() -> io::Result<Vec<PathBuf>> {
    if cfg!(target_feature = "crt-static") {
        return Ok(Vec::new());
    }
    let listed = std::process::Command::new("/proc/self/exe").env("LD_TRACE_LOADED_OBJECTS", "1").output()?;
    Ok(String::from_utf8_lossy(&listed.stdout).lines().filter_map(library_in_ldd_line).collect())
}

/// Returns the path in a line such as `libggml.so => /opt/lib/libggml.so (0x7f3a…)`, or `None` if it has none.
pub fn library_in_ldd_line(line: &str) -> Option<PathBuf> {
    let (_name, found) = line.split_once(" => ").unwrap_or(("", line));
    let (path, _address) = found.trim_start().rsplit_once(" (")?;
    path.contains('/').then(|| path.into())
}

/// Prints those of this process's arguments that are files. An image need not have a shell to ask.
pub fn file_finder_main() -> io::Result<()> {
    for path in std::env::args().skip(1).filter(|path| Path::new(path).is_file()) {
        writeln!(io::stdout(), "{path}")?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_mounted_read_only_under_any_name_and_the_port_is_on_loopback() {
        let mut container = Container { port: Some(8123), ..Container::of_image("sha256:1".to_owned()) };
        container.mount("/absent/plans/../a,\"b\".gguf", MountAccess::ReadOnly);
        let options = container.options();
        let mount =
            r#"--mount=type=bind,"source=/absent/plans/../a,""b"".gguf","target=/absent/a,""b"".gguf",readonly"#;
        assert_eq!(options.last().unwrap(), mount);
        assert!(options.contains(&"--publish=127.0.0.1:8123:8123".to_owned()));
    }

    #[test]
    fn the_container_is_offered_the_gpus_that_the_machine_has() {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(gpu_options(root.path(), true), [""; 0]);
        for device in ["dev/dri", "dev/kfd", "dev/nvidiactl"] {
            std::fs::create_dir_all(root.path().join(device)).unwrap();
        }
        assert_eq!(gpu_options(root.path(), true), ["--device=/dev/kfd", "--device=/dev/dri", "--gpus=all"]);
        assert_eq!(gpu_options(root.path(), false).len(), 2);
    }
}
