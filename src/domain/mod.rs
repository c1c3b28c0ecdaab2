//! The shared vocabulary: digests, settings, samples, metric names and errors.
//! It uses no other module.

mod binding;
pub mod claim;
mod command;
mod cpuset;
mod digest;
mod error;
mod extractor;
pub mod files;
mod gates;
mod groups;
pub mod http;
pub mod metric;
mod observed;
mod outcome;
mod progress;
mod reading;
pub mod rounded;
pub mod rows;
mod sample;
mod seeded;
pub mod setting;
mod settings;
pub mod strict_json;
pub mod text;

pub use binding::{Binding, MemoryPolicy};
pub use command::{CommandLine, Extras, Reference, Word};
pub use cpuset::CpuSet;
pub use digest::{CaseId, Sha256};
pub use error::{Context, Error, Exit, Result};
pub use extractor::{Extractor, Pattern};
pub use gates::Gates;
pub use groups::grouped;
pub use observed::{Buffer, Observed};
pub use outcome::{CaseOutcome, Failure, FailureKind, Mismatch, Status, Warning};
pub use progress::Progress;
pub use reading::{Probe, Reading, Sensor};
pub use sample::{
    BenchTest, BenchTiming, CheckResult, ChunkTimes, CountedBy, Output, Request, Sample, SampleStatus, ServerTiming,
    ToolRun,
};
pub use seeded::Seeded;
pub use setting::{Setting, Workload};
pub use settings::{Settings, Value};

/// The version of the run, graph and manifest formats that this build writes.
pub const FORMAT: u32 = 1;

/// Refuses a file that a later release wrote.
pub fn check_format(path: &std::path::Path, format: u32) -> Result<()> {
    if format > FORMAT {
        let message = format!("{} has format {format}; this plan reads up to {FORMAT}", path.display());
        return Err(Error::undecided(message).help("upgrade plan"));
    }
    Ok(())
}
