//! The pieces of a Markdown document, written so that names and model output in them stay plain text.

use super::grid::Column;
use crate::util::text;

/// The fewest backticks that Markdown accepts as the fence of a code block.
const SHORTEST_FENCE: usize = 3;

/// Escapes text for one line or one table cell, so that it cannot become markup, HTML or a mention.
pub fn escape(content: &str) -> String {
    let characters: Vec<char> = text::printable(content).chars().collect();
    let mut escaped = String::new();
    for (position, &character) in characters.iter().enumerate() {
        match character {
            '\n' => escaped.push(' '),
            '<' => escaped.push_str("&lt;"),
            '&' => escaped.push_str("&amp;"),
            // A backslash does not keep GitHub from seeing a mention, but a zero-width space after the `@` does.
            '@' => escaped.push_str("@&#8203;"),
            _ => {
                if needs_backslash(&characters, position) {
                    escaped.push('\\');
                }
                escaped.push(character);
            }
        }
    }
    escaped
}

/// Returns whether Markdown could take the character at this position for markup.
fn needs_backslash(characters: &[char], position: usize) -> bool {
    match characters[position] {
        '\\' | '`' | '*' | '[' | ']' | '|' | '~' | '#' | '$' | '!' => true,
        '_' => !is_inside_a_word(characters, position),
        // These open a quotation or a list, but only at the start of a line.
        '>' | '-' | '+' => position == 0,
        _ => false,
    }
}

fn is_inside_a_word(characters: &[char], position: usize) -> bool {
    if position == 0 || position + 1 == characters.len() {
        return false;
    }
    characters[position - 1].is_alphanumeric() && characters[position + 1].is_alphanumeric()
}

/// Writes a list with a bullet for each line, and escapes the lines.
pub fn bullet_list(lines: &[String]) -> String {
    let mut list = String::new();
    for line in lines {
        list += &format!("- {}\n", escape(line));
    }
    list
}

/// Writes a code block. Its fence is longer than any series of backticks in `content`, which therefore cannot end it.
pub fn code_block(language: &str, content: &str) -> String {
    let backtick_series = content.split(|character| character != '`');
    let longest_series = backtick_series.map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(SHORTEST_FENCE.max(longest_series + 1));
    let content = text::printable(content.trim_end_matches('\n'));
    format!("{fence}{language}\n{content}\n{fence}\n")
}

/// Writes a table, and escapes its headers and cells. Without any columns the result is empty.
pub fn table(columns: &[Column]) -> String {
    let Some(first_column) = columns.first() else {
        return String::new();
    };
    let mut headers = Vec::new();
    let mut alignments = Vec::new();
    for column in columns {
        headers.push(escape(&column.header));
        let alignment = if column.numeric { "--:" } else { "---" };
        alignments.push(alignment.to_owned());
    }

    let mut table = table_row(&headers);
    table += &table_row(&alignments);
    for row in 0..first_column.cells.len() {
        let mut cells = Vec::new();
        for column in columns {
            // A sign would begin a list at the start of a line, but not in a cell.
            let cell = &column.cells[row];
            let (sign, rest) =
                cell.split_at(usize::from(column.numeric && cell.len() > 1 && cell.starts_with(['+', '-'])));
            cells.push(format!("{sign}{}", escape(rest)));
        }
        table += &table_row(&cells);
    }
    table
}

fn table_row(cells: &[String]) -> String {
    format!("| {} |\n", cells.join(" | "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_text_stays_text() {
        assert_eq!(
            escape("a|b <img> [x](y) _z_ decode_tok_s @all\n#1"),
            "a\\|b &lt;img> \\[x\\](y) \\_z\\_ decode_tok_s @&#8203;all \\#1"
        );
        assert_eq!(code_block("diff", "```\n# x\n"), "````diff\n```\n# x\n````\n");
    }
}
