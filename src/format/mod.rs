//! Every type that is stored in a run, a manifest or a golden, and the tables of setting and metric names.
//!
//! # Changing what is stored
//!
//! Whatever a release has stored must open in every later one. [The corpus](../tests/corpus/README.md) guards that.
//!
//! - Stored types live in `format`. Old forms are converted in memory, and files are never rewritten.
//! - A new field is optional, and is left out while it has its default. Otherwise case ids change.
//! - In a stored graph, an absent setting means what the first release did.
//! - A new setting, workload, source or policy goes into the [`requires`](records.md#versions) of runs that use it.
//!   `format/requires.rs` works that out from a frozen list of what format 1 had.
//! - The prose of prompts, the seeds, the answers of a policy and the readers of imports are formats too. Goldens hold
//!   the answers to those prompts, and `verify` replays the policy and parses an import again. Keep the old way for old
//!   runs, and give the new one a requirement of its own.
//! - `verify` compiles a run's plan, reads its logs and finds its mismatches again. Raise `RULES_VERSION` whenever one
//!   of those gives another result, or it will accuse older runs.
//!
//! `src/next_release/` exists only in unit tests. It adds a metric, a pin field and a policy, and runs as a later
//! release.

mod binding;
mod case;
mod case_id;
pub mod claim;
mod command;
mod cpuset;
pub mod dialect;
mod extractor;
mod figures;
mod gates;
pub mod golden;
mod graph;
mod host;
pub mod instruction_sets;
mod locations;
mod machine;
mod message;
pub mod metric;
pub mod model_names;
mod observed;
mod outcome;
pub mod packaged;
mod pins;
mod process_exit;
pub mod quality;
mod question;
mod reading;
mod records;
mod request;
mod requirement;
mod requires;
pub mod rounded;
mod sample;
mod schema;
pub mod seal;
pub mod setting;
mod settings;
mod statistic;
mod stored;
mod tuning;
mod value_list;
mod verdict;
mod version;

pub use binding::{Binding, MemoryPolicy};
pub use case::{BestOfChoice, BestOfRule, Candidate, Case, CaseConfig, CaseKey, RunningServer};
pub use case_id::CaseId;
pub use command::{CommandLine, Extras, Reference, Word};
pub use cpuset::CpuSet;
pub use dialect::Dialect;
pub use extractor::{Extractor, Pattern, ToolOutput};
pub use figures::{Figures, Requests, Stat};
pub use gates::Gates;
pub use graph::{Graph, GraphStep, StepAction, Unpinned};
pub use host::{GIB, Host, MemoryNode};
pub use locations::{LocalEngine, Locations};
pub use machine::{Gpu, Machine};
pub use message::{Message, ToolCall};
pub use metric::{ANALYSIS_VERSION, FIRST_ANALYSIS};
pub use model_names::gguf_models;
pub use observed::{Buffer, Observed};
pub use outcome::{CaseOutcome, Failure, FailureKind, Mismatch, Status, Warning};
pub use pins::{
    CUSTOM_KIND, CondaBuild, CustomFiles, DerivedFrom, EnginePin, FilePin, GitId, GitPin, HubPin, ImageBuild, ImagePin,
    InputName, ModelPin, PIN_SOURCES, Package, Pins, PypiBuild, PypiPackage, PypiPin, Recipe, RelativePath,
    ScriptTools, StoredPins, SuitePin, TracePin, entry_file,
};
pub use process_exit::ProcessExit;
pub use question::{CapacityBounds, CapacitySearch, Comparison, Contest, Lineup, Question, QuestionKind};
pub use reading::{Probe, Reading, Sensor, Sensors};
pub use records::{
    AddedCase, Answer, CaseCounts, CaseRequest, Checkpoint, CitedFiles, Claim, Commit, Cooldown, Eviction, GraphOrigin,
    ImportSource, ImportStart, Installment, Integrity, Interrupt, Label, LaunchEnd, LaunchId, LaunchStart, LevelVisit,
    Likeness, RankedCandidate, Record, RerunOrigin, Resume, ReviewStart, RunLabels, RunStart, Runner, Scores, Seal,
    Selection, Shard, Skip, StatedCapacity, StatedRatio, StatedWinner, Subset, Summary,
};
pub use request::{
    AnswerText, CHUNKS_BY_CHANCE, CheckResult, ChunkTimes, CountedBy, DecodeSpan, RequestSample, SAME_MOMENT_NS,
    ServerTiming, SetupCall,
};
pub use requirement::{Limit, Requirement};
pub use requires::{IMPORT_REQUIREMENT, PolicyName, is_setting_of_format_1, is_understood, required_features};
pub use sample::{BenchTest, BenchTiming, PrintedBytes, Sample, SampleStatus, ToolRun, Work};
pub use schema::schema;
pub use setting::{Setting, SettingScope, Workload};
pub use settings::{SettingValue, Settings};
pub use statistic::{FigureName, Statistic};
pub use stored::Stored;
pub use tuning::{Point, TunedAxis, TunedGroup, Tuning, TuningRole};
pub use verdict::Verdict;
pub use version::{
    GOLDEN_FORMAT, GRAPH_FORMAT, MANIFEST_FORMAT, NEWEST_RUN_FORMAT, PLAIN_RUN_FORMAT, RULES_VERSION,
    check_analysis_version, check_format,
};
