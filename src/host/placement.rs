//! Placements, and how they resolve on a host.
//!
//! A placement is a plan's rule for where an engine runs, such as "the cores of node 0". Resolving it gives a binding:
//! the CPUs by number, and a NUMA memory policy. Nothing here reads the machine, so the host may be another one.
//!
//! A CPU is a hardware thread. A core is known by its first CPU, and its other CPUs are its siblings.

use std::str::FromStr;

use crate::format::{Binding, CpuSet, Host, MemoryPolicy};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Placement {
    pub cpus: CpuRule,
    pub memory: MemoryRule,
}

/// The rule for which CPUs an engine may run on.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum CpuRule {
    /// No binding, which leaves the choice to the scheduler.
    #[default]
    Auto,
    /// Every CPU, including the siblings of each core.
    All,
    /// One CPU of every core, without its siblings.
    Physical,
    /// The first cores of the node with this id, one for each of the case's `threads`.
    Node(u32),
    /// One core for each of the case's `threads`, taken from the nodes in turn.
    Spread,
    /// Exactly these CPUs.
    Exact(CpuSet),
}

/// The rule for which NUMA nodes an engine's memory comes from.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum MemoryRule {
    /// The kernel's default policy.
    #[default]
    Auto,
    /// Interleaving across every node of the host that has usable memory.
    InterleaveAll,
    /// A policy that is the same on every host.
    Policy(MemoryPolicy),
}

impl FromStr for CpuRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.starts_with(|first: char| first.is_ascii_digit()) {
            return Ok(Self::Exact(text.parse()?));
        }
        if let Some(id) = text.strip_prefix("node:")
            && let Ok(id) = id.parse()
        {
            return Ok(Self::Node(id));
        }
        match text {
            "auto" => Ok(Self::Auto),
            "all" => Ok(Self::All),
            "physical" => Ok(Self::Physical),
            "spread" => Ok(Self::Spread),
            _ => Err("expected auto, all, physical, spread, node:N or a list such as 0-3,8".to_owned()),
        }
    }
}

impl FromStr for MemoryRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "auto" {
            return Ok(Self::Auto);
        }
        if text == "interleave:all" {
            return Ok(Self::InterleaveAll);
        }
        // The parser of `MemoryPolicy` also accepts `interleave:all=0-1`. That is how a resolved policy is stored, and
        // a plan may not use it.
        let is_stored_form = text.contains('=');
        match text.parse() {
            Ok(policy) if !is_stored_form => Ok(Self::Policy(policy)),
            _ => Err("expected auto, local, bind:NODES, preferred:NODE, interleave:NODES or interleave:all".to_owned()),
        }
    }
}

impl Placement {
    /// Resolves the placement for a case with this many `threads`. If the case leaves them unset, a rule that counts
    /// cores takes all that it can. The error says why the host cannot give what is asked: nothing is trimmed to fit.
    pub fn resolve(&self, host: &Host, threads: Option<usize>) -> Result<Binding, String> {
        let cpus = self.cpus.resolve(host, threads)?;
        let memory = self.memory.resolve(host)?;
        Ok(Binding { cpus, memory })
    }
}

impl CpuRule {
    /// Returns the CPUs that the rule picks on `host`, or `None` if it leaves the choice to the scheduler.
    fn resolve(&self, host: &Host, threads: Option<usize>) -> Result<Option<CpuSet>, String> {
        let cpus = match self {
            Self::Auto => return Ok(None),
            Self::All => host.cpus(),
            Self::Physical => host.cores(),
            Self::Node(id) => first_cores(&cores_of_node(host, *id)?, threads, &format!("node {id}"))?,
            Self::Spread => first_cores(&cores_from_nodes_in_turn(host), threads, "the host")?,
            Self::Exact(cpus) => {
                check_host_has_cpus(host, cpus)?;
                cpus.clone()
            }
        };
        Ok(Some(cpus))
    }
}

/// Lists the cores of the node with this id. Fails if the host has no such node.
fn cores_of_node(host: &Host, id: u32) -> Result<Vec<u32>, String> {
    if let Some(node) = host.nodes.iter().find(|node| node.id == id) {
        return Ok(node.cores.iter().collect());
    }
    let existing_ids: CpuSet = host.nodes.iter().map(|node| node.id).collect();
    Err(format!("the host has no node {id}, only {existing_ids}"))
}

