//! The docs and the shipped plans stay true.

use crate::support::{ROOT, Sandbox};

#[test]
fn the_settings_page_is_what_the_table_gives() {
    let page = Sandbox::new().plan("settings").exits(0).stdout;
    assert!(page == include_str!("../../docs/settings.md"), "run `cargo run -- settings > docs/settings.md`");
}

#[test]
fn the_quickstart_is_fully_pinned() {
    Sandbox::new().plan(&format!("check {ROOT}/plans/quickstart.kdl --locked")).exits(0);
}
