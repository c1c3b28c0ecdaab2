//! Tests of the `plan` binary, one file for each command or concern.

mod archive;
mod best_of;
mod check;
mod command;
mod diagnostics;
mod docs;
mod golden;
mod hub;
mod lock;
mod published;
mod real_bench;
mod real_served;
mod rerun;
mod review;
mod run;
mod served;
mod servers;
mod sign;
mod suites;
mod support;
mod telemetry;
mod verify;
