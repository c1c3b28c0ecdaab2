//! A build's backends and instruction sets are recorded and shown, with a warning if it leaves hardware unused.

use serde_json::{Value, json};

use crate::support::real::Real;
use crate::support::{Sandbox, assert_warns, named, warnings};
use crate::telemetry::install_stand_in_gpu;

/// Whether the machine of the run in `out` has an instruction set.
fn host_has(sandbox: &Sandbox, instruction_set: &str) -> bool {
    let start = &sandbox.records("start")[0];
    start["host"]["instruction_sets"].as_array().unwrap().contains(&json!(instruction_set))
}

#[test]
#[cfg(target_arch = "x86_64")]
fn real_builds_describe_themselves_and_one_without_avx2_is_named() {
    let real = Real::new(
        r#"phase "bench" { workload "bench"; engine "new" "old"; prompt-tokens 0; gen-tokens 1 }
        phase "served" {
            workload "synthetic"; engine "new" "ollama"; context 256; prompt-tokens 16; gen-tokens 2; warmup 0
        }"#,
    );
    let printed = real.plan("run p.kdl --out out --locked").exits(0).stdout;
    let cases = real.cases("out");
    let has_avx2 = std::fs::read_to_string("/proc/cpuinfo").unwrap().contains(" avx2");
    assert_eq!(host_has(&real, "AVX2"), has_avx2);

    // conda-forge builds llama.cpp for any x86 CPU.
    for name in ["bench/engine=new", "bench/engine=old", "served/engine=new"] {
        let case = named(&cases, name);
        assert_eq!(case["observed"]["backends"], json!(["CPU", "BLAS"]), "{name}");
        assert_eq!(case["observed"]["instruction-sets"], json!(["SSE3"]), "{name}");
        assert_eq!(warnings(case).contains("does not use this CPU's AVX, AVX2"), has_avx2, "{name}");
    }
    // Ollama has a library for each generation of CPU, and picks the best.
    let ollama = named(&cases, "served/engine=ollama");
    assert_eq!(ollama["observed"]["instruction-sets"].as_array().unwrap().contains(&json!("AVX2")), has_avx2);
    assert!(!warnings(ollama).contains("unused-instructions"), "{}", warnings(ollama));

    let line = "; backends CPU BLAS; instruction sets SSE3";
    assert!(printed.contains(line), "{printed}");
    for format in ["md", "html"] {
        real.plan(&format!("report out --format {format}")).exits(0).says(line).says("the CPU has SSE3");
    }
}

/// Makes a sandbox whose llama-bench names its backends, and puts no layer on a GPU. Its llama-server says that the
/// build uses no instruction set, and counts its calls in the file `bin/calls`.
fn describing_build(backends: &str, phases: &str) -> Sandbox {
    let sandbox = Sandbox::with_stand_in(phases);
    sandbox.edit("bin/llama-bench", r#""avg_ts":1"#, &format!(r#""backends":"{backends}""#));
    sandbox.edit("bin/llama-bench", "\nrow() {", "\necho 'x: offloaded 0/31 layers to GPU' >&2\nrow() {");
    let server = r#"#!/bin/sh
[ "$1" != --host ] || echo called >>"$(dirname "$0")/calls"
echo 'system_info: n_threads = 2 / 2 | CPU : OPENMP = 1 | ' >&2
exit 1"#;
    sandbox.script("bin/llama-server", server);
    sandbox
}

#[test]
fn a_build_is_asked_once_and_stays_unknown_if_it_cannot_be() {
    let sandbox = describing_build("CPU", r#"phase "p" { threads 1 2 }"#);
    for case in sandbox.run(0) {
        assert_eq!(case["observed"]["instruction-sets"], json!([]));
        assert_warns(&case, "unused-instructions: engine `e` does not use this CPU's");
        assert_warns(&case, "GGML_NATIVE=ON");
    }
    assert_eq!(sandbox.read("bin/calls"), "called\n");

    let sandbox = describing_build("CPU", r#"phase "p" {}"#);
    sandbox.tool("rm bin/llama-server");
    assert!(!warnings(&sandbox.run(0)[0]).contains("unused-instructions"));
    sandbox.plan("report out").exits(0).says("; backends CPU; instruction sets unknown");
}

#[test]
fn a_gpu_that_gets_no_layer_is_a_warning_unless_the_plan_asks_for_that() {
    for (backends, advice) in [("BLAS", "it reports no GPU backend"), ("CUDA", "set `gpu-layers \"all\"`")] {
        let phase = r#"phase "p" { launches 1; case "open" {}; case "cpu" { gpu-layers 0 } }"#;
        let mut sandbox = describing_build(backends, phase);
        install_stand_in_gpu(&mut sandbox);
        let cases = sandbox.run(0);
        assert_warns(named(&cases, "p/open"), "unused-gpu: engine `e` put no layer on a GPU");
        assert_warns(named(&cases, "p/open"), advice);
        assert!(!warnings(named(&cases, "p/cpu")).contains("unused-gpu"));
    }
}

#[test]
fn a_golden_that_knows_no_instruction_sets_passes_and_shows_no_change() {
    let sandbox = describing_build("CPU", r#"phase "p" {}"#);
    sandbox.run(0);
    sandbox.plan("bless out --to golden.json").exits(0);
    let mut golden = sandbox.json("golden.json");
    let forget = |object: &mut Value, field: &str| object.as_object_mut().unwrap().remove(field).expect(field);
    forget(&mut golden["host"], "instruction_sets");
    forget(&mut golden["cases"][0]["observed"], "instruction-sets");
    forget(&mut golden["cases"][0]["observed"], "backends");
    sandbox.write("golden.json", golden.to_string());
    let diff = sandbox.plan("diff golden.json out --format json").exits(0).json();
    assert_eq!(diff["changes"], json!([]));
}
