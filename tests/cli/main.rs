//! Tests of the `plan` binary, one file for each command or concern.

mod check;
mod diagnostics;
mod docs;
mod hub;
mod lock;
mod real_bench;
mod real_served;
mod run;
mod served;
mod servers;
mod suites;
mod support;
mod verify;
