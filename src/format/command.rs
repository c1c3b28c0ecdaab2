//! The command lines that a graph holds, and the extras that a plan passes through to an engine.
//!
//! A graph must be the same in any folder and on any machine. So its commands hold *references* in place of paths and
//! ports, and these are *bound* to real values only when a launch starts.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Extractor;

/// A path or a port that is known only when a launch starts, stored as text such as `port` or `model:NAME`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum Reference {
    /// The folder that holds the engine's programs.
    Programs,
    /// The path of the case's model.
    Model,
    /// The path of the case's draft model for speculative decoding.
    DraftModel,
    /// The path of any other declared model, by name. A tool's data file can be declared as one.
    Input(String),
    /// The port on which the engine's server listens.
    Port,
    /// A folder that starts empty and lasts for one launch.
    Scratch,
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Programs => f.write_str("programs"),
            Self::Model => f.write_str("model"),
            Self::DraftModel => f.write_str("draft-model"),
            Self::Input(name) => write!(f, "model:{name}"),
            Self::Port => f.write_str("port"),
            Self::Scratch => f.write_str("scratch"),
        }
    }
}

impl From<Reference> for String {
    fn from(reference: Reference) -> Self {
        reference.to_string()
    }
}

impl TryFrom<String> for Reference {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if let Some(name) = text.strip_prefix("model:") {
            return Ok(Self::Input(name.to_owned()));
        }
        match text.as_str() {
            "programs" => Ok(Self::Programs),
            "model" => Ok(Self::Model),
            "draft-model" => Ok(Self::DraftModel),
            "port" => Ok(Self::Port),
            "scratch" => Ok(Self::Scratch),
            _ => Err(format!("unknown reference `{text}`")),
        }
    }
}

/// One argument of a command, or the value of one environment variable.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Word {
    /// Text that is used as it is. It is never searched for references.
    Text(CompactString),
    /// Parts that are joined into one word, with nothing between them.
    // This must come before `Reference`, because serde tries the variants in order and would read that from a list too.
    Joined(Arc<[Word]>),
    Reference {
        #[serde(rename = "ref")]
        to: Reference,
    },
}

impl Word {
    pub fn joined(parts: impl Into<Arc<[Self]>>) -> Self {
        Self::Joined(parts.into())
    }

    /// Returns the path of one of the engine's programs.
    pub fn program(name: &str) -> Self {
        Self::joined([Reference::Programs.into(), format!("/{name}").into()])
    }

    /// Returns every reference in the word, in order.
    pub fn references(&self) -> Vec<&Reference> {
        match self {
            Self::Text(_) => Vec::new(),
            Self::Reference { to } => vec![to],
            Self::Joined(parts) => parts.iter().flat_map(Self::references).collect(),
        }
    }

    /// Returns the word with each reference replaced by its value. A reference without a value is shown as `{name}`.
    pub fn bind(&self, values: &BTreeMap<Reference, String>) -> String {
        match self {
            Self::Text(text) => text.to_string(),
            Self::Reference { to } => match values.get(to) {
                Some(value) => value.clone(),
                None => format!("{{{to}}}"),
            },
            Self::Joined(parts) => parts.iter().map(|part| part.bind(values)).collect(),
        }
    }
}

impl From<String> for Word {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<&str> for Word {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<Reference> for Word {
    fn from(to: Reference) -> Self {
        Self::Reference { to }
    }
}

/// A command whose references have not been bound yet.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CommandLine {
    /// The program, followed by its arguments.
    pub argv: Vec<Word>,
    /// The environment variables that are set for it, by name.
    pub env: BTreeMap<String, Word>,
}

impl CommandLine {
    /// Returns the program and its arguments, with each reference replaced by its value.
    pub fn bind_argv(&self, values: &BTreeMap<Reference, String>) -> Vec<String> {
        self.argv.iter().map(|word| word.bind(values)).collect()
    }

    /// Returns the environment variables, with each reference replaced by its value.
    pub fn bind_env(&self, values: &BTreeMap<Reference, String>) -> BTreeMap<String, String> {
        let mut env = BTreeMap::new();
        for (name, word) in &self.env {
            env.insert(name.clone(), word.bind(values));
        }
        env
    }
}

/// What a plan passes through to an engine or a tool without interpreting it.
///
/// Unlike settings, extras add up from the engine's declaration down to the case, and a plan cannot sweep over them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct Extras {
    /// Further arguments for the engine's command line.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// Environment variables for the engine, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The names of environment variables that are passed on, but whose values are never recorded.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub secret_env: BTreeSet<String>,
    /// Fields that are merged into the JSON of every request. A null removes the field from the request.
    #[serde(skip_serializing_if = "serde_json::Map::is_empty")]
    pub extra_body: serde_json::Map<String, serde_json::Value>,
    /// Headers for every request to the engine's server, by name. Only an engine's own block has any.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// The program and the arguments that start a custom engine's server. Only that engine's own block has any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub server_command: Vec<String>,
    /// The path at which a custom engine's server answers once it is ready, if the plan gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<String>,
    /// The program and the arguments that the `command` workload runs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// How each metric of the `command` workload is found in the tool's output, by the metric's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, Extractor>,
}

impl Extras {
    /// Adds the extras of a more specific part of the plan, such as a case within a phase. The arguments of `more` are
    /// appended, its named entries replace those of the same name, and its `command`, if any, replaces the earlier one.
    pub fn add(&mut self, more: &Self) {
        self.args.extend(more.args.iter().cloned());
        self.env.extend(more.env.clone());
        self.secret_env.extend(more.secret_env.iter().cloned());
        self.extra_body.extend(more.extra_body.clone());
        self.headers.extend(more.headers.clone());
        self.metrics.extend(more.metrics.clone());
        if !more.command.is_empty() {
            self.command.clone_from(&more.command);
        }
    }
}
