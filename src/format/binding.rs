//! A plan's placement as it is resolved on one machine: concrete CPUs and a NUMA memory policy.
//!
//! A `CpuSet` is a set of numbers, which here are those of CPUs or of memory nodes.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CpuSet;

/// Where an engine's threads may run and where its memory comes from.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Binding {
    /// The CPUs that the engine may use, or `None` to leave the choice to the kernel's scheduler.
    pub cpus: Option<CpuSet>,
    pub memory: MemoryPolicy,
}

impl Binding {
    /// Whether the binding leaves both the CPUs and the memory to the kernel.
    pub fn is_auto(&self) -> bool {
        self.cpus.is_none() && self.memory == MemoryPolicy::Default
    }

    /// Returns the arguments with which `numactl` applies the binding, without the program's name.
    pub fn numactl_arguments(&self) -> Vec<String> {
        let mut arguments = Vec::new();
        if let Some(cpus) = &self.cpus {
            arguments.push(format!("--physcpubind={cpus}"));
        }
        match &self.memory {
            MemoryPolicy::Default => {}
            MemoryPolicy::Local => arguments.push("--localalloc".to_owned()),
            MemoryPolicy::Bind(nodes) => arguments.push(format!("--membind={nodes}")),
            MemoryPolicy::Preferred(node) => arguments.push(format!("--preferred={node}")),
            MemoryPolicy::Interleave { all: true, .. } => arguments.push("--interleave=all".to_owned()),
            MemoryPolicy::Interleave { nodes, all: false } => arguments.push(format!("--interleave={nodes}")),
        }
        arguments
    }
}

/// The NUMA nodes from which a process gets its memory, stored as text such as `local` or `bind:0-1`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum MemoryPolicy {
    /// No policy is set, so the system's default applies.
    #[default]
    Default,
    /// Memory comes from the node of the CPU that asks for it.
    Local,
    /// Memory comes only from these nodes.
    Bind(CpuSet),
    /// Memory comes from this node for as long as it has any free.
    Preferred(u32),
    /// Pages are spread over the nodes in turn.
    Interleave {
        nodes: CpuSet,
        /// Whether the nodes were asked for as `all`, which is how people write it for `numactl`.
        all: bool,
    },
}

impl MemoryPolicy {
    /// Returns the ids of the nodes that the policy names.
    pub fn nodes(&self) -> CpuSet {
        match self {
            Self::Bind(nodes) | Self::Interleave { nodes, .. } => nodes.clone(),
            Self::Preferred(node) => CpuSet::from_iter([*node]),
            Self::Default | Self::Local => CpuSet::default(),
        }
    }

    /// Returns the policy as the kernel would report it. The kernel only lists nodes, and never says `all`.
    pub fn as_applied(&self) -> Self {
        match self {
            Self::Interleave { nodes, .. } => Self::Interleave { nodes: nodes.clone(), all: false },
            other => other.clone(),
        }
    }
}

impl fmt::Display for MemoryPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => write!(f, "default"),
            Self::Local => write!(f, "local"),
            Self::Bind(nodes) => write!(f, "bind:{nodes}"),
            Self::Preferred(node) => write!(f, "preferred:{node}"),
            Self::Interleave { nodes, all: true } => write!(f, "interleave:all={nodes}"),
            Self::Interleave { nodes, all: false } => write!(f, "interleave:{nodes}"),
        }
    }
}

impl FromStr for MemoryPolicy {
    type Err = String;

    /// Reads both the stored spelling and that of `/proc/PID/numa_maps`, which has `prefer` for `preferred`.
    fn from_str(text: &str) -> Result<Self, String> {
        let (policy, argument) = text.split_once(':').unwrap_or((text, ""));
        match policy {
            "default" if argument.is_empty() => Ok(Self::Default),
            "local" if argument.is_empty() => Ok(Self::Local),
            "bind" => Ok(Self::Bind(parse_nodes(argument)?)),
            "preferred" | "prefer" => match argument.parse() {
                Ok(node) => Ok(Self::Preferred(node)),
                Err(_) => Err(format!("`{argument}` is not one node")),
            },
            "interleave" => match argument.strip_prefix("all=") {
                Some(list) => Ok(Self::Interleave { nodes: parse_nodes(list)?, all: true }),
                None => Ok(Self::Interleave { nodes: parse_nodes(argument)?, all: false }),
            },
            _ => Err(format!("`{text}` is not a memory policy")),
        }
    }
}

/// Reads a list such as `0-1,3`, which must name at least one node.
fn parse_nodes(list: &str) -> Result<CpuSet, String> {
    let nodes: CpuSet = list.parse()?;
    if nodes.is_empty() {
        return Err("the list of nodes is empty".to_owned());
    }
    Ok(nodes)
}

impl TryFrom<String> for MemoryPolicy {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<MemoryPolicy> for String {
    fn from(policy: MemoryPolicy) -> Self {
        policy.to_string()
    }
}
