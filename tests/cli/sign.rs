//! Signing a run with `plan sign`, and checking it with `plan verify --signers`. These tests use the real ssh-keygen.

use serde_json::json;

use crate::support::Sandbox;

/// A sandbox with the keys `lab` and `other`. The run is signed with `lab`, the only key in the file `signers`.
fn signed_run() -> Sandbox {
    let sandbox = Sandbox::with_stand_in("phase \"p\" {}");
    sandbox.run(0);
    sandbox.tool("ssh-keygen -q -t ed25519 -N '' -f lab");
    sandbox.tool("ssh-keygen -q -t ed25519 -N '' -f other");
    sandbox.write("signers", format!("lab@example.org {}", sandbox.read("lab.pub")));
    sandbox.plan("verify out --signers signers").exits(1).says("it is not signed");
    sandbox.plan("sign out --key lab").exits(0);
    sandbox
}

#[test]
fn a_signature_names_its_signer_and_checks_without_plan() {
    let sandbox = signed_run();
    let verdict = sandbox.plan("verify out --signers signers --json").exits(0).json();
    assert_eq!(verdict["signer"], "lab@example.org");
    sandbox.plan("verify out").exits(0).says("its signature was not checked");
    sandbox.plan("verify out --signers lab.pub").exits(0).says("signed by key-on-line-1");

    // An editor on Windows may save the file with a byte order mark and CRLF line ends.
    let both_keys = format!("\u{feff}# keys\n\n{}{}", sandbox.read("other.pub"), sandbox.read("signers"));
    sandbox.write("saved", both_keys.replace('\n', "\r\n"));
    sandbox.plan("verify out --signers saved").exits(0).says("signed by lab@example.org");

    sandbox.tool(
        "sh -c 'ssh-keygen -Y verify -n plan-run -f signers -I lab@example.org -s out/run-hash.sig < out/run-hash'",
    );
}

#[test]
fn a_wholly_consistent_rewrite_is_caught_by_the_signature() {
    let sandbox = signed_run();
    sandbox.forge(|records| records[0]["labels"] = json!({"added": "later"}));
    sandbox.plan("verify out").exits(0);
    sandbox.plan("verify out --signers signers").exits(1).says("not a signature of this run");

    sandbox.plan("sign out --key other").exits(2).says("delete it to sign the run again");
    sandbox.tool("rm out/run-hash.sig");
    sandbox.plan("sign out --key other").exits(0);
    sandbox.plan("verify out --signers signers").exits(1).says("not with a key that --signers allows");
}

#[test]
fn bad_keys_and_bad_runs_are_refused() {
    let sandbox = signed_run();
    sandbox.write("for-git", format!("lab@example.org namespaces=\"git\" {}", sandbox.read("lab.pub")));
    sandbox.plan("verify out --signers for-git").exits(1);
    sandbox.plan("verify out --signers lab").exits(2).says("line 1: there is no public key");
    sandbox.tool("rm out/run-hash.sig");
    sandbox.plan("sign out --key p.kdl").exits(2).says("could not sign");
    sandbox.forge(|records| records.retain(|record| record["type"] != "sample"));
    sandbox.plan("sign out --key lab").exits(1).says("fails verification");
    assert!(!sandbox.path("out/run-hash.sig").exists());
}
