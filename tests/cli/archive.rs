//! Runs that are given as a `.tar.gz`.

use crate::support::Sandbox;

fn sealed() -> Sandbox {
    let mut sandbox = Sandbox::with_stand_in("phase \"p\" {}");
    sandbox.run(0);
    sandbox.tool("mkdir tmp");
    sandbox.set("TMPDIR", sandbox.path("tmp").to_str().unwrap());
    sandbox
}

fn leftovers(sandbox: &Sandbox) -> usize {
    sandbox.path("tmp").read_dir().unwrap().count()
}

#[test]
fn an_archive_reads_like_its_folder() {
    let sandbox = sealed();
    sandbox.write("out/reviews/._0001.jsonl", "attributes from macOS");
    sandbox.tool("tar czf run.tar.gz out");
    sandbox.tool("tar czf flat.tgz --format=pax -C out .");
    sandbox.tool("rm -r out/reviews");
    for archive in ["run.tar.gz", "flat.tgz"] {
        for reader in ["verify --json", "report --format json"] {
            let [packed, folder] = [archive, "out"].map(|run| sandbox.plan(&format!("{reader} {run}")).exits(0).stdout);
            assert_eq!(packed, folder);
        }
    }
    sandbox.plan("diff out run.tar.gz --exact-only").exits(0);
    sandbox.plan("diff run.tar.gz --by engine --baseline e").exits(2).says("no case in common");
    sandbox.plan("sign run.tar.gz --key p.kdl").exits(2).says("unpack it");
    assert_eq!(leftovers(&sandbox), 0);
}

#[test]
fn a_damaged_foreign_or_hostile_archive_is_refused_and_leaves_nothing() {
    let sandbox = sealed();
    sandbox.tool("ln -s out/records.jsonl link");
    sandbox.tool("truncate -s 70M zeros");
    sandbox.tool("cp -r out second");
    for (pack, cause) in [
        ("sh -c 'tar cz out | head -c -6 > bad.tgz'", "cannot be unpacked"),
        ("sh -c 'gzip < p.kdl > bad.tgz'", "cannot be unpacked"),
        ("tar czf bad.tgz p.kdl", "holds no records.jsonl"),
        ("tar czf bad.tgz out link", "`link` is not a plain file"),
        ("tar czPf bad.tgz out p.kdl --transform s,^p.kdl,../p.kdl,", "leads out of the archive"),
        ("tar czf bad.tgz --hard-dereference out out/run-hash", "is in it twice"),
        ("tar czf bad.tgz out second", "holds 2 runs, which are not all shards"),
        ("tar czf bad.tgz out zeros", "unpacks to over 64"),
    ] {
        sandbox.tool(pack);
        sandbox.plan("verify bad.tgz").exits(2).says(cause);
        assert_eq!(leftovers(&sandbox), 0);
    }
}
