//! Turning llama-bench's flags into those of `plan bench`. Most have a single dash and several letters, which clap
//! cannot read.

use std::ffi::OsString;

use crate::engine;
use crate::format::Setting;
use crate::util::{Error, Result};

/// The flags that no setting stands for. They are passed on, with one value for each case.
const PASSED_ON: &[&str] = &[
    "--prio",
    "-C",
    "--cpu-mask",
    "--cpu-strict",
    "-mg",
    "--main-gpu",
    "-nkvo",
    "--no-kv-offload",
    "-dev",
    "--device",
    "-embd",
    "--embeddings",
    "-ot",
    "--override-tensor",
    "-nopo",
    "--no-op-offload",
    "--no-host",
    "-fitt",
    "--fit-target",
    "-fitc",
    "--fit-ctx",
    "-fmoe",
    "--fused-moe",
    "-mla",
    "--mla-attn",
    "-amb",
    "--attn-max-batch",
];

/// A run keeps the verbose log, and progress is shown in any case.
const WITHOUT_EFFECT: &[&str] = &["-v", "--verbose", "--progress"];

/// Each flag that cannot be honoured, with what to do instead.
const UNSUPPORTED: &[(&[&str], &str)] = &[
    (&["-pg", "-gp"], "to time a prompt with its answer, use --workload synthetic with -p and -n"),
    (&["-oe", "--output-err"], "`plan report` gives the run in any other format"),
    (&["-hft", "--hf-token"], "put the token in HF_TOKEN"),
    (&["-hff", "--hf-file"], "name the file after the repository, as in OWNER/NAME:Q8_0"),
    (&["-rpc", "--rpc"], "give it in a plan's `args`"),
    (&["--list-devices"], "ask llama-bench itself"),
];

pub const HELP: &str = "\
llama-bench's own flags work too, with their lists and ranges:
  -p prompt tokens [default: 512], -n generated tokens [default: 128], -d depth, -t threads, -r repetitions,
  -m -hf -b -ub -ngl -ncmoe -fa -ctk -ctv -sm -ts -mmp -dio -lm -o --no-warmup --delay, and others

Each test gets 5 launches. Fewer --launches, shorter -p and -n, and for --quality fewer --chunks save time. Without
--chunks, all of the text is scored.";

/// Rewrites the arguments that follow `bench`. Those of any other command are left alone.
pub fn translate(arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    let command = arguments.iter().skip(1).position(|word| !word.as_encoded_bytes().starts_with(b"-"));
    let Some(first) = command.filter(|position| arguments[position + 1] == "bench").map(|position| position + 2) else {
        return Ok(arguments);
    };
    let mut translated = arguments[..first].to_vec();
    let mut words = arguments.into_iter().skip(first);
    let mut loading = LoadingSwitches::default();
    while let Some(word) = words.next() {
        if word == "--" {
            translated.push(word);
            translated.extend(words);
            break;
        }
        let text = word.to_string_lossy();
        let (flag, joined_value) = text.split_once('=').map_or((&*text, None), |(flag, value)| (flag, Some(value)));
        let next_value = || match joined_value.map(OsString::from).or_else(|| words.next()).map(OsString::into_string) {
            Some(Ok(value)) => Ok(value),
            _ => Err(Error::invalid(format!("{flag} needs a value")).help("`plan bench --help` has examples")),
        };
        match translate_flag(flag, next_value, &mut loading)? {
            Some(own_flags) => translated.extend(own_flags.into_iter().map(OsString::from)),
            None => translated.push(word),
        }
    }
    translated.splice(first..first, loading.load_modes()?.iter().map(|mode| format!("--load-mode={mode}").into()));
    Ok(translated)
}

/// The values of `-mmp` and of `-dio`, which together choose a `load-mode`.
#[derive(Default)]
struct LoadingSwitches {
    mmap: Option<String>,
    direct_io: Option<String>,
}