/// Lists the first core of every node, then the second core of every node that has one, and so on.
fn cores_from_nodes_in_turn(host: &Host) -> Vec<u32> {
    let mut ranked_cores = Vec::new();
    for node in &host.nodes {
        for (rank_in_node, core) in node.cores.iter().enumerate() {
            ranked_cores.push((rank_in_node, core));
        }
    }
    // The sort is stable, so cores of the same rank stay in the order of their nodes.
    ranked_cores.sort_by_key(|(rank_in_node, _core)| *rank_in_node);
    ranked_cores.into_iter().map(|(_rank_in_node, core)| core).collect()
}

/// Takes one core for each thread from the start of `cores`, or all of them if `threads` is `None`. Fails if there
/// are none or too few, and then names `owner` as the node or host that lacks them.
fn first_cores(cores: &[u32], threads: Option<usize>, owner: &str) -> Result<CpuSet, String> {
    if cores.is_empty() {
        return Err(format!("{owner} has no usable cores"));
    }
    let count = threads.unwrap_or(cores.len());
    if count > cores.len() {
        return Err(format!("{count} threads need as many cores, but {owner} has {}", cores.len()));
    }
    Ok(cores[..count].iter().copied().collect())
}

fn check_host_has_cpus(host: &Host, cpus: &CpuSet) -> Result<(), String> {
    let usable = host.cpus();
    let absent = cpus.difference(&usable);
    if !absent.is_empty() {
        return Err(format!("CPUs {absent} are absent, offline or outside our cpuset; the host has {usable}"));
    }
    Ok(())
}

impl MemoryRule {
    /// Returns the policy that the rule gives on `host`. Fails if that names a node without usable memory.
    fn resolve(&self, host: &Host) -> Result<MemoryPolicy, String> {
        let usable_nodes = host.memory_nodes();
        let policy = match self {
            Self::Auto => MemoryPolicy::Default,
            Self::InterleaveAll => MemoryPolicy::Interleave { nodes: usable_nodes.clone(), all: true },
            Self::Policy(policy) => policy.clone(),
        };
        let absent_nodes = policy.nodes().difference(&usable_nodes);
        if !absent_nodes.is_empty() {
            return Err(format!("the host has no usable memory on node {absent_nodes}, only on {usable_nodes}"));
        }
        Ok(policy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::MemoryNode;

    fn node(id: u32, cores: &str, siblings: &str) -> MemoryNode {
        MemoryNode { id, cores: cores.parse().unwrap(), siblings: siblings.parse().unwrap(), memory_bytes: None }
    }

    /// Resolves a placement on a host whose nodes have four and two cores. Returns numactl's arguments, or the error.
    fn resolve(cpus: &str, memory: &str, threads: Option<usize>) -> String {
        let nodes = vec![node(0, "0-3", "6-9"), node(1, "4-5", "10-11")];
        let host = Host { name: "h".into(), platform: "linux-64".into(), memory_bytes: None, nodes };
        let placement = Placement { cpus: cpus.parse().unwrap(), memory: memory.parse().unwrap() };
        match placement.resolve(&host, threads) {
            Ok(binding) => binding.numactl_arguments().join(" "),
            Err(error) => error,
        }
    }

    #[test]
    fn rules_resolve_to_cores_before_siblings() {
        assert_eq!(resolve("node:1", "bind:1", None), "--physcpubind=4-5 --membind=1");
        assert_eq!(resolve("node:0", "preferred:1", Some(2)), "--physcpubind=0-1 --preferred=1");
        assert_eq!(resolve("physical", "interleave:all", Some(2)), "--physcpubind=0-5 --interleave=all");
        assert_eq!(resolve("all", "local", None), "--physcpubind=0-11 --localalloc");
        assert_eq!(resolve("auto", "auto", Some(64)), "");
    }

    #[test]
    fn spread_stays_as_even_as_the_nodes_allow() {
        assert_eq!(resolve("spread", "auto", Some(3)), "--physcpubind=0-1,4");
        assert_eq!(resolve("spread", "auto", Some(5)), "--physcpubind=0-2,4-5");
    }

    #[test]
    fn what_does_not_fit_is_refused_not_trimmed() {
        assert_eq!(resolve("node:1", "auto", Some(3)), "3 threads need as many cores, but node 1 has 2");
        assert_eq!(resolve("node:2", "auto", None), "the host has no node 2, only 0-1");
        assert!(resolve("10-13", "auto", None).starts_with("CPUs 12-13 are absent"));
        assert!(resolve("auto", "bind:1-2", None).contains("node 2"));
    }
}
