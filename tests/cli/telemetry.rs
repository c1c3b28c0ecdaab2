//! Telemetry: what `plan` samples from the engine's process and from the GPU while a launch runs.
//!
//! The processes are real. The GPU is `tests/fixtures/nvml.c`, which `plan` loads just as it would NVIDIA's library.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{ROOT, Sandbox, assert_warns, figure};

/// Compiles the stand-in for NVIDIA's library, and makes `plan` find it.
///
/// Its one GPU draws 300 W, and is in use by the process that the file `gpu.pid` names.
pub fn install_stand_in_gpu(sandbox: &mut Sandbox) {
    std::fs::create_dir(sandbox.path("driver")).unwrap();
    let source = format!("{ROOT}/tests/fixtures/nvml.c");
    let library = sandbox.path("driver/libnvidia-ml.so.1");
    let status = Command::new("cc").args(["-shared", "-fPIC", &source, "-o"]).arg(library).status();
    assert!(status.unwrap().success());
    for (name, path) in [("LD_LIBRARY_PATH", "driver"), ("NVML_PID", "gpu.pid")] {
        sandbox.set(name, sandbox.path(path).to_str().unwrap());
    }
}

/// Makes a sandbox whose engine holds the GPU while it reports one repetition of half a second and 10 tokens.
fn sandbox(phase: &str) -> Sandbox {
    let mut sandbox = Sandbox::with_stand_in(&format!(
        "phase \"p\" {{ launches 1; prompt-tokens 0; env STEP_NS=\"500000000\"; repetitions 1; telemetry-interval \"20ms\"; {phase} }}"
    ));
    sandbox.edit(
        "bin/llama-bench",
        "sleep 0.02",
        "echo $$ >gpu.pid; sleep 0.3; echo 'benchmark 1/1: generation run 1/1' >&2; sleep 0.8; rm gpu.pid",
    );
    install_stand_in_gpu(&mut sandbox);
    sandbox
}

/// Returns the summary of one series. The window is `launch` for the whole launch, or `measured` for its timed work.
fn series<'a>(case: &'a Value, window: &str, name: &str) -> &'a Value {
    &case["telemetry"][window]["series"][name]
}

#[test]
fn a_gpu_and_a_process_are_sampled_on_the_samples_clock() {
    let sandbox = sandbox("cooldown-below 50");
    let case = &sandbox.run(0)[0];
    for (gauge, mean) in [
        ("power_watts", 300.0),
        ("clock_mhz", 1500.0),
        ("utilization_percent", 99.0),
        ("memory_bytes", 8589934592.0),
        ("power_capped", 1.0),
        ("thermal_slowdown", 0.0),
        ("own_clients", 1.0),
        ("other_clients", 0.0),
    ] {
        let summary = series(case, "measured", &format!("nvidia.gpu0.{gauge}"));
        assert_eq!(summary["mean"].as_f64(), Some(mean), "{gauge}");
    }

    // The measured window is only a part of the launch, so it has fewer readings.
    let telemetry = &case["telemetry"];
    assert_eq!(telemetry["measured"]["seconds"], 0.5);
    assert!(telemetry["launch"]["seconds"].as_f64() > Some(1.1));
    let measured_readings = series(case, "measured", "process.rss_bytes")["n"].as_u64();
    let launch_readings = series(case, "launch", "process.rss_bytes")["n"].as_u64();
    assert!(measured_readings < launch_readings);

    for name in ["process.cpu_seconds_total", "process.major_faults_total", "memory.pss_bytes", "host.available_bytes"]
    {
        let summary = series(case, "launch", name);
        assert!(summary["coverage"].is_f64(), "{name}");
        assert!(summary["largest_gap_s"].is_f64(), "{name}");
    }

    // 300 W for half a second is 15 J for each of the 10 tokens. Where RAPL can be read, the CPUs add to that.
    let only_the_gpu_counts = telemetry["energy_sources"] == json!(["nvidia.gpu0.energy_joules_total"]);
    let joules = figure(case, "joules_per_token", "mean");
    assert!(joules > 13.0, "{joules}");
    if only_the_gpu_counts {
        assert!(joules < 17.0, "{joules}");
    }
    assert_eq!(only_the_gpu_counts, telemetry["absent"]["rapl"].is_string());

    let host = &sandbox.records("start")[0]["host"];
    let gpu = json!({
        "series": "nvidia.gpu0",
        "name": "Stand-in",
        "driver": "1.2.3",
        "memory_bytes": 1_u64 << 36,
        "power_limit_w": 350.0,
    });
    assert_eq!(host["gpus"][0], gpu);
    assert!(host["kernel"].is_string());
    assert!(host["cpu"].is_string());
    assert!(host["nodes"][0]["cores"].is_string());

    // The GPU starts at 90 °C and soon falls to 40 °C. The launch waited for that.
    assert!(sandbox.records("launch-start")[0]["cooldown"]["celsius"].as_f64() <= Some(50.0));
}

