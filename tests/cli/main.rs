//! Tests that run the `plan` binary as a user would, with one file for each command or concern.
//!
//! Start with `support`. Its `Sandbox` is a temporary folder to run `plan` in. Most tests measure a stand-in, the
//! script `tests/fixtures/llama-bench.sh`, which prints made-up timings in the format of llama-bench. The variable
//! `STEP_NS` sets how slow the stand-in is, and `FAULT` makes it fail.
//!
//! By convention, a sandbox's plan is `p.kdl` and its run is the folder `out`. `plan` exits with 0 if all is well,
//! 1 for a finding such as a failed case, 2 for bad usage or input, and 3 when it cannot decide.

mod archive;
mod audit;
mod bench;
mod best_of;
mod bisect;
mod builds;
mod capacity;
mod check;
mod checkpoints;
mod command;
mod compare;
mod conda;
mod connections;
mod contradictions;
mod conversations;
mod corpus;
mod custom_engine;
mod devices;
mod diagnostics;
mod docs;
mod engine_accounts;
mod failures;
mod git_engine;
mod golden;
mod guides;
mod headlines;
mod history;
mod hub;
mod import;
mod import_found;
mod init;
mod layout;
mod load;
mod lock;
mod manners;
mod mutations;
mod ollama;
mod pictures;
mod prompt_cache;
mod published;
mod quality;
mod question;
mod real_bench;
mod real_quality;
mod real_served;
mod real_traffic;
mod real_tune;
mod reference;
mod report;
mod rerun;
mod resume;
mod review;
mod run;
mod secrets;
mod served;
mod server_access;
mod servers;
mod shards;
mod sign;
mod slurm;
mod sources;
mod streams;
mod suites;
mod support;
mod telemetry;
mod token_counts;
mod traces;
mod travel;
mod tune;
mod turns;
mod vectors;
mod verify;
