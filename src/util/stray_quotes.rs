//! Finding quotes that a table's author meant as text, and that a CSV parser would silently take as quoting.

use regex::Regex;

/// Returns the line of each such quote, with what is wrong. `columns` is the number of the header's cells.
pub fn find(content: &str, separator: u8, columns: usize) -> Vec<(usize, &'static str)> {
    let between = regex::escape(&char::from(separator).to_string());
    let quoted_cell = Regex::new(&format!(r#"(?m)(?:^|{between})"(?<inside>(?:[^"]|"")*)"(?<after>[^{between}\n]*)"#))
        .expect("the pattern is valid for every separator");

    let mut faults = Vec::new();
    let (mut line, mut counted_bytes) = (1, 0);
    for cell in quoted_cell.captures_iter(content) {
        let start = cell.get_match().start();
        line += content[counted_bytes..start].matches('\n').count();
        counted_bytes = start;
        if !cell["after"].trim().is_empty() {
            faults
                .push((line, "a cell goes on after its closing quote; put it all in quotes, and double those within"));
        } else if separator == b'\t' && holds_rows(&cell["inside"], columns) {
            faults.push((
                line,
                "a quote that opens here takes in later rows; put the cell in quotes, and double that one",
            ));
        }
    }
    faults
}

/// Whether each later line of a cell starts like a row of TSV. Code that is indented with tabs does not.
fn holds_rows(cell: &str, columns: usize) -> bool {
    let starts_like_row = |line: &str| !line.starts_with('\t') && (1..columns).contains(&line.matches('\t').count());
    cell.contains('\n') && cell.split('\n').skip(1).all(starts_like_row)
}
