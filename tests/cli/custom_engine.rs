//! `kind="custom"`: a server of the user's own, which `plan` starts with the plan's command.

use crate::support::real::Real;
use crate::support::{Sandbox, figure, words};

/// Writes the server into the folder `server`, and a plan with this end of a declaration and these lines in its phase.
fn with_own_server(engine: &str, phase: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.script("server/serve", include_str!("../fixtures/own_server.py"));
    sandbox.write("m.bin", "weights");
    let plan = format!(
        r#"engine "mine" kind="custom" path="server" {engine}
        model "m" path="m.bin"
        phase "p" {{
            workload "synthetic"; engine "mine"; model "m"; prompt-tokens 8; gen-tokens 4; launches 1; repetitions 2
            {phase}
        }}"#
    );
    sandbox.write("p.kdl", plan);
    sandbox
}

#[test]
fn the_server_runs_in_its_folder_with_its_placeholders_and_may_write_there() {
    let engine = r#"files="*" { command "./serve" "{port}" "{model}" "-t={threads}" "{context}"; args "more" }"#;
    let sandbox = with_own_server(engine, "threads 1 2");
    let cases = sandbox.run(0);
    assert_eq!(figure(&cases[0], "gen_tokens", "mean"), 4.0);
    assert!(words(&sandbox.records("launch-start")[0]["argv"]).contains("/server/serve "));
    assert!(
        sandbox
            .read("server/served.log")
            .contains(&format!(" mine {} -t=2 256 more\n", sandbox.path("m.bin").display()))
    );
    assert_eq!(sandbox.records("start")[0]["requires"][0], "engine:custom");

    sandbox.plan("rerun out --trust --exact-only --out again").exits(0);
    sandbox.edit("server/serve", "0.002", "0.001");
    sandbox.plan("run p.kdl").exits(1).says("server/serve does not match its pin");
}

#[test]
fn an_interpreters_script_and_the_named_files_are_pinned_and_ready_is_awaited() {
    let engine = r#"ready="/up" { command "python3" "-u" "serve" "{port}"; files "lib/*.py"; env READY_AT="/up" }"#;
    let sandbox = with_own_server(engine, "launch-timeout \"50s\"");
    sandbox.plan("run p.kdl").exits(2).says("matches `lib/*.py`");
    sandbox.write("server/lib/kernel.py", "fast = True");
    sandbox.run(0);
    let pinned = sandbox.json("p.manifest.json")["engines"]["mine"]["files"].to_string();
    assert!(pinned.contains("\"serve\"") && pinned.contains("\"lib/kernel.py\"") && !pinned.contains("served.log"));

    sandbox.write("server/lib/kernel.py", "fast = False");
    sandbox.plan("run p.kdl").exits(1).says("lib/kernel.py does not match its pin");
    sandbox.edit("p.kdl", "lib/*.py", "lib/*");
    sandbox.plan("run p.kdl").exits(1).says("its program or its files changed");
}

#[test]
fn a_python_server_is_pinned_however_it_is_started() {
    let starts = [
        (r#"".venv/bin/python" "app/main.py""#, "app/main.py"),
        (r#""python3" "-W" "ignore" "app/main.py" "-m" "{model}""#, "app/main.py"),
        (r#""python3" "-m" "app.main""#, "app/kernel.py"),
    ];
    for (start, pinned) in starts {
        let sandbox = with_own_server(&format!("{{ command {start} \"{{port}}\" }}"), "");
        for file in [".venv/bin/python", "app/main.py", "app/kernel.py"] {
            sandbox.script(&format!("server/{file}"), "");
        }
        sandbox.plan("lock p.kdl").exits(0).says(pinned);
    }
}

#[test]
fn what_the_command_cannot_do_is_refused_at_check() {
    let check = |engine: &str, phase: &str| with_own_server(engine, phase).plan("check p.kdl").exits(2);
    let plain = r#"{ command "./serve" "{port}" }"#;
    check("", "").says("a custom engine needs a command");
    check(r#"{ command "./serve" "8000" }"#, "").says("not told which port to listen on");
    check(r#"{ command "./start" "{port}" }"#, "").says("holds no `./start`");
    check(r#"{ command "./serve" "{port}" "{threads}" }"#, "").says("`{threads}` has no value here");
    check(plain, "context 512").says("cannot honour `context`: its command does not name it in braces");
}

#[test]
fn a_real_server_is_recognised_so_that_its_prompt_cache_stays_off() {
    let real = Real::new(
        r#"engine "mine" kind="custom" conda="llama.cpp=9222=cpu*" {
            command "llama-server" "--port" "{port}" "-m" "{model}" "-t" "{threads}" "-c" "{context}" "-np" "{slots}"
        }
        phase "p" { workload "synthetic"; engine "mine"; prompt-tokens 16; gen-tokens 4 }"#,
    );
    let case = &real.run(0)[0];
    assert_eq!(figure(case, "prompt_tokens", "mean"), 16.0);
    assert_eq!(figure(case, "cached_tokens", "max"), 0.0);
}
