//! `plan rerun` measures a stored run again, and `plan extract` writes out the plan and the files that it came from.

use serde_json::{Value, json};

use crate::served::{delta, finish, scripted, usage};
use crate::support::{Sandbox, named, sha256};

/// The first record of a run. Its `files` are the digests of the plan, the graph and the other inputs.
fn start_record(sandbox: &Sandbox, run: &str) -> Value {
    let chain = sandbox.read(&format!("{run}/records.jsonl"));
    let first_line = chain.lines().next().unwrap();
    serde_json::from_str(first_line).unwrap()
}

#[track_caller]
fn succeed_with_step_ns(sandbox: &Sandbox, arguments: &str, step_ns: &str) {
    let output = sandbox.command(arguments).env("STEP_NS", step_ns).output().unwrap();
    assert!(output.status.success());
}

#[test]
fn a_rerun_shows_its_commands_and_runs_only_when_trusted() {
    let mut sandbox =
        Sandbox::with_stand_in("phase \"p\" { threads 1 2; secret-env \"TOKEN\"; skip threads=2 }\nphase \"q\" {}");
    sandbox.set("TOKEN", "hush-hush");
    sandbox.plan("run p.kdl --out out --only p").exits(0);
    sandbox.tool("rm p.kdl p.manifest.json");
    let refused =
        sandbox.plan("rerun out --out again").exits(2).says("{programs}/llama-bench -m {model}").says("pass --trust");
    assert!(refused.stderr.contains("environment\n  TOKEN"));
    assert!(!refused.stderr.contains("hush"));
    assert!(!sandbox.path("again").exists());

    sandbox.plan("rerun out --out again --trust --exact-only").exits(0).says("pass: ");
    assert_eq!(start_record(&sandbox, "again")["files"], start_record(&sandbox, "out")["files"]);
    let verdict = sandbox.plan("verify again --json").exits(0).json();
    assert_eq!(verdict["rerun_of"], sandbox.read("out/run-hash").trim());
    let cases = sandbox.cases("again");
    let statuses: Vec<&Value> = cases.iter().map(|case| &case["status"]).collect();
    assert_eq!(statuses, ["ok", "skipped"]);

    sandbox.write("m.bin", "WEIGHTS");
    sandbox.plan("rerun out --trust").exits(1).says("m.bin");
    sandbox.tool("rm m.bin");
    sandbox.plan("rerun out --trust").exits(2).says("--model m=FILE");
}

