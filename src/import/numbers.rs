//! Rewriting numbers as spreadsheets write them, with decimal commas or grouped digits, in the plain form of JSON.
//!
//! A cell such as `1,234` can be read in two ways, so the decimal mark is chosen once, for the whole table. The
//! *decimal mark* is the point or the comma before a number's fraction, and the *separator* is what divides the cells.
//!
//! **This behaviour is frozen.** `verify` reads an imported run's original file again, and expects the same rows.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use crate::util::markdown_table::TitledCells;

/// The hyphen and the typographic minus.
const MINUS_SIGNS: [char; 2] = ['-', '\u{2212}'];

/// The characters that may stand between groups of three digits. The last two are no-break spaces.
const GROUP_SEPARATORS: [char; 7] = [',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}'];

#[derive(Clone, Copy, PartialEq)]
enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    fn as_char(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }
}

/// Rewrites the numbers of a table whose cells were separated by `separator`.
///
/// A column is rewritten only if all its numbers can be read with the table's decimal mark. Cells that are not numbers
/// stay as they are. It is an error if a guess at the mark could make a number a thousand times too large.
pub fn normalise(rows: &mut [TitledCells], separator: u8) -> Result<(), String> {
    let columns = survey_columns(rows);
    let choice = choose_mark(&columns, separator);
    if !choice.is_certain {
        refuse_doubtful_thousands(&columns, choice.mark)?;
    }
    for row in rows {
        for (title, cell) in row {
            if let Some(column) = columns.get(title)
                && column.reads_with(choice.mark)
                && let Some(plain) = plain_spelling(cell, choice.mark)
            {
                *cell = plain;
            }
        }
    }
    Ok(())
}

/// Which decimal marks fit the numbers of one column. A cell that is a number with neither mark is not counted.
struct NumberColumn {
    all_read_with_point: bool,
    all_read_with_comma: bool,
    /// The first cell whose reading depends on the mark, such as `1,234`.
    first_ambiguous_cell: Option<String>,
}

impl NumberColumn {
    const EMPTY: Self = Self { all_read_with_point: true, all_read_with_comma: true, first_ambiguous_cell: None };

    fn reads_with(&self, mark: DecimalMark) -> bool {
        match mark {
            DecimalMark::Point => self.all_read_with_point,
            DecimalMark::Comma => self.all_read_with_comma,
        }
    }
}

/// Tries both marks on every cell, and returns each column that holds any number, by its title.
fn survey_columns(rows: &[TitledCells]) -> BTreeMap<String, NumberColumn> {
    let mut columns = BTreeMap::new();
    for (title, cell) in rows.iter().flatten() {
        let with_point = plain_spelling(cell, DecimalMark::Point);
        let with_comma = plain_spelling(cell, DecimalMark::Comma);
        if with_point.is_none() && with_comma.is_none() {
            continue;
        }
        let column = columns.entry(title.clone()).or_insert(NumberColumn::EMPTY);
        column.all_read_with_point &= with_point.is_some();
        column.all_read_with_comma &= with_comma.is_some();
        if with_point != with_comma && column.first_ambiguous_cell.is_none() {
            column.first_ambiguous_cell = Some(cell.clone());
        }
    }
    columns
}

struct MarkChoice {
    mark: DecimalMark,
    /// Whether the mark both won the vote of the columns and is the usual one with the separator.
    is_certain: bool,
}

/// Chooses the decimal mark by a vote among the columns that fit only one of the two marks.
/// On a tie, it chooses the mark that is usual with the separator.
fn choose_mark(columns: &BTreeMap<String, NumberColumn>, separator: u8) -> MarkChoice {
    let mut point_only_columns = 0;
    let mut comma_only_columns = 0;
    for column in columns.values() {
        if column.all_read_with_point && !column.all_read_with_comma {
            point_only_columns += 1;
        }
        if column.all_read_with_comma && !column.all_read_with_point {
            comma_only_columns += 1;
        }
    }

    // Spreadsheets separate cells with `;` where the comma is the decimal mark.
    let usual_mark = if separator == b';' { DecimalMark::Comma } else { DecimalMark::Point };
    let majority_mark = match usize::cmp(&point_only_columns, &comma_only_columns) {
        Ordering::Greater => DecimalMark::Point,
        Ordering::Less => DecimalMark::Comma,
        Ordering::Equal => return MarkChoice { mark: usual_mark, is_certain: false },
    };
    MarkChoice { mark: majority_mark, is_certain: majority_mark == usual_mark }
}

