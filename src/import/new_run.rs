//! The work of `plan import`: finding the map that reads a file of results, and writing its rows as a sealed run.
//!
//! A map is a jq program. The run holds one claim for each row that the map gave, and has the original file and the map
//! as attachments, so that `verify` can apply the map again.

use std::collections::BTreeMap;
use std::path::Path;

use super::claims::Claims;
use super::jq::{FILE_LIMIT_BYTES, MAP_LIMIT_BYTES};
use super::mapping;
use crate::archive::RunWriter;
use crate::format::{ANALYSIS_VERSION, Claim, ImportSource, ImportStart, PLAIN_RUN_FORMAT, Record, RunLabels, Runner};
use crate::util::{Context, Error, Result, Sha256, text};

/// The name and the map of each tool that is recognised by content. Each map gives no row for another tool's file.
const BUILT_IN_MAPS: &[(&str, &str)] = &[
    ("llama-bench", include_str!("tools/llama-bench.jq")),
    ("llama-benchy", include_str!("tools/llama-benchy.jq")),
    ("vllm bench serve", include_str!("tools/vllm-bench.jq")),
    ("AIPerf", include_str!("tools/aiperf.jq")),
];

/// A map to try on the file.
struct CandidateMap {
    /// The tool's name for a built-in map, and the file's name for the user's own.
    name: String,
    code: Vec<u8>,
}

/// Imports `file` as a new run in `out`, with the user's map or else the first built-in one that gives any rows.
///
/// Nothing is written unless every row is valid. Returns the run's claims and its hash.
pub fn import(file: &Path, user_map: Option<&Path>, labels: &RunLabels, out: &Path) -> Result<(Claims, Sha256)> {
    // This fails early if `out` exists and is not an empty folder.
    RunWriter::check_free(out)?;
    let maps = candidate_maps(user_map)?;

    // The maps read a copy, so that the bytes which the run keeps are the bytes that were read, even from a pipe.
    let original = text::read_bytes(file, FILE_LIMIT_BYTES)?;
    let scratch = tempfile::tempdir().cannot("write to", std::env::temp_dir())?;
    let file_copy = scratch.path().join("file");
    let map_copy = scratch.path().join("map");
    std::fs::write(&file_copy, &original).cannot("write", &file_copy)?;

    for map in maps {
        std::fs::write(&map_copy, &map.code).cannot("write", &map_copy)?;
        let rows = mapping::apply_map(&file_copy, &map_copy).map_err(|error| blame_file(error, file))?;
        if rows.is_empty() {
            continue;
        }
        let mut claims = Claims::new(start_record(file, &original, &map, labels));
        let records = build_records(&mut claims, rows).map_err(|error| blame_file(error, file))?;
        let run_hash = write_run(out, &original, &map, &records)?;
        return Ok((claims, run_hash));
    }
    Err(no_rows_error(file, user_map))
}

/// Returns the user's map alone if there is one, and otherwise all the built-in maps.
fn candidate_maps(user_map: Option<&Path>) -> Result<Vec<CandidateMap>> {
    if let Some(path) = user_map {
        let code = text::read_bytes(path, MAP_LIMIT_BYTES)?;
        return Ok(vec![CandidateMap { name: file_name(path), code }]);
    }
    let mut maps = Vec::new();
    for &(tool, code) in BUILT_IN_MAPS {
        maps.push(CandidateMap { name: tool.to_owned(), code: code.as_bytes().to_vec() });
    }
    Ok(maps)
}

/// Makes the run's first record. `original` is the content of `file`.
fn start_record(file: &Path, original: &[u8], map: &CandidateMap, labels: &RunLabels) -> ImportStart {
    let attachments =
        BTreeMap::from([("original".to_owned(), Sha256::of(original)), ("map".to_owned(), Sha256::of(&map.code))]);
    ImportStart {
        format: PLAIN_RUN_FORMAT,
        analysis: ANALYSIS_VERSION,
        runner: Runner::current(),
        campaign: file.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        imported: ImportSource { file: file_name(file), read_as: map.name.clone() },
        labels: labels.clone(),
        files: attachments,
    }
}

/// Adds each row to `claims`, which checks it, and returns all the run's records: the start, the claims and the seal.
fn build_records(claims: &mut Claims, rows: Vec<Claim>) -> Result<Vec<Record>> {
    let mut records = vec![Record::Import(Box::new(claims.start.clone()))];
    for (row_number, row) in (1_usize..).zip(rows) {
        let record = Record::Claim(row);
        if let Err(cause) = claims.accept(record.kind(), Some(&record)) {
            return Err(Error::invalid(format!("row {row_number}: {cause}")));
        }
        records.push(record);
    }
    records.push(Record::Seal(claims.seal()));
    Ok(records)
}

/// Writes the run into `out`, and returns its hash.
fn write_run(out: &Path, original: &[u8], map: &CandidateMap, records: &[Record]) -> Result<Sha256> {
    let mut writer = RunWriter::create(out)?;
    // These are the two attachments that the first record cites by their digests.
    writer.attach(original)?;
    writer.attach(&map.code)?;
    for record in records {
        writer.append(record)?;
    }
    writer.finish()
}

/// Puts the file's path in front of an error, and points to the manual unless the error already has help.
fn blame_file(error: Error, file: &Path) -> Error {
    error.about(file.display()).or_help("docs/import.md describes the formats and the rows")
}

/// Makes the error for a file in which the user's map, or every built-in map, finds no row.
fn no_rows_error(file: &Path, user_map: Option<&Path>) -> Error {
    if let Some(map) = user_map {
        return Error::invalid(format!("{} gives no row for {}", map.display(), file.display()))
            .help("check that the map is for a file of this shape");
    }
    let tools: Vec<&str> = BUILT_IN_MAPS.iter().map(|&(tool, _code)| tool).collect();
    Error::invalid(format!("{} holds no result of {}", file.display(), tools.join(", ")))
        .help("pass --map FILE.jq to say how it is read; see docs/import.md")
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
