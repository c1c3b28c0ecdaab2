//! What the names of a model's files say about them.
//!
//! A large GGUF model is split into several files, its *shards*, which are named like `NAME-00002-of-00003.gguf`.
//! These have nothing to do with the shards of a campaign.

use std::collections::BTreeSet;

/// Both numbers in the name of a shard are padded with zeros to this many digits.
const SHARD_DIGITS: usize = 5;

pub fn is_gguf(file_name: &str) -> bool {
    file_name.to_lowercase().ends_with(".gguf")
}

/// Returns the names of all shards of the model that this file belongs to, in order.
/// A file that is not named like a shard is a whole model, and the list then holds only its own name.
pub fn shards(file_name: &str) -> Vec<String> {
    let Some(SplitModelName { stem, shard_count }) = parse_shard_name(file_name) else {
        return vec![file_name.to_owned()];
    };
    let mut names = Vec::new();
    for number in 1..=shard_count {
        names.push(format!("{stem}-{number:0SHARD_DIGITS$}-of-{shard_count:0SHARD_DIGITS$}.gguf"));
    }
    names
}

/// Returns a file's name without `.gguf`, and without the numbers of a shard.
pub fn model_stem(file_name: &str) -> &str {
    parse_shard_name(file_name).map_or(file_name.trim_end_matches(".gguf"), |name| name.stem)
}

/// The parts of a name that all shards of one model share.
struct SplitModelName<'a> {
    /// What comes before the shard's number.
    stem: &'a str,
    shard_count: u32,
}

/// Takes the stem and the count from a name `STEM-NUMBER-of-COUNT.gguf`, whose number must be from 1 to the count.
/// Returns `None` for any other name.
fn parse_shard_name(file_name: &str) -> Option<SplitModelName<'_>> {
    let (stem_and_number, shard_count) = file_name.strip_suffix(".gguf")?.rsplit_once("-of-")?;
    let (stem, number) = stem_and_number.rsplit_once('-')?;
    let number = parse_padded_number(number)?;
    let shard_count = parse_padded_number(shard_count)?;
    if (1..=shard_count).contains(&number) { Some(SplitModelName { stem, shard_count }) } else { None }
}

fn parse_padded_number(digits: &str) -> Option<u32> {
    if digits.len() == SHARD_DIGITS { digits.parse().ok() } else { None }
}

/// Returns one name for each GGUF model among the paths: that of its first shard, or of its only file.
pub fn gguf_models<'a>(paths: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
    let mut models = BTreeSet::new();
    for path in paths {
        if is_gguf(path) && !is_vision_projector(path) {
            let first_shard = shards(path).swap_remove(0);
            models.insert(first_shard);
        }
    }
    models
}

/// Whether the file is named like a vision projector, which accompanies a model and is not a model itself.
fn is_vision_projector(path: &str) -> bool {
    let (_, file_name) = path.rsplit_once('/').unwrap_or(("", path));
    file_name.starts_with("mmproj")
}