#[test]
fn a_hot_and_shared_gpu_is_a_warning_on_the_case() {
    let mut sandbox = sandbox("cooldown-below 50; cooldown-timeout \"100ms\"");
    sandbox.set("NVML_TROUBLE", "1");
    let case = &sandbox.run(0)[0];
    assert_warns(case, "throttled: nvidia.gpu0 was slowed by its temperature");
    assert_warns(case, "shared-gpu: another process used nvidia.gpu0");
    assert_warns(case, "not-cooled: a launch began above 50");
}

#[test]
fn a_gpu_without_memory_of_its_own_counts_if_it_becomes_busy_and_the_note_says_what_energy_covers() {
    let mut sandbox = sandbox("");
    sandbox.set("NVML_UNIFIED", "1");
    // The engine takes the GPU only once the idle GPU has been read.
    sandbox.edit("bin/llama-bench", "echo $$ >gpu.pid", "sleep 1; echo $$ >gpu.pid");
    let case = &sandbox.run(0)[0];
    let sources = case["telemetry"]["energy_sources"].as_array().unwrap();
    assert!(sources.contains(&json!("nvidia.gpu0.energy_joules_total")), "{sources:?}");
    assert!(figure(case, "joules_per_token", "mean") > 13.0);

    let covers_cpus = sources.len() > 1;
    let report = sandbox.plan("report out --caveats").exits(0).stdout;
    assert_eq!(report.contains("GPU boards and CPU packages"), covers_cpus, "{report}");
    assert_eq!(report.contains("the CPUs' counters cannot be read"), !covers_cpus, "{report}");
}

#[test]
fn busy_cpus_are_noticed_although_the_engine_is_hardly_ever_read() {
    // Between a launch's first reading and its last, which comes after the engine has ended, there is none.
    let sandbox = Sandbox::with_stand_in(
        r#"placement "first" cpus="spread"
        phase "p" { placement "first"; threads 1; launches 8; telemetry-interval "1h" }"#,
    );
    // The engine notes its CPU, and computes for a tenth of a second of CPU time.
    let work = r#"grep Cpus_allowed_list /proc/self/status | cut -f2 >cpu.new; mv cpu.new cpu
        python3 -c 'while __import__("time").process_time() < 0.1: pass'"#;
    sandbox.edit("bin/llama-bench", "sleep 0.02\necho", &format!("{work}\necho"));
    let mut run = sandbox.start_silently("run p.kdl --out out");
    sandbox.await_text("cpu", "\n");
    let mut rival = Command::new("taskset");
    rival.args(["-c", sandbox.read("cpu").trim(), "sh", "-c", "while :; do :; done"]);
    let mut rival = rival.spawn().unwrap();
    let status = run.wait();
    rival.kill().unwrap();
    rival.wait().unwrap();

    assert!(status.unwrap().success());
    assert_warns(&sandbox.cases("out")[0], "shared-cores: other processes used the engine's CPUs");
}

#[test]
fn the_page_draws_cpu_use_from_readings_that_are_close_together() {
    let sandbox = sandbox("");
    sandbox.run(0);
    sandbox.plan("report out --format html").exits(0).says("engine CPU (cores)");
}

#[test]
fn a_failing_sensor_is_recorded_and_fails_no_case() {
    let mut sandbox = sandbox("cooldown \"50ms\"");
    sandbox.set("NVML_LOST", "1");
    let case = &sandbox.run(0)[0];
    assert_eq!(case["telemetry"]["absent"]["nvidia"], "a GPU does not answer");
    assert!(case["telemetry"]["errors"]["nvidia"].as_u64() > Some(1));
    assert!(series(case, "launch", "nvidia.gpu0.power_watts").is_null());
    assert!(sandbox.records("launch-start")[0]["cooldown"]["waited_ns"].as_u64() >= Some(50_000_000));

    sandbox.remove_attachment(&sandbox.records("launch-end")[0]["files"]["telemetry"]);
    sandbox.plan("verify out").exits(3).says("missing: `telemetry`");
}

#[test]
fn notes_and_known_limits_are_in_the_record_and_the_report() {
    let sandbox = Sandbox::with_stand_in(
        "campaign \"c\" { note \"Fans at full.\" }\nphase \"p\" { launches 1; note \"Lid open.\" }",
    );
    sandbox
        .plan("run p.kdl --out out")
        .exits(0)
        .says("note: Fans at full.")
        .says("note: Lid open.")
        .says("single-launch");
    let start = &sandbox.records("start")[0];
    let report = sandbox.plan("report out --format json").json();
    assert_eq!(start["notes"][0], "Fans at full.");
    assert_eq!(start["limits"], report["limits"]);
    assert_eq!(report["cases"][0]["notes"][0], "Lid open.");
}
