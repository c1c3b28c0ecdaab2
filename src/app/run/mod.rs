//! `plan run`: measuring a plan's cases on this machine, or submitting them to Slurm.

mod command;
mod local;
mod needed_inputs;
mod options;
mod sbatch;
mod slurm;
mod subset;

pub use command::{RunOutcome, run, run_written_plan};
pub use options::{RunOptions, RunPlace, ShardNumber};
