//! The command lines that a plan spells out: the tool that the `command` workload runs, and a custom engine's server.
//!
//! The plan gives each as words, which may hold placeholders such as `{model}` or `{threads}`. A setting's placeholder
//! becomes its value. A path or a port becomes a reference, which gets its value only when the launch starts.

use std::collections::BTreeSet;

use super::draft::CaseDraft;
use crate::engine::{Adapter, MODEL_NAME};
use crate::format::{Reference, RunningServer, Setting, Settings, Word, is_setting_of_format_1};
use crate::language::{Diagnostic, Diagnostics, ModelSource, Plan, Span};
use crate::util::text;

/// The placeholders with a meaning of their own. Any setting's name, and `model:NAME`, are placeholders too.
const FIXED_PLACEHOLDERS: &[&str] = &["model", "programs", "scratch", "url", "served-as"];
/// The length of the shortest name in braces that is taken for a misspelt placeholder. A shorter one is too likely to
/// be meant as text.
const MIN_MISSPELLING_LENGTH: usize = 4;

/// The parts of a case from which such a command line is built.
pub struct PlannedCommand<'a> {
    pub plan: &'a Plan,
    pub draft: &'a CaseDraft<'a>,
    /// The case's settings, with all defaults filled in.
    pub settings: &'a Settings,
    /// The adapter of the case's engine, which knows the names of that engine's programs.
    pub adapter: &'a dyn Adapter,
    pub owner: CommandOwner<'a>,
}

/// Whose command it is.
#[derive(Clone, Copy)]
pub enum CommandOwner<'a> {
    /// The command workload's tool, with the server that it talks to if that is already running.
    Tool(Option<&'a RunningServer>),
    /// A custom engine, with the place of its `command` line.
    Engine(Option<Span>),
}

/// What a name in braces stands for.
enum BracedName {
    /// It is a placeholder, with this value.
    Value(Word),
    /// It is a placeholder, or a misspelling of one, that has no value in this case.
    NoValue { help: String },
    /// It is ordinary text, as in JSON or a shell script.
    PlainText,
}

/// Returns the settings that the words name in braces, whether or not they have values yet.
pub fn settings_named_in(words: &[String]) -> BTreeSet<Setting> {
    let mut settings = BTreeSet::new();
    for word in words {
        for piece in word.split_inclusive('}') {
            if let Some((_text_before, name)) = split_off_braced_name(piece)
                && let Some(setting) = Setting::named(name)
            {
                settings.insert(setting);
            }
        }
    }
    settings
}

/// Splits `TEXT{NAME}` into its text and its name. Returns `None` if the piece does not end with a name in braces.
fn split_off_braced_name(piece: &str) -> Option<(&str, &str)> {
    piece.strip_suffix('}')?.rsplit_once('{')
}