impl LoadingSwitches {
    fn load_modes(&self) -> Result<Vec<&'static str>> {
        let mut modes = Vec::new();
        if self.mmap.is_none() && self.direct_io.as_deref().is_none_or(|values| values == "0") {
            return Ok(modes);
        }
        for mmap in self.mmap.as_deref().unwrap_or("1").split(',') {
            for direct_io in self.direct_io.as_deref().unwrap_or("0").split(',') {
                let mode = match (mmap, direct_io) {
                    ("0" | "1", "1") => "dio",
                    ("0", "0") => "none",
                    ("1", "0") => "mmap",
                    _ => return Err(Error::invalid("-mmp and -dio take 0 or 1").help("--load-mode has more")),
                };
                modes.extend((!modes.contains(&mode)).then_some(mode));
            }
        }
        Ok(modes)
    }
}

/// Returns the flags of `plan bench` that stand for one of llama-bench's, or `None` for any other word.
fn translate_flag(
    flag: &str,
    next_value: impl FnOnce() -> Result<String>,
    loading: &mut LoadingSwitches,
) -> Result<Option<Vec<String>>> {
    if let Some((_, help)) = UNSUPPORTED.iter().find(|(flags, _)| flags.contains(&flag)) {
        return Err(Error::invalid(format!("llama-bench's {flag} is not supported")).help(*help));
    }
    let for_each = |list: &str, own_flag: &dyn Fn(&str) -> String| list.split(',').map(own_flag).collect();
    let own_flags = match flag {
        _ if WITHOUT_EFFECT.contains(&flag) => Vec::new(),
        // Its value looks like a flag, which must not be translated.
        "--engine-flag" => vec![format!("--engine-flag={}", next_value()?)],
        _ if PASSED_ON.contains(&flag) => vec![format!("--engine-flag={flag}={}", next_value()?)],
        "-m" | "--model" => for_each(&next_value()?, &|model| format!("--model={model}")),
        "-hf" | "-hfr" | "--hf-repo" => {
            for_each(&next_value()?, &|name| format!("--model={}", with_quantisation(name)))
        }
        "-ts" => match next_value()?.as_str() {
            // That is how llama-bench says that the split is left to it.
            "0" => Vec::new(),
            list => for_each(list, &|proportions| format!("--tensor-split={proportions}")),
        },
        "-mmp" | "--mmap" => {
            loading.mmap = Some(next_value()?);
            Vec::new()
        }
        "-dio" | "--direct-io" => {
            loading.direct_io = Some(next_value()?);
            Vec::new()
        }
        "-o" | "--output" => vec![format_flag(&next_value()?)?],
        "--delay" => vec![format!("--cooldown={}s", next_value()?)],
        "--no-warmup" => vec!["--warmup=0".to_owned()],
        _ => match engine::setting_of_llama_bench_flag(flag) {
            Some(setting) => {
                let values = next_value()?;
                let own_values = Vec::from_iter(values.split(',').map(|value| own_value(setting, value)));
                vec![format!("--{setting}={}", own_values.join(","))]
            }
            None if has_one_dash_and_several_letters(flag) => {
                return Err(Error::invalid(format!("{flag} is not supported")).help(HELP));
            }
            None => return Ok(None),
        },
    };
    Ok(Some(own_flags))
}

fn has_one_dash_and_several_letters(word: &str) -> bool {
    word.strip_prefix('-').is_some_and(|name| name.len() > 1 && name.bytes().all(|byte| byte.is_ascii_alphabetic()))
}

/// An empty name after the colon takes the usual quantisation, as llama-bench does if none is named.
fn with_quantisation(hub_name: &str) -> String {
    if hub_name.contains(':') { hub_name.to_owned() } else { format!("{hub_name}:") }
}

fn format_flag(format: &str) -> Result<String> {
    if matches!(format, "jsonl" | "sql") {
        return Err(Error::invalid(format!("llama-bench's -o {format} is not supported")).help("use md, csv or json"));
    }
    Ok(format!("--format={format}"))
}

fn own_value(setting: Setting, value: &str) -> &str {
    match (setting, value) {
        (Setting::FlashAttention, "-1") => "auto",
        (Setting::GpuLayers, "-1") => "all",
        _ => value,
    }
}
