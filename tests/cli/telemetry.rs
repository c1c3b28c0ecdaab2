//! Telemetry of real processes, and NVML through its real loading path against a stand-in library.

use serde_json::{Value, json};

use crate::support::{ROOT, Sandbox, figure, warnings};

/// An engine that announces a repetition of half a second and 10 tokens, and holds the GPU meanwhile.
fn sandbox(phase: &str) -> Sandbox {
    let mut sandbox = Sandbox::with_stand_in(&format!(
        "phase \"p\" {{ launches 1; prompt-tokens 0; env STEP_NS=\"500000000\"; repetitions 1; telemetry-interval \"20ms\"; {phase} }}"
    ));
    sandbox.edit(
        "bin/llama-bench",
        "sleep 0.02",
        "echo $$ >gpu.pid; sleep 0.3; echo 'benchmark 1/1: generation run 1/1' >&2; sleep 0.8; rm gpu.pid",
    );
    std::fs::create_dir(sandbox.path("driver")).unwrap();
    let mut compiler = std::process::Command::new("cc");
    compiler
        .args(["-shared", "-fPIC", &format!("{ROOT}/tests/fixtures/nvml.c"), "-o"])
        .arg(sandbox.path("driver/libnvidia-ml.so.1"));
    assert!(compiler.status().unwrap().success());
    for (name, path) in [("LD_LIBRARY_PATH", "driver"), ("NVML_PID", "gpu.pid")] {
        sandbox.set(name, sandbox.path(path).to_str().unwrap());
    }
    sandbox
}

fn series<'a>(case: &'a Value, window: &str, name: &str) -> &'a Value {
    &case["telemetry"][window]["series"][name]
}

#[test]
fn a_gpu_and_a_process_are_sampled_on_the_samples_clock() {
    let sandbox = sandbox("cooldown-below 50");
    let case = &sandbox.run(0)[0];
    let gauges = [
        "power_watts",
        "clock_mhz",
        "utilization_percent",
        "memory_bytes",
        "power_capped",
        "thermal_slowdown",
        "own_clients",
        "other_clients",
    ];
    assert_eq!(
        gauges.map(|name| series(case, "measured", &format!("nvidia.gpu0.{name}"))["mean"].as_f64()),
        [300.0, 1500.0, 99.0, 8589934592.0, 1.0, 0.0, 1.0, 0.0].map(Some)
    );
    assert!(
        case["telemetry"]["measured"]["seconds"] == 0.5 && case["telemetry"]["launch"]["seconds"].as_f64() > Some(1.1)
    );
    assert!(
        series(case, "measured", "process.rss_bytes")["n"].as_u64()
            < series(case, "launch", "process.rss_bytes")["n"].as_u64()
    );
    for name in ["process.cpu_seconds_total", "process.major_faults_total", "memory.pss_bytes", "host.available_bytes"]
    {
        assert!(
            series(case, "launch", name)["coverage"].is_f64() && series(case, "launch", name)["largest_gap_s"].is_f64(),
            "{name}"
        );
    }
    // 300 W for half a second, over 10 tokens. Where RAPL can be read, the CPUs add to it.
    let alone = case["telemetry"]["energy_sources"] == json!(["nvidia.gpu0.energy_joules_total"]);
    let joules = figure(case, "joules_per_token", "mean");
    assert!(joules > 13.0 && (joules < 17.0 || !alone), "{joules}");
    assert_eq!(alone, case["telemetry"]["absent"]["rapl"].is_string());

    let host = &sandbox.records("start")[0]["host"];
    assert_eq!(
        host["gpus"][0],
        json!({"series": "nvidia.gpu0", "name": "Stand-in", "driver": "1.2.3", "memory_bytes": 1_u64 << 36, "power_limit_w": 350.0})
    );
    assert!(host["kernel"].is_string() && host["cpu"].is_string() && host["nodes"][0]["cores"].is_string());
    assert!(sandbox.records("launch-start")[0]["cooldown"]["celsius"].as_f64() <= Some(50.0));
}

#[test]
fn a_hot_and_shared_gpu_is_a_warning_on_the_case() {
    let mut sandbox = sandbox("cooldown-below 50; cooldown-timeout \"100ms\"");
    sandbox.set("NVML_TROUBLE", "1");
    let said = warnings(&sandbox.run(0)[0]);
    for warning in [
        "throttled: nvidia.gpu0 was slowed by its temperature",
        "shared-gpu: another process used nvidia.gpu0",
        "not-cooled: a launch began above 50",
    ] {
        assert!(said.contains(warning), "{said}");
    }
}

#[test]
fn a_failing_sensor_is_recorded_and_fails_no_case() {
    let mut sandbox = sandbox("cooldown \"50ms\"");
    sandbox.set("NVML_LOST", "1");
    let case = &sandbox.run(0)[0];
    assert_eq!(case["telemetry"]["absent"]["nvidia"], "a GPU does not answer");
    assert!(
        case["telemetry"]["errors"]["nvidia"].as_u64() > Some(1)
            && series(case, "launch", "nvidia.gpu0.power_watts").is_null()
    );
    assert!(sandbox.records("launch-start")[0]["cooldown"]["waited_ns"].as_u64() >= Some(50_000_000));

    std::fs::remove_file(
        sandbox.path(&Sandbox::attachment_path(&sandbox.records("launch-end")[0]["files"]["telemetry"])),
    )
    .unwrap();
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
        .says("limit: A case with one launch has no error bar.");
    let (start, report) = (&sandbox.records("start")[0], sandbox.plan("report out --format json").json());
    assert!(
        start["notes"][0] == "Fans at full."
            && start["limits"] == report["limits"]
            && report["cases"][0]["notes"][0] == "Lid open."
    );
}
