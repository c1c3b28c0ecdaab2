//! Gives libFuzzer's input to the reader that `READER` names.
#![no_main]

use std::sync::LazyLock;

static READER: LazyLock<String> = LazyLock::new(|| std::env::var("READER").expect("set READER; see docs/limits.md"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| planbench::fuzzing::read(&READER, bytes));