impl PlannedCommand<'_> {
    /// Turns the words of the plan's `command` line into a program and its arguments.
    pub fn build_argv(&self, words: &[String], diagnostics: &mut Diagnostics) -> Vec<Word> {
        let Some(program) = words.first() else {
            // If the plan has an error here already, that may be why the command is missing.
            if !self.draft.layers.has_errors() {
                let error = Diagnostic::error(self.command_span(), "the command workload needs a command");
                diagnostics.push(error.help("add command \"PROGRAM\" \"ARGUMENT\" …"));
            }
            return Vec::new();
        };

        let mut argv = Vec::new();
        for word in words {
            argv.push(self.replace_placeholders(word, diagnostics));
        }
        // One of the engine's own programs is taken from the engine's folder.
        if self.adapter.build_layout().programs.contains(&program.as_str()) {
            argv[0] = Word::program(program);
        } else if let CommandOwner::Engine(_) = self.owner
            && program.contains('/')
            && !program.starts_with(['/', '{'])
        {
            argv[0] = Word::program(program.trim_start_matches("./"));
        }
        argv
    }

    fn running_server(&self) -> Option<&RunningServer> {
        match self.owner {
            CommandOwner::Tool(server) => server,
            CommandOwner::Engine(_) => None,
        }
    }

    fn starts_the_server(&self) -> bool {
        matches!(self.owner, CommandOwner::Engine(_))
    }

    /// Returns the place of the `command` line that applies to the case, or else that of its `workload`.
    fn command_span(&self) -> Span {
        if let CommandOwner::Engine(Some(span)) = self.owner {
            return span;
        }
        for layer in self.draft.layers.iter().rev() {
            if let Some(span) = layer.command_span {
                return span;
            }
        }
        self.draft.span(Setting::Workload)
    }

    /// Replaces each placeholder in one word by its value, and reports those that have none.
    fn replace_placeholders(&self, word: &str, diagnostics: &mut Diagnostics) -> Word {
        let mut parts: Vec<Word> = Vec::new();
        for piece in word.split_inclusive('}') {
            let Some((text_before, name)) = split_off_braced_name(piece) else {
                parts.push(piece.into());
                continue;
            };
            match self.resolve(name) {
                BracedName::Value(value) => {
                    parts.push(text_before.into());
                    parts.push(value);
                }
                BracedName::NoValue { help } => {
                    let message = format!("`{{{name}}}` has no value here");
                    diagnostics.push(Diagnostic::error(self.command_span(), message).help(help));
                }
                BracedName::PlainText => parts.push(piece.into()),
            }
        }

        let empty_text = Word::from("");
        parts.retain(|part| *part != empty_text);
        if parts.len() == 1 { parts.remove(0) } else { Word::joined(parts) }
    }

    /// Decides what a name in braces stands for in this case.
    fn resolve(&self, name: &str) -> BracedName {
        let has_draft_model = self.settings.get(Setting::DraftModel).is_some();
        match name {
            "scratch" => BracedName::Value(Reference::Scratch.into()),
            "port" if self.starts_the_server() => BracedName::Value(Reference::Port.into()),
            "model" => self.resolve_local_path(Reference::Model),
            "programs" => self.resolve_local_path(Reference::Programs),
            "url" => self.resolve_server_url(),
            "served-as" => self.resolve_served_name(),
            "draft-model" if has_draft_model => BracedName::Value(Reference::DraftModel.into()),
            _ => {
                if let Some(model_name) = name.strip_prefix("model:") {
                    self.resolve_other_model(model_name)
                } else if let Some(setting) = Setting::named(name) {
                    self.resolve_setting(setting)
                } else if is_misspelt_placeholder(name) {
                    BracedName::NoValue { help: text::suggest_or_list(name, FIXED_PLACEHOLDERS) }
                } else {
                    BracedName::PlainText
                }
            }
        }
    }

    /// Resolves `{model}` or `{programs}`. A server that is already running has no such paths on this machine.
    fn resolve_local_path(&self, path: Reference) -> BracedName {
        if self.running_server().is_some() {
            return BracedName::NoValue { help: "a running server has only {url} and {served-as}".to_owned() };
        }
        BracedName::Value(path.into())
    }

    /// Resolves `{url}`: the address of the server's OpenAI API.
    fn resolve_server_url(&self) -> BracedName {
        if let Some(server) = self.running_server() {
            return BracedName::Value(server.url.as_str().into());
        }
        self.value_if_server_is_started(Word::joined([
            "http://127.0.0.1:".into(),
            Reference::Port.into(),
            "/v1".into(),
        ]))
    }

    /// Resolves `{served-as}`: the name by which the server knows the model.
    fn resolve_served_name(&self) -> BracedName {
        if let Some(server) = self.running_server() {
            return BracedName::Value(server.model.as_str().into());
        }
        self.value_if_server_is_started(MODEL_NAME.into())
    }

    /// Returns `value` if the case starts the engine's server for its tool, and otherwise says that there is no value.
    fn value_if_server_is_started(&self, value: Word) -> BracedName {
        if self.starts_the_server() || self.settings.flag(Setting::Serve) == Some(true) {
            BracedName::Value(value)
        } else {
            BracedName::NoValue { help: "add `serve #true` to have the engine's server started".to_owned() }
        }
    }

    /// Resolves `{model:NAME}`: the path of any declared model that has files.
    fn resolve_other_model(&self, name: &str) -> BracedName {
        if let Some(model) = self.plan.models.get(name)
            && !matches!(model.source, ModelSource::Running { .. })
        {
            return BracedName::Value(Reference::Input(name.to_owned()).into());
        }
        BracedName::NoValue { help: format!("declare model \"{name}\" with a hub or path") }
    }

    fn resolve_setting(&self, setting: Setting) -> BracedName {
        match self.settings.get(setting) {
            Some(value) => BracedName::Value(value.to_string().into()),
            None if is_setting_of_format_1(setting) => BracedName::NoValue { help: format!("set `{setting}`") },
            None => BracedName::PlainText,
        }
    }
}

/// Whether one added, dropped, changed or swapped letter would turn the name into one of `FIXED_PLACEHOLDERS`. A short
/// name never counts.
fn is_misspelt_placeholder(name: &str) -> bool {
    name.len() >= MIN_MISSPELLING_LENGTH
        && FIXED_PLACEHOLDERS.iter().any(|known| strsim::damerau_levenshtein(name, known) == 1)
}
