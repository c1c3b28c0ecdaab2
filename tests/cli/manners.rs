//! What any command line tool owes its user.

use std::io::Read;
use std::process::Stdio;

use crate::support::Sandbox;

#[test]
fn quiet_keeps_results_and_errors_only() {
    let sandbox = Sandbox::with_stand_in("phase \"p\" {}");
    let run = sandbox.plan("run p.kdl --out out --quiet").exits(0).says("run hash");
    assert_eq!(run.stderr, "");
    sandbox.plan("-q run p.kdl --out out").exits(2).says("error: ");
    sandbox.plan("rerun out -q").exits(2).says("llama-bench -m");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let sandbox = Sandbox::with_stand_in("phase \"p\" { repetitions 2000; env STEP_NS=\"1000\" }");
    sandbox.plan("run p.kdl --out out").exits(0);
    for command in ["report out --format csv --samples", "completions bash", "man", "check p.kdl"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut plan = sandbox.command(command).stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
        let mut errors = String::new();
        plan.stderr.take().unwrap().read_to_string(&mut errors).unwrap();
        assert_eq!((plan.wait().unwrap().code(), &*errors), (Some(0), ""), "{command}");
    }
}

#[test]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let sandbox = Sandbox::new();
    sandbox.write("p.kdl", "phaze");
    let on_terminal = |no_color: &str| {
        let spawn = format!("import pty; pty.spawn([{:?}, \"check\", \"p.kdl\"])", env!("CARGO_BIN_EXE_plan"));
        sandbox.tool(&format!("sh -c 'TERM=xterm NO_COLOR={no_color} python3 -c \"$0\" >shown </dev/null' '{spawn}'"));
        sandbox.read("shown")
    };
    assert!(on_terminal("").contains('\u{1b}') && !on_terminal("1").contains('\u{1b}'));
}

#[test]
fn help_completions_and_the_man_page_know_every_flag() {
    let sandbox = Sandbox::new();
    sandbox.plan("run --help").exits(0).says("Examples:\n  plan run my.kdl");
    sandbox.plan("man").exits(0).says(".SH \"PLAN RUN\"").says("\\-\\-resume");
    sandbox.write("plan.bash", sandbox.plan("completions bash").exits(0).stdout);
    sandbox.tool("bash -c '. plan.bash; COMP_WORDS=(plan run --res); COMP_CWORD=2; _plan plan --res run; echo $COMPREPLY >reply'");
    assert_eq!(sandbox.read("reply"), "--resume\n");
}

#[test]
fn the_cache_is_listed_and_pruned_and_a_run_derives_again() {
    let sandbox = Sandbox::with_stand_in("model \"d\" from=\"m\" script=\"copy.sh\"\nphase \"p\" { model \"d\" }");
    sandbox.write("copy.sh", "cp \"$1\" \"$2\"");
    sandbox.run(0);
    sandbox.write("cache/derived/mine/keep", "not of plan's making");
    sandbox.plan("cache").exits(0).says("model d, derived from m").says("holds 7 B in 1 folder");
    sandbox.plan("cache prune").exits(0).says("0 folders");
    sandbox.plan("cache prune --all --dry-run").exits(0).says("would be rid of 7 B");
    sandbox.plan("cache prune --unused-for 0s").exits(0).says("is rid of 7 B");
    assert_eq!(sandbox.contents("cache/derived").len(), 1);
    sandbox.plan("run p.kdl --locked").exits(0).says("deriving model `d`");
}
