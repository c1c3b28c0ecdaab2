//! The golden of one run.

use std::collections::{BTreeMap, BTreeSet};

use super::{Case, Golden, Inline, Means, Pin, Run};
use crate::domain::metric::{Better, Metric};
use crate::domain::{FORMAT, Output, Result, Setting, Sha256, Workload, text};
use crate::graph::Config;
use crate::ledger::{CaseResult, Ledger};
use crate::manifest::Item;
use crate::verify::Inspection;

impl Golden {
    pub fn of_run(found: &Inspection) -> Result<Self> {
        let ledger = found.trusted()?;
        let run = Run {
            hash: found.sealed()?,
            started: found.started.clone().unwrap_or_default(),
            probes: Inline(ledger.probes.clone()),
        };
        let results = found.results()?;
        let greedy = results.iter().filter(|result| ledger.case(result.id).is_some_and(|case| repeats(&case.config)));
        let texts =
            texts(found, ledger, &greedy.flat_map(|result| result.exact.outputs.values().flatten()).copied().collect());
        let cases: Vec<Case> = results
            .into_iter()
            .filter_map(|result| Some(case(&ledger.case(result.id)?.config, result, &texts)))
            .collect();

        let graph = &ledger.graph;
        let pin = |item: Item| {
            Some((
                item.to_string(),
                graph.pins.identify(&item, &graph.platform).map(|(summary, content)| Pin { summary, content })?,
            ))
        };
        let mut host = ledger.start.host.clone();
        // It would only make noise in a review.
        host.topology.name.clear();
        let pins = graph.pins.items().into_iter().filter_map(pin).collect();
        Ok(Self {
            golden: FORMAT,
            campaign: ledger.start.campaign.clone(),
            runs: vec![run],
            host,
            pins,
            cases,
            blessed: false,
        })
    }
}

/// Output repeats only if it is greedy, computed alone, and for a prompt without a nonce.
fn repeats(config: &Config) -> bool {
    let settings = &config.settings;
    let alone = settings.count(Setting::Concurrency) == 1 && settings.get(Setting::Rate).is_none();
    alone
        && settings.number(Setting::Temperature) == Some(0.0)
        && (config.remote.is_none() || config.workload == Workload::Tasks)
}

/// Of the wanted outputs, as far as their attachments are there.
fn texts(found: &Inspection, ledger: &Ledger, wanted: &BTreeSet<Sha256>) -> BTreeMap<Sha256, String> {
    let mut texts = BTreeMap::new();
    for bytes in ledger
        .answer_files
        .iter()
        .filter(|_| !wanted.is_empty())
        .filter_map(|digest| found.folder.read(*digest).ok()?)
    {
        let outputs =
            serde_json::Deserializer::from_slice(&bytes).into_iter::<Output>().map_while(std::result::Result::ok);
        for output in outputs.filter(|output| wanted.contains(&output.digest())) {
            let thought = if output.reasoning.is_empty() {
                String::new()
            } else {
                format!("<think>{}</think>", output.reasoning)
            };
            texts.insert(output.digest(), thought + &output.answer);
        }
    }
    texts
}

fn case(config: &Config, result: CaseResult, texts: &BTreeMap<Sha256, String>) -> Case {
    let means = |(name, stat): (String, crate::analysis::Stat)| {
        let of_checks = name.starts_with("check.").then_some(Better::Higher);
        let better = Metric::named(&name)
            .and_then(Metric::better)
            .or_else(|| config.metrics.get(&name)?.better)
            .or(of_checks)?;
        // Six digits are far below any noise, and keep the file readable.
        let rounded = stat.launch_means.iter().map(|mean| format!("{mean:.5e}").parse().unwrap_or(*mean)).collect();
        Some((name, Inline(Means { better, runs: vec![rounded], blocks: stat.blocks })))
    };
    let with_text =
        |digests: BTreeSet<Sha256>| digests.into_iter().map(|digest| (digest, texts.get(&digest).cloned())).collect();
    let mut observed: BTreeMap<String, serde_json::Value> =
        serde_json::from_str(&text::json(&result.observed)).unwrap_or_default();
    observed.retain(|name, value| !value.is_null() && name != "buffers");
    Case {
        name: result.name,
        key: Inline(result.key),
        workload: config.workload,
        status: result.status,
        inputs: Inline(config.roles().into_iter().map(|(role, item)| (role, item.to_string())).collect()),
        command: config.describe(),
        observed: Inline(observed),
        gates: config.gates.clone(),
        failed_requests: result.requests.failed,
        failed_launches: result.exact.failed_launches,
        tokens: Inline(result.exact.tokens),
        checks: result.exact.checks,
        outputs: result
            .exact
            .outputs
            .into_iter()
            .filter(|_| repeats(config))
            .map(|(label, digests)| (label, with_text(digests)))
            .collect(),
        metrics: result.metrics.into_iter().filter_map(means).collect(),
    }
}
