//! The hidden command `plan apply-map`, which runs a map on a file of results and prints the rows.
//!
//! A map is a jq program, run here by the jaq library. It may loop or eat memory, which is why it gets a process of its
//! own, under limits. It cannot reach files, the environment or the clock, so it always gives the same rows.
//!
//! A map gets the file's data as its input. The lines outside the data, such as a title or a log, are in `$around`.
//! A map that asks for them gets the file's pieces instead.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use jaq_core::data::JustLut;
use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Filter, Vars, compile};
use jaq_json::Val;

use super::{pieces, source};
use crate::process::{self, ResourceLimits};
use crate::util::{Context, Error, Result, text};

const MIB: u64 = 1 << 20;

/// The largest file of results that can be imported.
pub const FILE_LIMIT_BYTES: u64 = 256 * MIB;

/// The largest map that can be applied.
pub const MAP_LIMIT_BYTES: u64 = MIB;

/// The jq functions that a map does not get. With them, the same file could give other rows on another day or machine.
const IMPURE_FUNCTIONS: &[&str] = &["env", "now", "localtime", "strflocaltime"];

/// The number of characters to which a map's own error is shortened, since it may quote the whole input.
const MAX_ERROR_LENGTH: usize = 400;

/// A map that is ready to run on JSON values.
type CompiledMap = Filter<JustLut<Val>>;

/// Limits this process, applies the map to the file, and prints a line of JSON for each row.
pub fn main(file: &Path, map: &Path) -> Result<()> {
    let file_bytes = file.metadata().cannot("read", file)?.len();
    let limits = limits_for_file(file_bytes);
    process::confine(&limits)?;

    let code = read_text(map, MAP_LIMIT_BYTES)?;
    let content = read_text(file, FILE_LIMIT_BYTES)?;
    let wants_pieces = code.lines().next() == Some(pieces::PIECES_MARKER);
    let input = if wants_pieces {
        source::MapInput { json: text::to_json(&pieces::find(&content)), lines_around: Vec::new() }
    } else {
        // This turns JSON, CSV or a Markdown table into JSON text.
        source::read(&content).map_err(Error::invalid)?
    };
    let mut data = match jaq_json::read::parse_single(input.json.as_bytes()) {
        Ok(data) => data,
        Err(cause) => return Err(Error::invalid(cause.to_string())),
    };
    let lines_around: Val = input.lines_around.into_iter().map(Val::from).collect();

    let compiled = compile_map(&code).map_err(Error::invalid)?;
    // JSON lines with a single row look like one value, which a map for several rows fails on.
    let is_one_record = input.json.starts_with('{') && !input.json.contains('\n');
    if is_one_record && fails_at_once(&compiled, &data, &lines_around) {
        let rows = Val::from_iter([data.clone()]);
        if !fails_at_once(&compiled, &rows, &lines_around) {
            data = rows;
        }
    }
    print_rows(&compiled, data, lines_around, &limits, wants_pieces)
}

/// Whether the map fails before it gives any row.
fn fails_at_once(map: &CompiledMap, data: &Val, lines_around: &Val) -> bool {
    let context = Ctx::<JustLut<Val>>::new(&map.lut, Vars::new([lines_around.clone()]));
    let first_result = map.id.run((context, data.clone())).next();
    matches!(first_result, Some(Err(_)))
}

/// Returns what a map may use: a fixed allowance, and more in proportion to the file. docs/maps.md states the limits.
pub fn limits_for_file(file_bytes: u64) -> ResourceLimits {
    ResourceLimits {
        cpu_seconds: 10 + 4 * (file_bytes / MIB),
        memory_bytes: 1024 * MIB + 40 * file_bytes,
        output_bytes: 64 * MIB + 8 * file_bytes,
    }
}

/// Builds the error for a map that went past a limit, such as `10 s of CPU time`.
pub fn passed_limit(limit: &str) -> Error {
    Error::invalid(format!("the map passed its limit of {limit}"))
        .help("split the file if it is large, or look for a loop in the map that never ends")
}

/// Reads a text file. An error keeps only its last part, the cause, since the path is that of an internal copy.
fn read_text(path: &Path, limit_bytes: u64) -> Result<String> {
    match text::read(path, limit_bytes) {
        Ok(content) => Ok(content),
        Err(error) => {
            let cause = error.message.rsplit(": ").next().unwrap_or_default();
            Err(Error::invalid(cause))
        }
    }
}

