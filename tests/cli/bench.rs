//! `plan bench`, llama-bench's flags, and lists and ranges as people type them.

use serde_json::{Value, json};

use crate::init::GGUF;
use crate::support::http::Server;
use crate::support::real::Real;
use crate::support::{NEW_HELP, Sandbox, figure, words};

/// The flags of llama-bench commands in public issues and READMEs, after the model.
const PUBLIC_FLAGS: [&str; 20] = [
    "-t 8 -ngl 99 -p 128 -n 128 -ub 128 -mmp 0",
    "-p 0 -n 1024 -r 1 -t 5 -ngl 99 -dev HTP0 --load-mode none",
    "-p 512,4096 -n 128 -ub 512,2048 -fa 1 -r 3",
    "-n 128 -d 0 -r 3 -o json",
    "-ngl 999",
    "-p 512 -n 128 -t 4",
    "-mmp 0 -ngl 99 -fa on -p 512 -n 64 -r 1",
    "-t 96 -fa 1 -p 0 -n 64 -r 30",
    "-t 8 -p 128,256,512,1024,2048 -n 32,64 -r 3 -ngl 0",
    "-m other.gguf -p 0 -n 128,256,512",
    "-ngl 999 -sm layer -p 512 -n 128 -r 2 -fa 0",
    "-p 3968",
    "-ngl 29",
    "-p 64000 -n 128",
    "--n-gpu-layers 99 -p 512 -n 128 -r 3",
    "-ngl 99 -fa 1 -p 512 -n 128 -d 0,4096,8192 -r 5",
    "-ngl 99 -fa 1 -ctk q8_0 -ctv q8_0 -p 512,2048 -n 128",
    "-ngl 10,20,30,31,32,33,34,35",
    "-ngl 99 -fa on -ctk q8_0 -ctv q8_0 -p 512 -n 128 -b 512 -ub 512 --no-warmup -r 1 -o json -d 4096",
    "-p 128,512,2048 -n 0,16,128 -t 4,8 -ngl 0,32,99",
];

fn sandbox() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.stand_in("bin", NEW_HELP);
    sandbox.prepend_to_path("bin");
    sandbox.write("m.gguf", GGUF);
    sandbox.write("other.gguf", GGUF);
    sandbox
}

/// Returns what `plan check` makes of the plan that `plan bench` writes for these flags.
fn cases_for(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    sandbox.write("p.kdl", sandbox.plan(&format!("bench -m m.gguf {flags} --print")).exits(0).stdout);
    sandbox.plan("check p.kdl --json").exits(0).json()["cases"].as_array().cloned().unwrap()
}

#[test]
fn the_table_has_a_row_for_each_test_which_shows_after_its_first_launch_and_the_run_verifies() {
    let sandbox = sandbox();
    let outcome = sandbox.plan("bench m.gguf -d 0-1k+1k -nkvo 0,1 -p 0 --launches 2 --out out").exits(0).says("1 of 2");
    let table =
        Vec::from_iter(outcome.stdout.lines().filter(|line| line.starts_with("-nkvo ") && line.contains("  tg128")));
    assert_eq!(table.len(), 4);
    assert!(table[3].starts_with("-nkvo 1  tg128 @ d1024  128.0 ± 0.0"), "{}", outcome.stdout);
    for start in ["model     m, 24 B", "build     llama.cpp", "machine   "] {
        assert!(outcome.stdout.lines().any(|line| line.starts_with(start)), "{}", outcome.stdout);
    }
    sandbox.plan("verify out").exits(0);

    sandbox.plan("bench m.gguf").exits(0).says("pp512  512.0").says("tg128  128.0");
    sandbox.plan("report").exits(0).says("pp512 tok/s");
}

#[test]
fn commands_from_public_posts_compile_unchanged_or_name_the_flag_that_is_not_supported() {
    let sandbox = sandbox();
    for flags in PUBLIC_FLAGS {
        assert!(!cases_for(&sandbox, flags).is_empty(), "{flags}");
    }
    // A comma parts two tests, so the author of this one meant 0.5/0.5.
    sandbox.plan("bench -m m.gguf -ngl 99 -ts 0.5,0.5").exits(2).says("`tensor-split` lists `0.5` twice");
    sandbox.plan("bench -m m.gguf -pg 512,32").exits(2).says("-pg is not supported");
    sandbox.plan("bench -m m.gguf --no-warmup -o jsonl").exits(2).says("-o jsonl is not supported");
}

