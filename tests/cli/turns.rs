//! Two `plan` processes on one machine take turns, so that neither disturbs the other's measurements or records.

use crate::support::Sandbox;

#[test]
fn a_run_has_one_writer_and_a_second_campaign_waits_for_the_first() {
    let sandbox = Sandbox::with_stand_in("phase \"p\" { env HOLD=\"hold\" }");
    // The stand-in engine does not finish while this file exists.
    sandbox.write("hold", "");
    let mut first = sandbox.start("run p.kdl --out out", "first");
    sandbox.await_text("out/records.jsonl", "launch-start");
    sandbox.plan("run p.kdl --out out --resume").exits(2).says("another plan is writing");

    let mut second = sandbox.start("run p.kdl --out later", "second");
    sandbox.await_text("second", "waiting for another campaign on this machine");
    assert!(sandbox.read("second").contains(&format!("(process {}, which began ", first.id())));
    assert!(!sandbox.path("later").exists());

    sandbox.tool("rm hold");
    assert!(first.wait().unwrap().success());
    assert!(second.wait().unwrap().success());
    let first_seal = &sandbox.records("seal")[0];
    let second_run = sandbox.plan("verify later --json").exits(0).json();
    assert!(second_run["started"].as_str() >= first_seal["time"].as_str());
}
