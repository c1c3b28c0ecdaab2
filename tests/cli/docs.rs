//! The docs and the shipped plans stay true.

use crate::support::{ROOT, Sandbox, schema};

#[test]
fn the_settings_page_is_what_the_table_gives() {
    let page = Sandbox::new().plan("settings").exits(0).stdout;
    assert!(page == include_str!("../../docs/settings.md"), "run `cargo run -- settings > docs/settings.md`");
}

#[test]
fn the_quickstart_is_fully_pinned() {
    Sandbox::new().plan(&format!("check {ROOT}/plans/quickstart.kdl --locked")).exits(0);
}

#[test]
fn the_schema_is_what_the_types_give_and_rejects_a_wrong_record() {
    let sandbox = Sandbox::with_stand_in("phase \"p\" {}");
    assert!(
        sandbox.plan("schema").exits(0).stdout == schema::TEXT,
        "run `cargo run -- schema > docs/record.schema.json`"
    );
    sandbox.run(0);
    let mut sample = sandbox.records("sample").remove(0);
    sample["bench"]["duration_ns"] = "fast".into();
    assert!(schema::fault(&sample).unwrap().contains("duration_ns"));
}

/// Never make these files again: they stand for every run and golden that users have stored.
#[test]
fn a_run_and_a_golden_of_format_1_still_open_whole() {
    let (sandbox, stored) = (Sandbox::new(), format!("{ROOT}/tests/fixtures/format-1"));
    sandbox.plan(&format!("verify {stored}/run --signers {stored}/signer.pub")).exits(0).says("2 completed");
    assert_eq!(crate::support::figure(&sandbox.cases(&format!("{stored}/run"))[0], "decode_tok_s", "mean"), 7.5);
    sandbox.plan(&format!("diff {stored}/golden.json {stored}/run")).exits(0);
}