#[test]
fn each_flag_reaches_llama_bench_with_its_value() {
    let sandbox = sandbox();
    let flags = "-t 2 -b 64 -ub 32 -fa 1 -ctk q8_0 -ctv q4_0 -d 16 -r 2 -mmp 0 -ngl 0 --prio 1 -p 8 -n 0";
    sandbox.plan(&format!("bench -m m.gguf {flags} --launches 1 --out out")).exits(0);
    let command = words(&sandbox.records("launch-start")[0]["argv"]);
    let expected = "-t 2,-b 64,-ub 32,-fa on,-ctk q8_0,-ctv q4_0,-d 16,-r 2,-lm none,-ngl 0,--prio 1,-p 8,-n 0";
    for flag in expected.split(',') {
        assert!(command.contains(flag), "{flag} is not in {command}");
    }
}

#[test]
fn flags_combine_as_in_llama_bench_and_reach_the_scores_too() {
    let sandbox = sandbox();
    for (flags, line) in [
        ("-mmp 0 -dio 1", "load-mode \"dio\"\n"),
        ("-dio 0,1 -mmp 0", "load-mode \"none\" \"dio\"\n"),
        ("-ts 0 --engine-flag=--bare", "args \"--bare\" }"),
        ("-ngl 100", "gpu-layers 100 is left to the engine"),
        ("-ngl 0,99", "will likely be a mismatch"),
        ("-ncmoe 3 -t 1 -ub 8,16 --quality built-in", "cpu-expert-layers 3\n    threads 1\n}"),
    ] {
        let outcome = sandbox.plan(&format!("bench m.gguf {flags} --print")).exits(0);
        assert!((outcome.stdout.clone() + &outcome.stderr).contains(line), "{flags}: {}", outcome.stdout);
    }
    sandbox.plan("bench m.gguf -ctv q4_0 -fa 0").exits(3).says("nothing was measured").says("build     llama.cpp");
}

#[test]
fn a_hub_name_that_fits_several_models_lists_them() {
    let hub = Server::start(|request, reply| {
        let names = ["7b-Q4_K_M.gguf", "70b-Q4_K_M.gguf", "7b-Q8_0.gguf", "imatrix.gguf"];
        let listing = names.map(|name| json!({"type": "file", "path": name, "size": 1, "oid": "a".repeat(40)}));
        let answer = if request.path.contains("/tree/") { json!(listing) } else { json!({"sha": "b".repeat(40)}) };
        reply.send(200, "", answer.to_string());
    });
    let mut sandbox = sandbox();
    sandbox.set("HF_ENDPOINT", &hub.url);
    sandbox.set("HF_HUB_OFFLINE", "0");
    sandbox.plan("bench o/n").exits(2).says("70b-Q4_K_M.gguf, 7b-Q4_K_M.gguf, 7b-Q8_0.gguf\n");
    sandbox.plan("bench o/n:Q4_K_M").exits(2).says("as in o/n:70b-Q4_K_M.gguf");
    for (name, file) in [("o/n:70b-Q4_K_M.gguf", "70b-Q4_K_M"), ("hf.co/o/n:q8_0", "7b-Q8_0"), ("-hf o/n", "7b-Q4_K_M")]
    {
        sandbox.plan(&format!("bench {name} --print")).exits(0).says(&format!("files=\"{file}.gguf\""));
    }
}

#[test]
fn a_servers_figures_do_not_stand_under_the_clients_hardware() {
    let server = Server::start(|request, reply| match request.path.as_str() {
        "/v1/models" => reply.send(200, "", json!({"data": [{"id": "m"}]}).to_string()),
        _ => reply.send(500, "", ""),
    });
    let outcome = sandbox().plan(&format!("bench {} --launches 1 -r 1", server.url)).exits(1);
    assert!(!outcome.stdout.contains("machine   "));
    outcome.says(&format!("server    {}/v1", server.url)).says("client    ");
}

