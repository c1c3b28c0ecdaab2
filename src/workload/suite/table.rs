//! Turns a row of a suite that was saved as a table into the JSON object that a suite in JSON would have for it.

use serde_json::{Map, Value, json};

use crate::util::rows;

/// The fields of a task. A table has a column for each one that it uses.
pub const TASK_FIELDS: &[&str] = &["id", "prompt", "prompt-file", "messages", "system", "checks", "facts"];

/// The types of check. In a table, a column titled `TYPE` or `TYPE:NAME` is a check of that type.
pub const CHECK_TYPES: &[&str] = &["exact", "contains", "absent", "regex", "json"];

/// Returns the task's JSON object, or a message that says what is wrong with the row.
/// `cells` holds the column's title and the text of each cell that is not empty.
pub fn cells_to_json(cells: &[(String, String)]) -> Result<Value, String> {
    let mut fields = Map::new();
    let mut column_checks = Vec::new();
    for (title, cell) in cells {
        let (column, check_name) = title.split_once(':').unwrap_or((title, ""));
        let column = rows::column_name(column);
        let mut value = cell_to_json(&column, cell)?;
        if column == "checks" {
            super::check::keep_written_digits(&mut value, cell);
        }

        if CHECK_TYPES.contains(&column.as_str()) {
            column_checks.push(json!({"name": check_name.trim(), "type": column, "value": value}));
        } else if TASK_FIELDS.contains(&column.as_str()) && fields.contains_key(&column) {
            return Err(format!("two columns are named `{column}`"));
        } else {
            fields.insert(column, value);
        }
    }

    // A `checks` column that holds no array is left as it is, and is refused when the task is read.
    if let Value::Array(checks) = fields.entry("checks").or_insert(json!([])) {
        checks.extend(column_checks);
    }
    Ok(Value::Object(fields))
}

/// Reads a cell as JSON, as a name without the spaces around it, or as plain text, whichever its column holds.
fn cell_to_json(column: &str, cell: &str) -> Result<Value, String> {
    match column {
        "checks" | "messages" | "facts" | "json" => {
            rows::parse(cell).map_err(|cause| format!("its `{column}` is {cause}"))
        }
        // A cell of such a column that is not JSON is the author's own text.
        "turns" | "tools" | "tool-choice" => Ok(rows::parse(cell).unwrap_or(Value::from(cell.trim()))),
        "id" | "prompt-file" => Ok(Value::from(cell.trim())),
        _ => Ok(Value::from(cell)),
    }
}
