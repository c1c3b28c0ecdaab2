//! Which of a graph's cases the patterns of `--only` choose.

use std::collections::BTreeSet;

use globset::{Glob, GlobMatcher};

use crate::format::{Case, Graph, Question};
use crate::util::{Error, Result};

/// Returns the cases that match any of the patterns, in the graph's order. A best-of case that matches brings its
/// candidates along, and a case of a comparison brings those that it is compared with.
/// Without patterns it returns every case. A pattern that matches nothing is an error.
pub fn choose_cases<'g>(graph: &'g Graph, patterns: &[String]) -> Result<Vec<&'g Case>> {
    if patterns.is_empty() {
        return Ok(graph.cases.iter().collect());
    }
    let mut matched_positions = BTreeSet::new();
    for pattern in patterns {
        matched_positions.extend(positions_matching(graph, pattern)?);
    }

    let mut chosen_ids = BTreeSet::new();
    for position in &matched_positions {
        chosen_ids.insert(graph.cases[*position].id);
        let Some(best_of) = &graph.cases[*position].choice else { continue };
        for candidate in &best_of.candidates {
            // A candidate's `source` is the id of the earlier case that it would repeat.
            chosen_ids.insert(candidate.source);
        }
    }

    for inseparable in graph.questions.iter().flat_map(Question::inseparable_cases) {
        if inseparable.iter().any(|case| chosen_ids.contains(case)) {
            chosen_ids.extend(inseparable);
        }
    }
    Ok(graph.cases.iter().filter(|case| chosen_ids.contains(&case.id)).collect())
}

/// Returns the positions in the graph of the cases whose name or phase matches the pattern. Fails if there are none.
fn positions_matching(graph: &Graph, pattern: &str) -> Result<Vec<usize>> {
    let glob = compile_glob(pattern)?;
    let mut positions = Vec::new();
    for (position, case) in graph.cases.iter().enumerate() {
        // A case's exact name always matches, even if it holds characters that are special in a glob.
        if case.name == pattern || glob.is_match(&case.name) || glob.is_match(&case.key.phase) {
            positions.push(position);
        }
    }
    if positions.is_empty() {
        let example = graph.cases.first().map_or("", |case| &case.name);
        return Err(Error::invalid(format!("--only `{pattern}` matches no case"))
            .help(format!("names look like `{example}`; `plan check` lists them")));
    }
    Ok(positions)
}

fn compile_glob(pattern: &str) -> Result<GlobMatcher> {
    match Glob::new(pattern) {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(cause) => Err(Error::invalid(format!("--only: {cause}"))),
    }
}
