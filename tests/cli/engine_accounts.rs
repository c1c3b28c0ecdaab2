//! What `plan` makes of an engine's own account: the settings that it reports, its limits, and the cause of its death.
//!
//! The stand-in server repeats lines that the real engines log, or that their source shows them to log.

use serde_json::{Value, json};

use crate::servers::sandbox;
use crate::support::{Sandbox, assert_warns, named, words};

/// Runs the one case of `phase` on a stand-in that logs `log` as it starts. `plan` must exit with `code`.
#[track_caller]
fn case_with_log(phase: &str, log: &str, code: i32) -> Value {
    let sandbox = sandbox(phase);
    sandbox.write("start.log", format!("{log}\n"));
    sandbox.run(code).remove(0)
}

/// Runs the one case of `phase` on a stand-in that has `info` in its server info. `plan` must exit with `code`.
#[track_caller]
fn case_with_info(phase: &str, info: Value, code: i32) -> Value {
    let sandbox = sandbox(phase);
    sandbox.write("info.json", info.to_string());
    sandbox.run(code).remove(0)
}

/// Returns the one case of a stand-in that logs `start`, and then `death` as it fails in the way of `fault`.
#[track_caller]
fn case_that_died(fault: &str, start: &str, death: &str) -> Value {
    let sandbox = sandbox(&format!(r#"phase "p" {{ env FAULT="{fault}" }}"#));
    sandbox.write("start.log", format!("{start}\n"));
    sandbox.write("death.log", death);
    sandbox.run(1).remove(0)
}

/// Makes the server info of an SGLang that was asked for 3000 slots, and whose ranks have these limits.
fn info_with_limits(limits: &[u64]) -> Value {
    let mut ranks = Vec::new();
    for limit in limits {
        ranks.push(json!({"effective_max_running_requests_per_dp": limit}));
    }
    json!({"max_running_requests": 3000, "internal_states": ranks})
}

#[test]
fn sglangs_slots_are_those_that_its_ranks_really_have() {
    let phase = r#"phase "p" { engine "sglang"; slots 3000 }"#;
    assert_warns(&case_with_info(phase, info_with_limits(&[2048]), 1), "slots: asked for 3000, observed 2048");
    assert_warns(&case_with_info(phase, info_with_limits(&[1000, 1000]), 1), "slots: asked for 3000, observed 2000");
    // Ranks either divide the slots between them, or are replicas that each have them all.
    assert_eq!(case_with_info(phase, info_with_limits(&[1500, 1500]), 0)["observed"]["slots"], 3000);
    assert_eq!(case_with_info(phase, info_with_limits(&[3000, 3000]), 0)["observed"]["slots"], 3000);
    // An echo of the argument confirms nothing.
    assert_eq!(case_with_info(phase, info_with_limits(&[]), 0)["observed"]["slots"], Value::Null);
}

#[test]
fn a_depth_may_lose_one_block_of_the_size_that_the_engine_states() {
    let phase = |engine| format!(r#"phase "p" {{ engine "{engine}"; depth 200; env CACHED="128" }}"#);
    let sglang = case_with_info(&phase("sglang"), json!({"page_size": 128}), 0);
    assert_eq!(sglang["observed"]["cache-block-tokens"], 128);
    for line in [
        "Setting attention block size to 128 tokens to ensure that attention page size is >= mamba page size.",
        "Setting kv cache block size to 128 for FLASHMLA backend(s).",
        "non-default args: {'model': 'm', 'block_size': 128, 'mamba_block_size': 4096}",
    ] {
        assert_eq!(case_with_log(&phase("vllm"), line, 0)["observed"]["cache-block-tokens"], 128, "{line}");
    }
    let small_pages = case_with_info(&phase("sglang"), json!({"page_size": 1}), 1);
    assert_warns(&small_pages, "depth: asked for 200, observed 128 cached tokens");
}

#[test]
fn vllms_graph_mode_is_the_last_that_its_log_settles_on() {
    let phase = r#"phase "p" { graph-mode "full-and-piecewise" }"#;
    let config = "Initializing a V1 LLM engine (v0.35.0) with config: model='m', compilation_config={'mode': \
                  <CompilationMode.VLLM_COMPILE: 3>, 'cudagraph_mode': <CUDAGraphMode.FULL_AND_PIECEWISE: (2, 1)>}";
    assert_eq!(case_with_log(phase, config, 0)["observed"]["graph-mode"], "full-and-piecewise");
    for (line, mode) in [
        ("CUDAGraphMode.FULL_AND_PIECEWISE is not supported with spec-decode; setting cudagraph_mode=NONE", "none"),
        ("Setting cudagraph_mode to NONE. Hint: consider manually setting cudagraph_mode to FULL", "none"),
        ("Overriding cudagraph_mode from FULL_AND_PIECEWISE to PIECEWISE.", "piecewise"),
        ("Overriding cudagraph_mode to FULL_DECODE_ONLY.", "full-decode-only"),
        ("Cudagraph mode FULL_AND_PIECEWISE requires piecewise capture. Overriding to FULL.", "full"),
        ("DeepEP: Disabling CUDA Graphs since DeepEP high-throughput kernels are optimized for prefill", "none"),
    ] {
        let case = case_with_log(phase, &format!("{config}\n{line}"), 1);
        assert_warns(&case, &format!("graph-mode: asked for full-and-piecewise, observed {mode}\n"));
    }
}

#[test]
fn a_crash_is_blamed_on_the_exception_that_ended_the_server() {
    let quoted = "[2026-01-02 03:04:05] OpenAIServingResponses init failed (ModuleNotFoundError: No module named 'x')";
    let survived = "[2026-01-02 03:04:05] Ignoring: Traceback (most recent call last):\nImportError: optional";
    let death = "[2026-01-02 03:04:06 PID7] Scheduler hit an exception: Traceback (most recent call last):\n\
                 ModuleNotFoundError: No module named 'sgl_kernel'\n\nEOFError: the scheduler is gone";
    let case = case_that_died("die", &format!("{quoted}\n{survived}"), death);
    assert_warns(&case, "crash: ModuleNotFoundError: No module named 'sgl_kernel' (exit status 9)");

    let silent_death = case_that_died("die", &format!("{survived}\nINFO: Application startup complete.\n{quoted}"), "");
    assert_warns(&silent_death, "crash: exit status 9; its log ends");

    let bad_flag = case_that_died("load", quoted, "vllm serve: error: unrecognized arguments: --fast");
    assert_warns(&bad_flag, "load: serve: error: unrecognized arguments: --fast");
}

#[test]
fn an_exception_logged_as_a_warning_is_no_cause_and_a_lack_of_memory_always_is() {
    let warning = "(EngineCore pid=7) WARNING 01-02 03:04:05 [import_utils.py:417] ImportError: no deep_ep\r";
    let error = "(EngineCore pid=7) ERROR 01-02 03:04:06 [core.py:1100]";
    let case = case_that_died("load", warning, &format!("{error} ValueError: no such dtype\r\nRuntimeError: failed"));
    assert_warns(&case, "load: ValueError: no such dtype (exit status 1)");

    let death = format!("{error} RuntimeError: a worker died\r\n{error} torch.OutOfMemoryError: CUDA out of memory.");
    assert_warns(
        &case_that_died("load", warning, &death),
        "out-of-memory: torch.OutOfMemoryError: CUDA out of memory.",
    );
}

#[test]
fn a_server_gets_the_signal_to_stop_before_its_workers_do() {
    let sandbox = sandbox(r#"phase "p" { engine "sglang"; env FAULT="watchful" }"#);
    sandbox.run(0);
    assert_eq!(sandbox.records("launch-end")[0]["exit"]["code"], 0);
    assert_eq!(sandbox.processes(), 0);
}

#[test]
fn a_prompt_that_sglang_would_refuse_is_an_error_before_the_launch() {
    let phase = |engine, lengths| format!(r#"phase "p" {{ engine "{engine}"; context 64; {lengths} }}"#);
    for lengths in ["fill 1; gen-tokens 5", "depth 19; prompt-tokens 40"] {
        let refusal = sandbox(&phase("sglang", lengths)).plan("check p.kdl").exits(2);
        refusal.says("at most 58 tokens").says("has 59");
        sandbox(&phase("vllm", lengths)).plan("check p.kdl").exits(0);
    }
    sandbox(&phase("sglang", "fill 1; gen-tokens 6")).plan("check p.kdl").exits(0);
}

#[test]
fn vllm_finds_a_draft_model_whose_path_would_need_escaping_in_json() {
    let sandbox = sandbox(
        r##"model "small" path=#"a "small" \one"#
        phase "p" { draft-model "small"; draft-tokens 2 }"##,
    );
    sandbox.write(r#"a "small" \one/config.json"#, "{}");
    sandbox.write(r#"a "small" \one/draft.safetensors"#, "weights");
    sandbox.run(0);
    assert!(sandbox.attachment(&sandbox.records("launch-end")[0]["files"]["log"]).contains("draft.safetensors"));
}

#[test]
fn an_mtp_head_may_be_a_model_of_its_own() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "p.kdl",
        r#"engine "up" kind="llama.cpp" path="/up"
        engine "ik" kind="ik_llama.cpp" path="/ik"
        engine "vllm" kind="vllm" path="/vllm"
        engine "sglang" kind="sglang" path="/sglang"
        model "m" path="/m"
        model "head" path="/head"
        phase "p" {
            workload "synthetic"; engine "up" "ik" "vllm" "sglang"; model "m"
            speculative "mtp"; draft-model "head"; draft-tokens 2
        }"#,
    );
    let check = format!("check p.kdl --json --host {}/plans/hosts/dual-socket.kdl", crate::support::ROOT);
    let graph = sandbox.plan(&check).exits(0).json();
    for (engine, flags) in [
        ("up", "-md /head"),
        ("up", "--spec-type draft-mtp"),
        ("ik", "-md /head"),
        ("ik", "--spec-type mtp:n_max=2"),
        ("vllm", r#"{"model":"/head","method":"mtp","#),
        ("sglang", "--speculative-draft-model-path /head --speculative-algorithm NEXTN"),
    ] {
        let case = named(graph["cases"].as_array().unwrap(), &format!("p/engine={engine}"));
        assert!(words(&case["command"]).contains(flags), "{case}");
    }
}

/// Makes a sandbox whose engine `llama` is the stand-in as a llama-server of this kind, with the model `gguf`.
fn llama_server_sandbox(kind: &str, settings: &str) -> Sandbox {
    let sandbox = sandbox(&format!(
        r#"engine "llama" kind="{kind}" path="llama"
        model "gguf" path="m.bin"
        phase "p" {{ engine "llama"; model "gguf"; {settings} }}"#
    ));
    sandbox.write("m.bin", "weights");
    let help = "--spec-type none,draft-simple,draft-mtp";
    sandbox.script(
        "llama/llama-server",
        &format!("#!/bin/sh\necho '{help}'\nexec '{}' \"$@\"", sandbox.path("venv/bin/vllm").display()),
    );
    sandbox
}

#[test]
fn the_cache_of_a_built_in_mtp_head_is_not_taken_for_the_models() {
    let sandbox =
        llama_server_sandbox("llama.cpp", r#"speculative "mtp"; draft-tokens 2; kv-cache "q8_0"; args "-fa""#);
    sandbox.write(
        "start.log",
        "llama_kv_cache: size = 34.00 MiB, K (q8_0): 17.00 MiB, V (q8_0): 17.00 MiB\n\
         srv    load_model: creating MTP draft context against the target model 'm.bin'\n\
         llama_kv_cache: size = 4.00 MiB, K (f16): 2.00 MiB, V (f16): 2.00 MiB\n",
    );
    assert_eq!(sandbox.run(0)[0]["observed"]["kv-cache-k"], "q8_0");
}

#[test]
fn a_synthetic_run_on_ik_says_that_an_answer_can_end_early() {
    let sandbox = llama_server_sandbox("ik_llama.cpp", "");
    sandbox.plan("run p.kdl --out out").exits(0).says("Caveats: engine");
    sandbox.plan("report out --caveats").says("main end-of-text token");
}
