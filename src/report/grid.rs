//! Aligned columns of plain text.

use unicode_width::UnicodeWidthStr;

use crate::domain::text;

pub struct Column {
    pub header: String,
    pub numeric: bool,
    pub cells: Vec<String>,
}

/// Columns must be equally long.
pub fn render(columns: &[Column]) -> String {
    let mut lines = vec![String::new(); columns.first().map_or(0, |column| column.cells.len() + 2)];
    for column in columns {
        let mut cells: Vec<String> = [&column.header]
            .into_iter()
            .chain(&column.cells)
            .map(|cell| text::printable(cell).replace('\n', " "))
            .collect();
        let width = cells.iter().map(|cell| cell.width()).max().unwrap_or(0);
        cells.insert(1, "-".repeat(width));
        for (line, cell) in lines.iter_mut().zip(cells) {
            let padding = " ".repeat(width - cell.width());
            *line += &if column.numeric { format!("{padding}{cell}  ") } else { format!("{cell}{padding}  ") };
        }
    }
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// Enough decimals for about four significant digits.
pub fn decimals(value: f64) -> usize {
    match value.abs() {
        1000.0.. => 0,
        100.0.. => 1,
        1.0.. | 0.0 => 2,
        _ => 3,
    }
}