#[test]
fn mistakes_are_named_with_their_fix() {
    let sandbox = sandbox();
    for (command, words) in [
        ("bench", "no model is named"),
        ("bench m.gguf -p 0 -n 0", "nothing to measure"),
        ("bench m.gguf -p 4,096", "write a number without any"),
        ("bench m.gguf -t 8-1", "a range must rise"),
        ("bench m.gguf -t", "-t needs a value"),
        ("bench m.gguf --engine image=a/b", "does not say which kind of engine"),
        ("tune m.gguf --n-gpu-layers 9", "--gpu-layers"),
        ("run m.gguf", "plan bench m.gguf"),
    ] {
        sandbox.plan(command).exits(2).says(words);
    }
    let from_git = sandbox.plan("bench m.gguf --engine git=../ik_llama.cpp --print").exits(0);
    from_git.says(r#"kind="ik_llama.cpp" git="../ik_llama.cpp""#);
}

#[test]
fn a_plan_takes_lists_and_ranges_and_a_list_of_gpus_stays_one_value() {
    let sandbox =
        Sandbox::with_stand_in(r#"phase "p" { threads "1,2"; depth "0-2k+1k"; gpus "0,1"; skip depth="1k" }"#);
    sandbox.plan("check p.kdl").exits(0).says("4 cases (2 more skipped)").says("depth=2048");
    sandbox.edit("p.kdl", "threads", "ngl");
    sandbox.plan("check p.kdl").exits(2).says("`gpu-layers`");
}

#[test]
fn the_host_check_has_a_line_for_each_disturbance_and_its_exit_code_follows_them() {
    let outcome = Sandbox::new().plan("host --check");
    let is_fine = outcome.stdout.lines().all(|line| line.starts_with("ok") || line.starts_with("unknown"));
    let subjects = ["frequency governor", "other load", "swap", "NUMA balancing", "energy counters"];
    subjects.into_iter().fold(outcome.exits(i32::from(!is_fine)), |outcome, subject| outcome.says(subject));
}

#[test]
fn real_figures_are_those_that_llama_bench_printed() {
    let real = Real::new("phase \"p\" { workload \"bench\"; engine \"new\"; prompt-tokens 4; gen-tokens 0 }");
    real.run(0);
    let [programs, model] = real.programs_and_model();
    std::fs::remove_dir_all(real.path("out")).unwrap();
    real.plan(&format!("bench -m {model} -p 16 -n 4 -t 1 -r 3 --launches 1 --engine {programs} --out out")).exits(0);

    let cases = real.cases("out");
    for launch in real.records("launch-end") {
        let printed: Value = serde_json::from_str(&real.attachment(&launch["files"]["stdout"])).unwrap();
        let metric = if printed[0]["n_prompt"] == 16 { "prefill_tok_s" } else { "decode_tok_s" };
        let case = cases.iter().find(|case| case["id"] == launch["cases"][0]["case"]).unwrap();
        let ratio = figure(case, metric, "mean") / printed[0]["avg_ts"].as_f64().unwrap();
        assert!((ratio - 1.0).abs() < 1e-6, "{metric}: {ratio}");
    }
    assert_eq!(cases.len(), 2);
}

#[test]
fn a_long_launch_says_which_repetition_it_has_reached() {
    let sandbox = Sandbox::with_stand_in(r#"phase "p" { env HOLD="hold" LOG="progress" }"#);
    let announcements = ["1/2: warmup prompt run", "1/2: prompt run 1/5", "2/2: generation run 3/5"];
    sandbox.write("progress", announcements.map(|words| format!("llama-bench: benchmark {words}\n")).concat());
    sandbox.write("hold", "");
    let mut run = sandbox.start("run p.kdl --out out", "log");
    sandbox.await_text("log", "] p: decode, repetition 3 of 5");
    sandbox.tool("rm hold");
    assert!(run.wait().unwrap().success());
}

#[test]
fn the_help_explains_the_common_settings_and_names_the_others() {
    let sandbox = sandbox();
    let help = sandbox.plan("compare --help").exits(0).says("--threads <VALUE,…>").says(" --ubatch ").stdout;
    assert_eq!(help, sandbox.plan("compare -h").stdout);
    for command in ["bench", "compare", "tune", "capacity"] {
        let help = sandbox.plan(&format!("{command} --help")).stdout;
        let misspelt = help.split_whitespace().find(|word| word.starts_with("--") && word.contains('_'));
        assert_eq!(misspelt, None, "in the help of {command}");
    }
    assert!(!sandbox.plan("capacity --help").exits(0).stdout.contains("--ubatch"));
    sandbox.plan("man").says("\\-\\-ubatch");
}

#[test]
fn no_flag_is_misread_or_silently_left_out() {
    let sandbox = sandbox();
    assert_eq!(cases_for(&sandbox, "-p 0 -n 8 -d 0,512").len(), 2);
    sandbox.plan("bench m.gguf --engine-flag -nkvo=1 --print").exits(0).says(r#"args "-nkvo" "1""#);
    sandbox.plan("bench m.gguf --api-key-env KEY --print").exits(2).says("only for a running server");
    sandbox.plan("tune m.gguf --prompt-tokens 64,512 --print").exits(0).says(r#"per="prompt-tokens""#);

    let outcome = sandbox.plan("bench m.gguf other.gguf --quality built-in --poll 0 -ub 128,256 --print").exits(0);
    let (_, quality_phase) = outcome.stdout.split_once("phase \"quality\"").unwrap();
    assert!(quality_phase.contains("poll 0") && outcome.stderr.contains("engine's own `ubatch`"), "{}", outcome.stdout);
}
