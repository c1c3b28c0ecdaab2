//! The test vectors that the docs offer to other readers.

use std::process::Command;

use crate::support::{ROOT, Sandbox};

#[test]
fn plan_and_the_script_give_each_vector_its_verdict() {
    let sandbox = Sandbox::new();
    for line in include_str!("../../docs/vectors.jsonl").lines() {
        let vector: serde_json::Value = serde_json::from_str(line).unwrap();
        sandbox.write("out/records.jsonl", vector["records"].as_str().unwrap());
        let verdict = serde_json::from_str::<serde_json::Value>(&sandbox.plan("verify out --json").stdout).unwrap();
        assert_eq!(
            (&verdict["run_hash"], &verdict["fault"]["seq"]),
            (&vector["run_hash"], &vector["bad_record"]),
            "{line}"
        );

        let script = Command::new("python3").arg(format!("{ROOT}/docs/check_run.py")).arg(sandbox.path("out")).output();
        let printed = String::from_utf8(script.unwrap().stdout).unwrap();
        assert_eq!(
            printed.trim(),
            vector["run_hash"].as_str().filter(|_| vector["bad_record"].is_null()).unwrap_or(""),
            "{line}"
        );
    }
}