/// Fails if some column fits both marks, and `mark` would read its first ambiguous cell as grouped thousands.
fn refuse_doubtful_thousands(columns: &BTreeMap<String, NumberColumn>, mark: DecimalMark) -> Result<(), String> {
    for (title, column) in columns {
        if column.all_read_with_point
            && column.all_read_with_comma
            && let Some(cell) = &column.first_ambiguous_cell
            && !cell.contains(mark.as_char())
        {
            return Err(format!(
                "`{cell}` in the column `{title}` may have decimals or grouped thousands; \
                 save the file without grouping, and with one decimal mark throughout"
            ));
        }
    }
    Ok(())
}

/// Respells a cell with a decimal point and without grouping. Returns `None` if it is not a number with this mark.
fn plain_spelling(cell: &str, mark: DecimalMark) -> Option<String> {
    let exponent_start = cell.find(['e', 'E']).unwrap_or(cell.len());
    let (signed, exponent) = cell.split_at(exponent_start);
    let (sign, unsigned) = match signed.strip_prefix(MINUS_SIGNS) {
        Some(unsigned) => ("-", unsigned),
        None => ("", signed),
    };

    let plain = match unsigned.split_once(mark.as_char()) {
        Some((whole, fraction)) if is_digits(fraction) => format!("{sign}{}.{fraction}{exponent}", ungroup(whole)?),
        Some(_) => return None,
        None => format!("{sign}{}{exponent}", ungroup(unsigned)?),
    };
    // Parsing is what checks the exponent.
    if plain.parse::<f64>().is_ok() { Some(plain) } else { None }
}

/// Returns the digits of a number's whole part without their group separators, such as `1234` for `1 234`.
/// Returns `None` unless the text is plain digits, or digits that are properly grouped in thousands.
fn ungroup(whole: &str) -> Option<String> {
    let groups: Vec<&str> = whole.split(GROUP_SEPARATORS).collect();
    let (leading_group, later_groups) = groups.split_first()?;
    if !is_digits(leading_group) {
        return None;
    }
    let is_grouped = !later_groups.is_empty();
    if is_grouped && (leading_group.len() > 3 || leading_group.starts_with('0')) {
        return None;
    }
    for group in later_groups {
        if group.len() != 3 || !is_digits(group) {
            return None;
        }
    }
    Some(groups.concat())
}

/// Returns whether the text is one or more ASCII digits.
fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Normalises a table of one row, and joins its cells with `|`.
    fn normalise_row(cells: &[&str], separator: u8) -> Result<String, String> {
        let mut row = TitledCells::new();
        for (column, cell) in cells.iter().enumerate() {
            row.push((column.to_string(), cell.to_string()));
        }
        let mut rows = [row];
        normalise(&mut rows, separator)?;
        let normalised: Vec<&str> = rows[0].iter().map(|(_title, cell)| cell.as_str()).collect();
        Ok(normalised.join("|"))
    }

    #[test]
    fn other_columns_decide_what_a_mark_before_three_digits_is() {
        assert_eq!(normalise_row(&["1.234", "0,5", "1 000,25", "1,5E-3"], b';').unwrap(), "1234|0.5|1000.25|1.5E-3");
        assert_eq!(normalise_row(&["1,234", "0.5", "2.25", "0,1", "1.2.3"], b',').unwrap(), "1234|0.5|2.25|0,1|1.2.3");
        assert_eq!(normalise_row(&["1,234", "007"], b';').unwrap(), "1.234|007");
        for (cells, separator) in [(&["1,234"][..], b','), (&["12,345", "12.4"], b';'), (&["12.345", "1,1"], b',')] {
            assert!(normalise_row(cells, separator).unwrap_err().contains("decimals or grouped thousands"));
        }
    }
}
