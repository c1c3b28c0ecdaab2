//! Pins, as manifests and graphs store them. A pin says exactly which bytes an engine, a model or a suite is.
//!
//! A field that is added to a pin must be left out of the JSON while it has its default. Otherwise every case id
//! changes, because an id includes the digests of the case's pins.
//!
//! # What is pinned
//!
//! - Hub model: Repository, commit, licence, and each file's size and SHA-256. Locking downloads only files outside
//!   LFS.
//! - Local model: Each file's size and SHA-256.
//! - Derived model: The recipe (type, engine and importance matrix, or script digest, command and tools), its inputs'
//!   digests, and the files made. Locking makes it.
//! - Conda engine: Channel and specs; for each platform, version, flag dialect, and each package's file name, size and
//!   SHA-256. Locking installs it.
//! - PyPI engine: The requirements; for each platform, version, dialect, the version of Python, and each package's
//!   name, version and the SHA-256 of one file: of compiled wheels, that for the oldest glibc. Locking installs it.
//! - Image engine: The name; for each platform, version, dialect, the folder of programs, and the image's digest in its
//!   registry, or its id if it is in none.
//! - Local engine: Version, dialect, and the SHA-256 of its programs, its own libraries and any linked from outside
//!   `/lib*` and `/usr/lib*`.
//! - Local vLLM or SGLang: Also one digest for each Python package, over the files that its `RECORD` lists.
//! - Custom engine: The SHA-256 of [its program and its `files`](engines.md#a-server-of-your-own).
//! - Git engine: Repository, revision, commit, build line, version and dialect. Locking builds it. Two builds may
//!   differ, so each run records the digests of its own.
//! - Suite: The number of tasks, and the SHA-256 of their normalised JSON lines with prompt files read in. The first
//!   release left out `tools`, `max_tokens` and `turns`, so a suite with those needs a new pin.
//! - Trace: The number of requests, and the SHA-256 of their normalised JSON lines.
//! - Text: The SHA-256 of the text that a `quality` case scores.
//!
//! Only the pins of git engines and images hold an address. A running server and its models cannot be pinned.
//!
//! A tag that now stands for another image is a mismatch, and the error says how to get the pinned one back. The
//! registry is asked only for an image that Docker lacks, and by `plan lock --update`.
//!
//! `plan` installs conda packages itself, and trusts the system's certificates. From `.condarc` and `.mambarc`, in
//! their usual places, it takes `channel_alias`, `custom_channels`, `custom_multichannels`, `default_channels`, the
//! first of `mirrored_channels`, `proxy_servers` and `ssl_verify`. A login may stand in such an address, or in
//! `~/.netrc`. Tokens that a conda client has stored by logging in are not read.

mod collection;
mod custom;
mod engine;
mod file;
mod input_name;
mod model;
mod stored;

pub use collection::{PIN_SOURCES, Pins, SuitePin, TracePin};
pub use custom::{CUSTOM_KIND, CustomFiles};
pub use engine::{CondaBuild, EnginePin, GitPin, ImageBuild, ImagePin, PypiBuild, PypiPackage, PypiPin};
pub use file::{FilePin, GitId, Package, RelativePath};
pub use input_name::InputName;
pub use model::{DerivedFrom, HubPin, ModelPin, Recipe, ScriptTools, entry_file};
pub use stored::StoredPins;