#[test]
fn a_rerun_confirms_the_same_winner_even_if_another_now_leads() {
    let sandbox = Sandbox::with_stand_in(
        r#"phase "sweep" { case "a" { secret-env "STEP_NS" }; case "b" { env STEP_NS="500000000" } }
        phase "confirm" { best-of "sweep" metric="decode_tok_s" }"#,
    );
    // A secret's value is not stored, so case `a` can be the faster one in the run and the slower one in the rerun.
    succeed_with_step_ns(&sandbox, "run p.kdl --out out", "123456789");
    succeed_with_step_ns(&sandbox, "rerun out --out again --trust --exact-only", "987654321");
    assert_eq!(named(&sandbox.cases("again"), "confirm")["winner"], "sweep/a");
    let chain = sandbox.read("again/records.jsonl");
    let selection_line = chain.lines().find(|line| line.contains(r#""type":"selection""#)).unwrap();
    let selection: Value = serde_json::from_str(selection_line).unwrap();
    assert_eq!(selection["ranking"][0]["name"], "sweep/b");
}

#[test]
fn an_extracted_plan_compiles_to_the_same_graph_and_stays_in_its_folder() {
    let sandbox = Sandbox::with_stand_in("");
    let root = sandbox.path("");
    let root = root.to_str().unwrap().trim_end_matches('/');
    sandbox.write("copy.sh", "cp \"$1\" \"$2\"\n");
    sandbox.write(
        "a/b/deep.kdl",
        format!(
            r#"campaign "c" {{ manifest "../../pins/c.json" }}
        var "n" "1"
        engine "e" kind="llama.cpp" path="{root}/bin"
        model "m" path="{root}/m.bin"
        model "d" from="m" script="../../copy.sh" {{ command "sh" "{{script}}" "{{input}}" "{{output}}" }}
        phase "p" {{ workload "bench"; engine "e"; model "d"; threads "${{n}}"; launches 1 }}"#
        ),
    );
    sandbox.plan("run a/b/deep.kdl --set n=2 --out out").exits(0);
    let extracted = sandbox.plan("extract out x").exits(0).says("plan check x/plans/plans/c.kdl --set");
    assert_eq!(extracted.stdout, "x/copy.sh\nx/pins/c.json\nx/plans/plans/c.kdl\n");
    sandbox.plan("run x/plans/plans/c.kdl --set n=2 --locked --out again").exits(0);
    assert_eq!(start_record(&sandbox, "again")["files"], start_record(&sandbox, "out")["files"]);
    sandbox.plan("extract out x").exits(2).says("new or empty folder");

    sandbox.edit("a/b/deep.kdl", "../../copy.sh", &format!("{root}/copy.sh"));
    sandbox.plan("run a/b/deep.kdl --out absolute").exits(0);
    sandbox.plan("extract absolute y").exits(0).says("change that to where it is now");
    assert!(sandbox.path(&format!("y/outside{root}/copy.sh")).is_file());
}

#[test]
fn a_suite_comes_from_the_run_for_both_rerun_and_extract() {
    let server = scripted(|_, reply| {
        reply.begin_stream();
        reply.event(delta("content", "four"));
        finish(reply, "stop", usage(5, 1));
    });
    let sandbox = crate::served::sandbox(&server, r#"workload "tasks"; suite "t.csv""#);
    sandbox.write("t.csv", "id,prompt\nsum,What is two and two?\n");
    sandbox.run(0);
    sandbox.tool("rm t.csv");
    let requests_in_one_run = server.requests("completions").len();
    sandbox
        .plan("rerun out --trust --exact-only --same-output")
        .exits(0)
        .says(&format!("servers\n  {}/v1", server.url));
    assert_eq!(server.requests("completions").len(), 2 * requests_in_one_run);
    sandbox.plan("extract out x").exits(0);
    sandbox.plan("check x/p.kdl --locked").exits(0);

    let suite_digest = &start_record(&sandbox, "out")["files"]["suite:t.csv"];
    sandbox.tool(&format!("rm {}", Sandbox::attachment_path(suite_digest)));
    sandbox.plan("rerun out --trust").exits(3).says("lacks its attachment `suite:t.csv`");
    sandbox.plan("extract out y").exits(3);
    assert!(!sandbox.path("y").exists());
}

#[test]
fn a_machine_without_the_runs_cpus_is_refused() {
    let sandbox = Sandbox::with_stand_in("phase \"p\" { launches 1 }");
    sandbox.run(0);

    // Forge a run that was bound to CPU number 4000, by a compiler whose graph cannot be derived again.
    let graph_digest = &start_record(&sandbox, "out")["files"]["graph"];
    let mut graph: Value = serde_json::from_str(&sandbox.attachment(graph_digest)).unwrap();
    graph["cases"][0]["config"]["binding"]["cpus"] = json!("4000");
    let digest = json!(sha256(graph.to_string()));
    sandbox.write(&Sandbox::attachment_path(&digest), graph.to_string());
    sandbox.forge(|records| {
        records[0]["files"]["graph"] = digest;
        records[0]["runner"]["rules"] = json!(1000);
    });
    sandbox.plan("rerun out --trust").exits(2).says("a case is bound to 4000").says("plan extract");
}

#[test]
fn a_rerun_with_undecided_timings_gives_the_command_that_judges_the_rest() {
    let sandbox = Sandbox::with_stand_in("phase \"p\" { launches 1 }");
    sandbox.plan("run p.kdl --out out").exits(0);
    let command = "diff out again --exact-only";
    sandbox.plan("rerun out --out again --trust").exits(3).says("its exact results hold").says(command);
    sandbox.plan(command).exits(0);
}

#[test]
fn a_rerun_of_a_noisy_run_says_that_another_will_not_help() {
    let sandbox = Sandbox::with_stand_in("phase \"p\" { launches 3; repetitions 1 }");
    // Each launch takes twice as long as the one before, in a cycle of three.
    let slowing = "echo >>launches; STEP_NS=$((1000000000 << $(wc -l <launches) % 3))";
    sandbox.edit("bin/llama-bench", "sleep 0.02\necho", &format!("{slowing}\nsleep 0.02\necho"));
    sandbox.plan("run p.kdl --out out").exits(0);
    let rerun = sandbox.plan("rerun out --out again --trust").exits(3).says("another rerun is unlikely to decide them");
    assert!(!rerun.stdout.contains("plan compare"), "{}", rerun.stdout);
}
