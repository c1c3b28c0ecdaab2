//! A campaign can be split over machines with `plan run --shard`. The folder of all its shards reads like one run.

use serde_json::Value;

use crate::support::{Sandbox, figure, named, sha256};

const PHASES: &str = r#"campaign "c" { split-by "model" }
model "n" path="m.bin"
phase "sweep" {
    model "m" "n"
    case "fast" { threads 2; env STEP_NS="500000000" }
    case "slow" { threads 1 }
}
phase "other" { launches 1 }
phase "confirm" { best-of "sweep" metric="decode_tok_s" per="model" }
"#;

/// A sandbox in which the four shards of `PHASES` have run into the folder `all`.
fn sharded_run() -> Sandbox {
    let sandbox = Sandbox::with_stand_in(PHASES);
    sandbox.plan("run p.kdl --out all --shard 4/4").exits(2).says("confirms the winners of the others");
    for number in 1..=4 {
        sandbox.plan(&format!("run p.kdl --out all --shard {number}/4")).exits(0);
    }
    sandbox
}

fn names(cases: &[Value]) -> Vec<&str> {
    cases.iter().map(|case| case["name"].as_str().unwrap()).collect()
}

#[test]
fn every_reader_takes_the_folder_as_if_it_were_one_run() {
    let sandbox = sharded_run();
    let whole = sandbox.run(0);
    let split = sandbox.cases("all");
    assert_eq!(names(&split), names(&whole));
    assert_eq!(names(&sandbox.cases("all/shard-1")), ["sweep/fast/model=m", "sweep/slow/model=m"]);
    assert_eq!(named(&split, "confirm/model=n")["winner"], "sweep/fast/model=n");
    assert_eq!(figure(named(&split, "confirm/model=n"), "decode_tok_s", "mean"), 15.0);

    // The hash of the whole is the digest of the shards' run hashes, in order.
    let mut shard_hashes = String::new();
    for number in 1..=4 {
        shard_hashes += &sandbox.read(&format!("all/shard-{number}/run-hash"));
    }
    let hash = sha256(shard_hashes);
    sandbox.tool("ssh-keygen -q -t ed25519 -N '' -f key");
    sandbox.plan("sign all --key key").exits(0);
    sandbox.tool("tar czf all.tgz all");
    let verdict = sandbox.plan(&format!("verify all.tgz --expect {hash} --signers key.pub --json")).exits(0).json();
    assert_eq!(verdict["cases"]["planned"], 7);
    assert_eq!(verdict["shards"].as_array().unwrap().len(), 4);
    sandbox.plan("diff out all --exact-only").exits(0).says("7 cases");
    sandbox.plan("rerun all.tgz --out again --trust --exact-only").exits(0);
    assert_eq!(names(&sandbox.cases("again")), names(&whole));
}

#[test]
fn a_missing_repeated_foreign_or_swapped_shard_is_noticed() {
    let sandbox = sharded_run();
    sandbox.tool("mv all/shard-2 aside");
    for reader in ["verify all", "report all", "diff all all", "bless all --to golden.json"] {
        sandbox.plan(reader).exits(3).says("shard 2 of 4 is missing");
    }
    sandbox.tool("cp -r all/shard-1 all/copy");
    for reader in ["verify all", "report all", "diff all all"] {
        sandbox.plan(reader).exits(1).says("shard 1 is repeated");
    }
    sandbox.tool("rm -r all/copy");

    // Put shard 2 back. Then forge shard 4, so that it chose its winner by scores that shard 2 did not measure.
    sandbox.tool("cp -r aside all/shard-2");
    sandbox.tool("cp -r all/shard-4 out");
    sandbox.forge(|records| {
        records[0]["subset"]["shard"]["scores"]["sweep/slow/model=n"]["decode_tok_s"] = 1.0.into();
        let rankings = records.iter_mut().filter_map(|record| record.get_mut("ranking")?.as_array_mut());
        for ranked in rankings.flatten().filter(|ranked| ranked["name"] == "sweep/slow/model=n") {
            ranked["score"] = 1.0.into();
        }
    });
    sandbox.tool("sh -c 'rm -r all/shard-4 && mv out all/shard-4'");
    sandbox.plan("verify all").exits(1).says("by other scores");

    sandbox.tool("rm -r all/shard-2");
    sandbox.edit("p.kdl", "launches 1", "gen-tokens 7");
    sandbox.plan("run p.kdl --out all --shard 2/4").exits(0);
    sandbox.plan("verify all").exits(1).says("another campaign");
}

#[test]
fn cases_that_are_ranked_together_stay_together() {
    let sandbox = Sandbox::with_stand_in(&PHASES.replace(" per=\"model\"", ""));
    sandbox.plan("run p.kdl --out all --shard 1/4").exits(2).says("at most 3 shards");
    sandbox.plan("run p.kdl --out all --shard 0/3").exits(2).says("counting from 1");
    sandbox.plan("run p.kdl --out all --shard 1/3").exits(0);
    assert_eq!(sandbox.cases("all/shard-1").len(), 4);
    sandbox.plan("run p.kdl --out all --shard 2/2").exits(2).says("not one of 2 shards");
    sandbox.plan("run p.kdl --out all/shard-1 --shard 2/3").exits(2).says("not one of 3 shards");
}
