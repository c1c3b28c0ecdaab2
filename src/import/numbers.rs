//! Numbers as spreadsheets write them, with decimal commas or grouped digits.

use std::collections::BTreeMap;

pub type Cells = Vec<(String, String)>;

/// The plain spelling of `cell`, if it is a number with this decimal mark.
fn plain(cell: &str, mark: char) -> Option<String> {
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let (number, exponent) = cell.split_at(cell.find(['e', 'E']).unwrap_or(cell.len()));
    let (sign, number) = number.strip_prefix(['-', '\u{2212}']).map_or(("", number), |rest| ("-", rest));
    let (whole, fraction) = number.split_once(mark).map_or((number, None), |(whole, fraction)| (whole, Some(fraction)));
    let groups: Vec<&str> = whole.split([',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}']).collect();
    let grouped = groups.len() == 1
        || (groups[0].len() <= 3 && !groups[0].starts_with('0') && groups[1..].iter().all(|group| group.len() == 3));
    let point = fraction.map(|fraction| format!(".{fraction}")).unwrap_or_default();
    let plain = format!("{sign}{}{point}{exponent}", groups.concat());
    (grouped && groups.iter().all(|group| digits(group)) && fraction.is_none_or(digits) && plain.parse::<f64>().is_ok())
        .then_some(plain)
}

/// Rewrites every column that holds only numbers. The decimal mark is the one that most columns can only have.
pub fn normalise(rows: &mut [Cells], separator: u8) -> Result<(), String> {
    // For each column: whether all of it reads with a point, and with a comma, and a cell that reads two ways.
    let mut columns: BTreeMap<String, (bool, bool, Option<String>)> = BTreeMap::new();
    for (title, cell) in rows.iter().flatten() {
        let [point, comma] = ['.', ','].map(|mark| plain(cell, mark));
        if point.is_some() || comma.is_some() {
            let column = columns.entry(title.clone()).or_insert((true, true, None));
            let twofold = (point != comma).then(|| cell.clone());
            *column = (column.0 && point.is_some(), column.1 && comma.is_some(), column.2.take().or(twofold));
        }
    }
    let only = |marks| columns.values().filter(|(point, comma, _)| (*point, *comma) == marks).count();
    let usual = if separator == b';' { ',' } else { '.' };
    let votes = only((true, false)).cmp(&only((false, true)));
    let mark = [',', usual, '.'][(votes as i8 + 1) as usize];
    // A thousandfold reading needs both the separator and other columns behind it.
    let sure = votes.is_ne() && mark == usual;
    let mut twofold = columns
        .iter()
        .filter(|(_, (point, comma, _))| *point && *comma)
        .filter_map(|(title, (.., cell))| Some((title, cell.as_ref()?)));
    if let Some((title, cell)) = twofold.find(|(_, cell)| !sure && !cell.contains(mark)) {
        return Err(format!(
            "`{cell}` in the column `{title}` may have decimals or grouped thousands; save the file without grouping, and with one decimal mark throughout"
        ));
    }
    for (title, cell) in rows.iter_mut().flatten() {
        let fits = columns.get(title).is_some_and(|(point, comma, _)| if mark == '.' { *point } else { *comma });
        if let Some(plain) = plain(cell, mark).filter(|_| fits) {
            *cell = plain;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cells: &[&str], separator: u8) -> Result<String, String> {
        let mut rows = [(0..).zip(cells).map(|(title, cell): (u8, _)| (title.to_string(), cell.to_string())).collect()];
        normalise(&mut rows, separator)?;
        Ok(rows[0].iter().map(|(_, cell)| &**cell).collect::<Vec<_>>().join("|"))
    }

    #[test]
    fn other_columns_decide_what_a_mark_before_three_digits_is() {
        assert_eq!(read(&["1.234", "0,5", "1 000,25", "1,5E-3"], b';').unwrap(), "1234|0.5|1000.25|1.5E-3");
        assert_eq!(read(&["1,234", "0.5", "2.25", "0,1", "1.2.3"], b',').unwrap(), "1234|0.5|2.25|0,1|1.2.3");
        assert_eq!(read(&["1,234", "007"], b';').unwrap(), "1.234|007");
        for (cells, separator) in [(&["1,234"][..], b','), (&["12,345", "12.4"], b';'), (&["12.345", "1,1"], b',')] {
            assert!(read(cells, separator).unwrap_err().contains("decimals or grouped thousands"));
        }
    }
}
