//! The bench workload on two real builds of llama.cpp.

use serde_json::{Value, json};

use crate::support::real::Real;
use crate::support::{figure, named, warnings, words};

#[test]
fn two_builds_do_what_the_plan_asks_and_say_so() {
    let real = Real::new(
        r#"phase "p" {
            workload "bench"; engine "new" "old"; placement "first"; prompt-tokens 16; gen-tokens 4
            case "a" { flash-attention "on"; kv-cache "q8_0"; load-mode "none"; depth 8 }
            case "b" { flash-attention "off"; load-mode "mmap"; gpu-layers 0; warmup 0 }
        }"#,
    );
    real.plan("run p.kdl --out out --locked").exits(0);
    let cases = real.cases("out");
    for engine in ["new", "old"] {
        let seen = |label| {
            let observed = &named(&cases, &format!("p/{label}/engine={engine}"))["observed"];
            json!([
                observed["flash-attention"],
                observed["kv-cache-v"],
                observed["mmap"],
                observed["threads"],
                observed["gpu-layers"]
            ])
        };
        assert_eq!(seen("a"), json!([true, "q8_0", false, 1, 0]));
        assert_eq!(seen("b"), json!([false, "f16", true, 1, 0]));
    }
    for (start, end) in real.records("launch-start").iter().zip(real.records("launch-end")) {
        // These builds would read `-fa on` as off.
        assert!(!words(&start["argv"]).contains("-fa o"));
        let case = cases.iter().find(|case| case["id"] == start["cases"][0]).unwrap();
        assert!(case["observed"]["cpus"].as_str().unwrap().parse::<u32>().is_ok(), "one thread gets one core");
        assert!(case["observed"]["memory"].as_str().unwrap().starts_with("interleave:"));
        let rows: Value = serde_json::from_str(&real.attachment(&end["files"]["stdout"])).unwrap();
        for (row, metric) in [(0, "prefill_tok_s"), (1, "decode_tok_s")] {
            let own = rows[row]["avg_ts"].as_f64().unwrap();
            assert!((figure(case, metric, "mean") / own - 1.0).abs() < 1e-5, "{metric} is not llama-bench's {own}");
        }
    }
    assert!(real.records("sample").iter().all(|sample| sample["bench"]["start_ns"].is_u64()));
}

#[test]
fn each_build_is_held_to_its_own_dialect() {
    let real = Real::new(r#"phase "p" { workload "bench"; engine "new" "old"; load-mode "dio"; cpu-expert-layers 2 }"#);
    let refused =
        real.plan("check p.kdl").exits(2).says("engine `old` cannot honour `load-mode`").says("has no -ncmoe");
    assert!(!refused.stderr.contains("engine `new`"));

    // The fixture's dialects are what a fresh probe finds.
    let mut manifest = real.json("p.manifest.json");
    real.plan("lock p.kdl --update old").exits(0);
    let dialect = |manifest: &mut Value| manifest["engines"]["old"]["platforms"]["linux-64"]["dialect"].take();
    assert_eq!(dialect(&mut real.json("p.manifest.json")), dialect(&mut manifest));
}

#[test]
fn a_broken_model_and_a_missing_gpu_are_recorded_and_the_campaign_goes_on() {
    let real = Real::new(
        r#"model "junk" path="junk.gguf"
        phase "p" {
            workload "bench"; engine "new"; prompt-tokens 0; gen-tokens 2
            case "junk" { model "junk" }
            case "gpu" { gpu-layers 10 }
            case "fine" {}
        }"#,
    );
    real.write("junk.gguf", "not a model at all");
    let cases = real.run(1);
    assert_eq!(named(&cases, "p/junk")["status"], "failed");
    assert!(warnings(named(&cases, "p/junk")).contains("invalid magic"), "{}", warnings(named(&cases, "p/junk")));
    assert_eq!(named(&cases, "p/gpu")["status"], "mismatch");
    assert_eq!(named(&cases, "p/fine")["status"], "ok");
}

#[test]
fn a_changed_byte_of_a_real_library_stops_the_run() {
    let real = Real::new(r#"phase "p" { workload "bench"; engine "new"; prompt-tokens 0; gen-tokens 1 }"#);
    real.run(0);
    let programs = real.records("launch-start")[0]["references"]["programs"].as_str().unwrap().to_owned();
    let prefix = std::path::Path::new(&programs).parent().unwrap();

    // A local build: the program and its libraries, of which only one is a copy.
    std::fs::create_dir_all(real.path("build/lib")).unwrap();
    real.script("build/bin/llama-bench", "");
    std::fs::copy(prefix.join("bin/llama-bench"), real.path("build/bin/llama-bench")).unwrap();
    for entry in prefix
        .join("lib")
        .read_dir()
        .unwrap()
        .flatten()
        .filter(|entry| !entry.file_name().to_str().unwrap().starts_with("libggml-cpu"))
    {
        std::os::unix::fs::symlink(entry.path(), real.path("build/lib").join(entry.file_name())).unwrap();
    }
    let mut library = std::fs::read(prefix.join("lib/libggml-cpu.so.0")).unwrap();
    real.write("build/lib/libggml-cpu.so.0", &library);
    real.edit(
        "p.kdl",
        r#"phase "p" { workload "bench"; engine "new""#,
        "engine \"mine\" kind=\"llama.cpp\" path=\"build/bin\"\nphase \"p\" { workload \"bench\"; engine \"mine\"",
    );
    real.plan("run p.kdl --out first").exits(0);

    let before = crate::support::sha256(&library);
    *library.last_mut().unwrap() ^= 1;
    real.write("build/lib/libggml-cpu.so.0", &library);
    real.plan("run p.kdl --out second")
        .exits(1)
        .says("libggml-cpu.so.0")
        .says(&before)
        .says(&crate::support::sha256(&library));
    assert!(!real.path("second").exists());
}

#[test]
fn a_changed_byte_of_a_conda_environment_stops_the_run() {
    let mut real = Real::new(
        r#"model "small" path="small.txt"
        model "packed" from="small" script="pack.sh" { tools "zstd" }
        phase "p" { workload "bench"; engine "new"; model "packed" }"#,
    );
    let own_cache = real.path("cache");
    real.set("PLAN_CACHE", own_cache.to_str().unwrap());
    let plan = real.read("p.kdl");
    real.write("p.kdl", &plan[plan.find("model \"small\"").unwrap()..plan.find("phase").unwrap()]);
    real.write("small.txt", "text");
    real.write("pack.sh", r#"command -v zstd | grep -q /conda/ && zstd -c "$1" >"$2""#);
    real.plan("lock p.kdl").exits(0);

    let prefix = own_cache.join("conda").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(prefix.join("include/zstd.h"), "changed").unwrap();
    real.plan("lock p.kdl --update packed")
        .exits(1)
        .says("include/zstd.h does not match its pin")
        .says(&crate::support::sha256("changed"));
}
