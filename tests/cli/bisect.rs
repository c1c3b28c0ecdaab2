//! `plan bisect`, on a repository of 30 commits of which some do not build.

use crate::support::Sandbox;
use crate::support::repository::plan_from_git;

const BISECT: &str = "bisect p.kdl --engine e --good main~29 --bad main";

/// Makes the commits, of which `first_slow` and all later ones are 20% slower. Returns their ids.
fn repository(first_slow: usize, broken: &[usize]) -> (Sandbox, Vec<String>) {
    let sandbox = Sandbox::with_repository();
    let step = |number: usize| match number {
        _ if broken.contains(&number) => format!("broken {number}"),
        _ if number < first_slow => (1_000_000_000 + number).to_string(),
        _ => (1_250_000_000 + number).to_string(),
    };
    let commits = (0..30).map(|number| sandbox.commit(&step(number), &format!("change {number}"))).collect();
    sandbox.write("p.kdl", plan_from_git(&sandbox, "main") + "phase \"p\" { env HOLD=\"hold\" }");
    (sandbox, commits)
}

#[test]
fn the_first_slower_commit_is_named_after_a_kill_and_nothing_is_built_twice() {
    let (sandbox, commits) = repository(19, &[7, 14, 15, 22]);
    let mut stopped = sandbox.start(BISECT, "log");
    sandbox.await_text("log", "passed over");
    sandbox.write("hold", "");
    sandbox.await_text("log", &format!("built {}", &commits[16][..10]));
    let folder = sandbox.path("runs").read_dir().unwrap().next().unwrap().unwrap().path();
    sandbox.await_text(&format!("{}/{}/records.jsonl", folder.display(), &commits[16][..10]), "launch-start");
    stopped.kill().unwrap();
    stopped.wait().unwrap();
    sandbox.tool("rm hold");

    let found =
        sandbox.plan(&format!("{BISECT} --json")).exits(0).says("going on with the bisection").says("resuming").json();
    assert_eq!(found["first_bad"], commits[19]);
    assert_eq!(found["range"], serde_json::json!([commits[19]]));
    let built: Vec<String> =
        sandbox.read("builds.log").lines().filter(|step| !step.starts_with("broken")).map(str::to_owned).collect();
    assert!(built.len() <= 8 && built.iter().all(|step| built.iter().filter(|other| *other == step).count() == 1));
    sandbox.plan(&format!("verify {}/{}", folder.display(), &commits[19][..10])).exits(0);

    let builds_so_far = sandbox.read("builds.log");
    sandbox.plan(&format!("{BISECT} --resume")).exits(0).says(&format!("is:\n  {} change 19\n", commits[19]));
    assert_eq!(sandbox.read("builds.log"), builds_so_far);
}

#[test]
fn commits_that_do_not_build_just_before_the_slower_one_leave_a_range() {
    let (sandbox, commits) = repository(28, &[26, 27]);
    let found = sandbox.plan("bisect p.kdl --good main~5 --bad main --json --out out").exits(3).json();
    assert!(found["first_bad"].is_null());
    assert_eq!(found["range"], serde_json::json!(commits[26..=28]));
    assert!(sandbox.read(&format!("out/{}.unbuilt", &commits[27][..10])).contains("expected a number"));

    sandbox.plan("bisect p.kdl --good main~6 --bad main --out out").exits(2).says("other than this bisection");
    sandbox.plan("bisect p.kdl --good main~6 --bad main~4").exits(1).says("is not slower");
    sandbox.plan("bisect p.kdl --good main~2 --bad main").exits(2).says("--good: the build of");
    sandbox.plan("bisect p.kdl --good main --bad main~4").exits(2).says("is not an ancestor of");
    sandbox.plan("bisect p.kdl --good v1 --bad main").exits(2).says("repo has no revision `v1`");
    sandbox.plan("bisect p.kdl --good main~1 --bad main --engine f").exits(2).says("no engine from git is named `f`");
}

#[test]
fn commits_that_lack_the_good_one_are_no_suspects() {
    let sandbox = Sandbox::with_repository();
    sandbox.commit("1250000000", "slow");
    sandbox.tool("git -C repo checkout --quiet -b side");
    sandbox.commit("1000000000", "fast");
    sandbox.tool("git -C repo checkout --quiet main");
    for _ in 0..3 {
        sandbox.commit("1250000000", "innocent");
    }
    sandbox.tool(
        "git -C repo -c user.name=plan -c user.email=plan@example.invalid merge --quiet --no-commit --no-ff side",
    );
    sandbox.commit("1000000000", "merge");
    let culprit = sandbox.commit("1250000000", "slow again");
    sandbox.write("p.kdl", plan_from_git(&sandbox, "main") + "phase \"p\" {}");
    assert_eq!(sandbox.plan("bisect p.kdl --good side --bad main --json").exits(0).json()["first_bad"], culprit);

    sandbox.plan("run p.kdl").exits(0);
    sandbox.plan("history").exits(0).says("over 1 run").says("The bisection bisect-p-");
}

#[test]
fn the_plan_of_a_trial_keeps_what_is_about_the_engine_and_drops_the_rest() {
    let sandbox = Sandbox::with_repository();
    let commits = ["1", "2"].map(|step| sandbox.commit(step, step));
    let plan = r#"
        var "branch" "main"
        engine "e" kind="llama.cpp" git="repo" rev="${branch}" pin=#false { build "sh build.sh $${HOME}"; }
        engine "other" kind="llama.cpp" path="bin"
        model "m" path="m.bin"
        defaults { workload "bench"; model "m"; tolerance "9%"; require "decode_tok_s" above=1 }
        phase "both" {
            engine "e" "other"; threads 1 2; batch 64; repack #false
            skip engine="e" threads=2
            skip engine="other" threads=1
        }
        phase "cases" {
            engine "other"
            case "mine" { engine "e"; batch 32 }
            case "theirs" { threads 1 }
            skip case="theirs"
        }
        phase "tuned" { engine "e"; threads 1 2; tune "decode_tok_s" }
        phase "unrelated" { engine "other" }
        phase "best" { best-of "both" metric="decode_tok_s" }"#;
    sandbox.write("p.kdl", plan);
    let printed =
        sandbox.plan("bisect p.kdl --good main~1 --bad main --print --batch 8,16 --tolerance 2%").exits(0).stdout;
    sandbox.write("trial.kdl", &printed);
    sandbox.plan("check trial.kdl").exits(0);

    let mut shown = printed;
    for (commit, name) in commits.iter().zip(["GOOD", "BAD"]) {
        shown = shown.replace(commit, name).replace(&commit[..10], name);
    }
    insta::assert_snapshot!(shown);
    assert!(!sandbox.path("cache").exists());
}