/// Compiles a map with jq's standard library and the variable `$around`. The error describes the map's first mistake.
fn compile_map(code: &str) -> std::result::Result<CompiledMap, String> {
    let arena = Arena::default();
    let definitions = jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs());
    let modules = match Loader::new(definitions).load(&arena, File { code, path: () }) {
        Ok(modules) => modules,
        Err(errors) => return Err(describe_first_syntax_error(code, errors)),
    };
    // The callback would read a data file that the map imports. It refuses, so this fails if there is any such file.
    if load::import(&modules, |_file| Err(String::new())).is_err() {
        return Err("a map cannot import other files".to_owned());
    }

    let native_functions = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
    let pure_functions = native_functions.filter(|(name, ..)| !IMPURE_FUNCTIONS.contains(name));
    let compiler = Compiler::default().with_funs(pure_functions).with_global_vars(["$around"]);
    compiler.compile(modules).map_err(|errors| describe_first_undefined_name(code, errors))
}

/// Returns a message for the map's first mistake of syntax, or for its attempt to include a file.
/// It is empty only if jaq reports no mistake at all.
fn describe_first_syntax_error(code: &str, errors: load::Errors<&str, ()>) -> String {
    for (_file, error) in errors {
        match error {
            load::Error::Io(_) => return "a map cannot include other files".to_owned(),
            load::Error::Lex(faults) => {
                if let Some((expected, found)) = faults.first() {
                    return format!("line {} of the map: expected {}", line_number(code, found), expected.as_str());
                }
            }
            load::Error::Parse(faults) => {
                if let Some((expected, found)) = faults.first() {
                    return format!("line {} of the map: expected {}", line_number(code, found), expected.as_str());
                }
            }
        }
    }
    String::new()
}

/// Returns a message for the first name, such as a function's, that the map uses and nothing defines.
fn describe_first_undefined_name(code: &str, errors: compile::Errors<&str, ()>) -> String {
    for (_file, undefined_names) in errors {
        if let Some((name, kind)) = undefined_names.first() {
            return format!("line {} of the map: there is no {} `{name}`", line_number(code, name), kind.as_str());
        }
    }
    String::new()
}

/// Returns the number of the line on which `part` starts, or of the last line if `part` is not a slice of `code`.
fn line_number(code: &str, part: &str) -> usize {
    // jaq points to a mistake with a slice of the code, so the difference of their addresses is its offset.
    let code_before = match part.as_ptr().addr().checked_sub(code.as_ptr().addr()) {
        Some(offset) => code.get(..offset).unwrap_or(code),
        None => code,
    };
    code_before.split('\n').count()
}

/// Runs the map on `data`, with `lines_around` as its `$around`, and prints each row that it gives.
/// A map that `judges_the_file`, as one that reads pieces does, words its errors for the user.
fn print_rows(
    map: &CompiledMap,
    data: Val,
    lines_around: Val,
    limits: &ResourceLimits,
    judges_the_file: bool,
) -> Result<()> {
    // `lut` is jaq's table of the compiled filters, and `id` is the place of the main filter in that table.
    let context = Ctx::<JustLut<Val>>::new(&map.lut, Vars::new([lines_around]));
    let mut stdout = BufWriter::new(std::io::stdout().lock());
    for result in map.id.run((context, data)) {
        match result {
            Ok(row) => check_written(writeln!(stdout, "{row}"), limits)?,
            Err(exception) => {
                let cause = match exception.get_err() {
                    Ok(error) => error.to_string(),
                    Err(_halt) => "it halted".to_owned(),
                };
                if judges_the_file && let Ok(message) = serde_json::from_str::<String>(&cause) {
                    return Err(Error::invalid(text::shorten(&message, MAX_ERROR_LENGTH)));
                }
                return Err(Error::invalid(format!("the map failed: {}", text::shorten(&cause, MAX_ERROR_LENGTH))));
            }
        }
    }
    check_written(stdout.flush(), limits)
}

/// Explains a write that failed. Standard output is a file, so the limit on a file's size is the limit on output.
fn check_written(written: io::Result<()>, limits: &ResourceLimits) -> Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
            Err(passed_limit(&format!("{} of output", text::human_size(limits.output_bytes))))
        }
        other => other.cannot("write to", "standard output"),
    }
}
