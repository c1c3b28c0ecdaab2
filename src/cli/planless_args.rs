//! The flags of the commands that write their own plan, among which is one for every setting.
//!
//! # Commands without a plan file
//!
//! `plan bench`, `plan compare`, `plan tune`, `plan capacity` and `plan bisect` write a plan, run it and keep it in the
//! run, so their results can be verified and repeated like any other. They share these flags.
//!
//! - `--print`: Show that plan, and run nothing.
//! - `--out DIR`, `--resume`, `--label KEY=VALUE`: As for `plan run`.
//! - `--SETTING VALUE,…`: Any [setting](settings.md). A [list or range](language.md#lists-and-ranges), as in `--threads
//!   4,8`, makes an axis.
//!
//! A value of `--gpus`, `--suite`, `--trace`, `--placement` or a model's flag may have commas of its own, so those
//! flags are repeated instead. `--draft-model` and `--tokenizer` take a file or a hub name, and `--placement` takes
//! [CPUs](language.md#placements), except that for `plan bisect` they take the plan's names.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, ArgAction, ArgMatches, Command};

use super::shared_args::LabelArgs;
use crate::app::PlanlessOptions;
use crate::engine;
use crate::format::setting::{SettingRole, SettingScope, ValueType};
use crate::format::{Setting, SettingValue};
use crate::language::SettingFlag;

#[derive(clap::Args)]
pub struct PlanlessArgs {
    /// Show the plan, and run nothing
    #[arg(long)]
    print: bool,
    /// The folder for the results [default: a new one in runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Go on with a run that was interrupted, in --out or else the latest in runs/
    #[arg(long)]
    resume: bool,
    #[command(flatten)]
    labels: LabelArgs,
    #[command(flatten)]
    settings: SettingArgs,
}

impl PlanlessArgs {
    pub fn into_options(self) -> PlanlessOptions {
        let Self { print, out, resume, labels, settings } = self;
        PlanlessOptions { print, out, resume, labels: labels.into_labels(), settings: settings.0 }
    }
}

/// The settings that were given as flags, such as `--threads 4,8`.
struct SettingArgs(Vec<SettingFlag>);

const COMMANDS_WITH_SETTINGS: [&str; 5] = ["bench", "compare", "tune", "capacity", "bisect"];

/// The settings that the help explains. It only names the others.
const COMMON_SETTINGS: [Setting; 6] = [
    Setting::Workload,
    Setting::Threads,
    Setting::GpuLayers,
    Setting::PromptTokens,
    Setting::GenTokens,
    Setting::Budget,
];

/// The settings that it explains instead for a command about a running server's traffic.
const TRAFFIC_SETTINGS: [Setting; 9] = [
    Setting::SloTtft,
    Setting::SloTpot,
    Setting::SloResponse,
    Setting::PromptTokens,
    Setting::GenTokens,
    Setting::Suite,
    Setting::Trace,
    Setting::Load,
    Setting::Budget,
];

pub fn show_traffic_flags(flag: Arg) -> Arg {
    match settings_with_flags().find(|setting| flag.get_id() == setting.name()) {
        // A server that is already running cannot be given the settings of a launch.
        Some(setting) if setting.info().scope == SettingScope::Launch => flag.hide(true),
        Some(setting) => place_in_help(flag, TRAFFIC_SETTINGS.contains(&setting)),
        None => flag,
    }
}

fn place_in_help(flag: Arg, is_common: bool) -> Arg {
    let heading = if is_common { "Settings (several values are each measured)" } else { "More settings" };
    flag.help_heading(heading).hide_short_help(!is_common)
}

/// Keeps the help of a command that takes settings to one screen or two. The man page explains every flag.
pub fn name_further_settings(command: Command) -> Command {
    let further = command.get_arguments().filter(|flag| flag.is_hide_short_help_set() && !flag.is_hide_set());
    let flags = Vec::from_iter(further.filter_map(Arg::get_long).map(|name| format!("--{name}")));
    if flags.is_empty() {
        return command;
    }
    let mut paragraphs = vec![format!("More settings, which `plan settings` explains: {}", flags.join(" "))];
    paragraphs.extend(command.get_after_help().map(ToString::to_string));
    let help_flag = Arg::new("help").short('h').long("help").action(ArgAction::HelpShort).help("Print help");
    command.after_help(paragraphs.join("\n\n")).disable_help_flag(true).arg(help_flag.help_heading(None))
}

/// Gives the first sentence about a setting, and the words that it takes.
fn help_of(setting: Setting) -> String {
    let info = setting.info();
    let sentence = info.help.split(". ").next().unwrap_or_default().trim_end_matches('.');
    match info.ty {
        ValueType::Choice(words) => format!("{sentence} [one of: {}]", words.join(", ")),
        _ => sentence.to_owned(),
    }
}

/// If a command that takes settings was given an engine's own flag for one, this suggests the setting's flag.
pub fn with_tip_on_engine_flags(mut error: clap::Error, arguments: &[OsString]) -> clap::Error {
    let Some(ContextValue::String(unknown)) = error.get(ContextKind::InvalidArg) else { return error };
    let words = Vec::from_iter(arguments.iter().filter_map(|word| word.to_str()?.split('=').next()));
    // Of a flag such as `-ngl`, clap names only the first letter.
    let flag = words.iter().find(|word| word.starts_with(unknown.as_str()));
    if error.kind() == ErrorKind::UnknownArgument
        && words.iter().any(|word| COMMANDS_WITH_SETTINGS.contains(word))
        && let Some((flag, setting)) = flag.and_then(|flag| Some((flag, engine::setting_of_any_flag(flag)?)))
    {
        error.remove(ContextKind::SuggestedArg);
        let tip = format!("{flag} is an engine's name for --{setting}");
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

/// Each command has its own `--engine` and `--model`, since it has its own use for them.
fn settings_with_flags() -> impl Iterator<Item = Setting> {
    Setting::ALL.iter().copied().filter(|setting| !matches!(setting, Setting::Engine | Setting::Model))
}

fn flag_of(setting: Setting) -> Arg {
    let info = setting.info();
    let parse = move |text: &str| {
        let values = setting.expand_list(text.trim())?;
        match values.iter().find(|value| SettingValue::parse(info.ty, value).is_none()) {
            Some(_) => Err(format!("expected {}", info.ty)),
            None => Ok(values),
        }
    };
    let flag = Arg::new(info.name)
        .long(info.name)
        .value_name(if setting.takes_lists() && info.role != SettingRole::Budget { "VALUE,…" } else { "VALUE" })
        .action(ArgAction::Append)
        .value_parser(parse)
        .help(help_of(setting));
    place_in_help(flag, COMMON_SETTINGS.contains(&setting))
}

impl clap::Args for SettingArgs {
    fn augment_args(command: Command) -> Command {
        command.args(settings_with_flags().map(flag_of))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for SettingArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Vec::new();
        for setting in settings_with_flags() {
            let Some(values) = matches.get_many::<Vec<String>>(setting.name()) else { continue };
            let values: Vec<String> = values.flatten().cloned().collect();
            if setting == Setting::Workload && values.len() > 1 {
                return Err(clap::Error::raw(ErrorKind::TooManyValues, "--workload takes one value\n"));
            }
            flags.push((setting, values));
        }
        Ok(Self(flags))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
