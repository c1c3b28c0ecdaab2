//! The work of `plan import`: applying a map to files of results, and writing its rows as a sealed run.
//!
//! A map is a jq program. The run holds one claim for each row that the map gave, and has the original files and the
//! map as attachments, so that `verify` can apply the map again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::claims::Claims;
use super::jq::{FILE_LIMIT_BYTES, MAP_LIMIT_BYTES};
use super::{known_tools, mapping, source};
use crate::archive::RunWriter;
use crate::format::{
    ANALYSIS_VERSION, Claim, IMPORT_REQUIREMENT, ImportSource, ImportStart, NEWEST_RUN_FORMAT, Record, RunLabels,
    Runner,
};
use crate::util::{Context, Error, Result, Sha256, text};

/// One file of results, and what the map made of it.
struct MappedFile<'a> {
    path: &'a Path,
    /// The name under which the run knows it.
    name: String,
    /// A copy of the bytes that were read, which are the bytes that the run keeps, even of a pipe.
    copy: PathBuf,
    digest: Sha256,
    claims: Vec<Claim>,
}

/// Imports the files, of which there is at least one, as a new run in `out`, with the user's map or the built-in one.
///
/// Nothing is written unless every file has a result and every row is valid. Returns the run's claims and its hash.
pub fn import(files: &[PathBuf], user_map: Option<&Path>, labels: &RunLabels, out: &Path) -> Result<(Claims, Sha256)> {
    // This fails early if `out` exists and is not an empty folder.
    RunWriter::check_free(out)?;
    let map = match user_map {
        Some(path) => text::read_bytes(path, MAP_LIMIT_BYTES)?,
        None => known_tools::built_in_map().into_bytes(),
    };
    let scratch = tempfile::tempdir().cannot("write to", std::env::temp_dir())?;
    let map_copy = scratch.path().join("map");
    std::fs::write(&map_copy, &map).cannot("write", &map_copy)?;

    let mut mapped_files: Vec<MappedFile<'_>> = Vec::new();
    for (path, name) in files.iter().zip(distinct_names(files)) {
        let original = text::read_bytes(path, FILE_LIMIT_BYTES)?;
        let digest = Sha256::of(&original);
        if let Some(twin) = mapped_files.iter().find(|earlier| earlier.digest == digest) {
            let message = format!("{} has the same content as {}", path.display(), twin.path.display());
            return Err(Error::invalid(message).help("give only one of them, so that its results count once"));
        }
        let copy = scratch.path().join(digest.to_string());
        std::fs::write(&copy, &original).cannot("write", &copy)?;
        let name_in_claims = (files.len() > 1).then_some(name.as_str());
        let claims = mapping::apply_map(&copy, name_in_claims, &map_copy).map_err(|error| blame_file(error, path))?;
        if claims.is_empty() {
            return Err(no_rows_error(path, &copy, user_map));
        }
        mapped_files.push(MappedFile { path, name, copy, digest, claims });
    }

    let read_as = user_map.map_or_else(|| tools_found(&mapped_files), file_name);
    let mut claims = Claims::new(start_record(&mapped_files, Sha256::of(&map), read_as, labels));
    let records = build_records(&mut claims, &mapped_files)?;

    let mut writer = RunWriter::create(out)?;
    for file in &mapped_files {
        writer.attach(&text::read_bytes(&file.copy, FILE_LIMIT_BYTES)?)?;
    }
    writer.attach(&map)?;
    for record in &records {
        writer.append(record)?;
    }
    Ok((claims, writer.finish()?))
}

/// Names each file by as few of the last parts of its path as tell all the files apart.
fn distinct_names(files: &[PathBuf]) -> Vec<String> {
    let most_parts = files.iter().map(|path| path.iter().count()).max().unwrap_or(1);
    let mut names = Vec::new();
    for parts in 1..=most_parts {
        names = files.iter().map(|path| last_parts(path, parts)).collect();
        if BTreeSet::from_iter(&names).len() == files.len() {
            break;
        }
    }
    names
}

fn last_parts(path: &Path, count: usize) -> String {
    let skipped = path.iter().count().saturating_sub(count);
    path.iter().skip(skipped).collect::<PathBuf>().to_string_lossy().into_owned()
}

/// Lists the tools that the built-in map names in its rows, in the order of their first rows.
fn tools_found(files: &[MappedFile<'_>]) -> String {
    #[derive(serde::Deserialize)]
    struct RowOfTool {
        tool: String,
    }
    let mut tools = Vec::new();
    for claim in files.iter().flat_map(|file| &file.claims) {
        if let Ok(RowOfTool { tool }) = serde_json::from_str(claim.row.get())
            && !tools.contains(&tool)
        {
            tools.push(tool);
        }
    }
    tools.join(", ")
}

fn start_record(files: &[MappedFile<'_>], map: Sha256, read_as: String, labels: &RunLabels) -> ImportStart {
    let more_files = files[1..].iter().map(|file| file.name.clone()).collect();
    let imported = ImportSource { file: files[0].name.clone(), more_files, read_as };
    let mut attachments = BTreeMap::from([("map".to_owned(), map)]);
    for ((role, _name), file) in imported.files_by_role().into_iter().zip(files) {
        attachments.insert(role, file.digest);
    }
    ImportStart {
        format: NEWEST_RUN_FORMAT,
        requires: vec![IMPORT_REQUIREMENT.to_owned()],
        analysis: ANALYSIS_VERSION,
        runner: Runner::current(),
        campaign: files[0].path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        imported,
        labels: labels.clone(),
        files: attachments,
    }
}

/// Adds each row to `claims`, which checks it, and returns all the run's records: the start, the claims and the seal.
fn build_records(claims: &mut Claims, files: &[MappedFile<'_>]) -> Result<Vec<Record>> {
    let mut records = vec![Record::Import(Box::new(claims.start.clone()))];
    for file in files {
        let earlier = claims.progress();
        for (row_number, claim) in (1_usize..).zip(&file.claims) {
            let record = Record::Claim(claim.clone());
            if let Err(cause) = claims.accept(record.kind(), Some(&record)) {
                return Err(blame_file(Error::invalid(format!("row {row_number}: {cause}")), file.path));
            }
            records.push(record);
        }
        if let Some(cause) = claims.why_all_was_left_out(earlier) {
            return Err(blame_file(Error::invalid(cause), file.path));
        }
    }
    records.push(Record::Seal(claims.seal()));
    Ok(records)
}

/// Puts the file's path in front of an error, and points to the manual unless the error already has help.
fn blame_file(error: Error, file: &Path) -> Error {
    error.about(file.display()).or_help("docs/maps.md describes the formats and the rows")
}

/// Makes the error for a file in which the map finds no row. `copy` has the file's content.
fn no_rows_error(file: &Path, copy: &Path, user_map: Option<&Path>) -> Error {
    if let Some(map) = user_map {
        return Error::invalid(format!("{} gives no row for {}", map.display(), file.display()))
            .help("check that the map is for a file of this shape");
    }
    let mut message = format!("{} holds no result of {}", file.display(), known_tools::TOOL_NAMES);
    // Damage may be what hides the results, and would stop a map of the user's too.
    if let Ok(content) = text::read(copy, FILE_LIMIT_BYTES)
        && let Err(cause) = source::read(&content)
    {
        message += &format!("\nread as one table or as JSON, it fails: {cause}");
    }
    Error::invalid(message).help("pass --map FILE.jq to say how it is read; see docs/import.md")
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
