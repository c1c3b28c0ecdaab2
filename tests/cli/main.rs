//! Tests of the `plan` binary, one file for each command or concern.

mod check;
mod diagnostics;
mod docs;
mod hub;
mod lock;
mod real_bench;
mod run;
mod support;
mod verify;
