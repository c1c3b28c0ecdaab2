//! Reading `campaign`, `engine`, `model` and `placement`.

use std::collections::BTreeMap;

use super::phases::{EXTRAS, read_extra, read_setting};
use super::reader::Reader;
use super::syntax::Node;
use super::{Conda, Derivation, Engine, EngineSource, Layer, Model, ModelSource, Plan};
use crate::domain::setting::Type;
use crate::domain::{Setting, Value, text};
use crate::engine;
use crate::host::Placement;

/// Every declared name, valid or not, so that one bad declaration raises one error.
#[derive(Default)]
pub struct Names<'a> {
    pub engines: Vec<&'a str>,
    pub models: Vec<&'a str>,
    pub placements: Vec<&'a str>,
}

pub fn read<'n>(nodes: &'n [Node], plan: &mut Plan, reader: &mut Reader<'_>) -> Names<'n> {
    if let Some(node) = reader.single(nodes.iter().filter(|node| node.name == "campaign")) {
        campaign(node, plan, reader);
    }
    let [engines, models, placements] = ["engine", "model", "placement"].map(|section| by_name(nodes, section, reader));
    let names = Names {
        engines: engines.keys().copied().collect(),
        models: models.keys().copied().collect(),
        placements: placements.keys().copied().chain(["auto"]).collect(),
    };
    plan.engines = valid(&engines, reader, engine);
    plan.models = valid(&models, reader, |node, reader| model(node, &names, reader));
    plan.placements = valid(&placements, reader, placement);
    plan.placements.insert("auto".to_owned(), Placement::default());
    drop_circular(plan, reader);
    check_derivations(plan, reader);
    names
}

fn by_name<'n>(nodes: &'n [Node], section: &str, reader: &mut Reader<'_>) -> BTreeMap<&'n str, &'n Node> {
    let mut named = BTreeMap::new();
    for node in nodes.iter().filter(|node| node.name == section) {
        let Some(label) = reader.label(node) else { continue };
        if section == "placement" && label.text == "auto" {
            reader.reject(label, "the placement `auto` is built in", "choose another name");
        } else if named.insert(&*label.text, node).is_some() {
            reader.reject(label, format!("{section} `{}` is declared twice", label.text), "rename one");
        }
    }
    named
}

fn valid<T>(
    nodes: &BTreeMap<&str, &Node>,
    reader: &mut Reader<'_>,
    read: impl Fn(&Node, &mut Reader<'_>) -> Option<T>,
) -> BTreeMap<String, T> {
    let one = |(name, node): (&&str, &&Node)| {
        let before = reader.diagnostics.errors_raised();
        let item = read(node, reader)?;
        let sound =
            reader.diagnostics.errors_raised() == before && node.properties.iter().all(|(_, atom)| !atom.broken);
        sound.then(|| (name.to_string(), item))
    };
    nodes.iter().filter_map(one).collect()
}

fn campaign(node: &Node, plan: &mut Plan, reader: &mut Reader<'_>) {
    plan.name = reader.label(node).map(|label| label.text.clone());
    reader.allow_properties(node, &[]);
    reader.allow_children(node, &["seed", "manifest", "order", "note", "gate", "tolerance", "split-by"]);
    plan.split_by = super::slurm::split_by(node, reader);
    super::gates::read(node, &mut plan.defaults.gates, reader);
    if let Some(atom) = reader.single(node.children_named("seed")).and_then(|seed| reader.value(seed)) {
        plan.seed = reader.typed("seed", atom, Type::Int(0, (1 << 53) - 1)).and_then(|seed| seed.as_int()).unwrap_or(0);
    }
    plan.manifest = reader
        .single(node.children_named("manifest"))
        .and_then(|path| reader.value(path))
        .map(|atom| atom.text.clone());
    for order in node.children_named("order") {
        read_setting(order, Setting::Order, &Names::default(), &mut plan.defaults, reader);
    }
    plan.notes = notes(node, reader);
}

fn notes(node: &Node, reader: &mut Reader<'_>) -> Vec<String> {
    node.children_named("note").flat_map(|note| reader.texts(note)).collect()
}

/// Which of several exclusive properties the node has. Its other properties must be that one's companions.
fn source(
    node: &Node,
    common: &[&str],
    forms: &[(&'static str, &[&str])],
    reader: &mut Reader<'_>,
) -> Option<(&'static str, String)> {
    let given: Vec<_> =
        forms.iter().filter_map(|(key, companions)| Some((*key, *companions, node.property(key)?))).collect();
    if let [(key, companions, atom)] = given[..] {
        reader.allow_properties(node, &[common, &[key], companions].concat());
        return reader.typed(key, atom, Type::Text).map(|_| (key, atom.text.clone()));
    }
    let all: Vec<&str> = forms
        .iter()
        .flat_map(|(key, companions)| [key].into_iter().chain(*companions))
        .chain(common)
        .copied()
        .collect();
    let before = reader.diagnostics.errors_raised();
    reader.allow_properties(node, &all);
    // A misspelt source has just been reported.
    if !given.is_empty() || reader.diagnostics.errors_raised() == before {
        let keys: Vec<String> = forms.iter().map(|(key, _)| format!("{key}=")).collect();
        reader.error(
            node.line(),
            format!("this {} needs exactly one source", node.name),
            format!("give one of {}", keys.join(", ")),
        );
    }
    None
}

fn engine(node: &Node, reader: &mut Reader<'_>) -> Option<Engine> {
    let mut layer = Layer::default();
    reader.allow_children(node, EXTRAS);
    node.children.iter().for_each(|child| _ = read_extra(child, &mut layer, reader));

    let kinds = engine::kinds();
    match node.property("kind") {
        Some(kind) if kinds.contains(&&*kind.text) => {}
        Some(kind) => reader.reject(
            kind,
            format!("unknown kind of engine `{}`", kind.text),
            text::suggest_or_list(&kind.text, &kinds),
        ),
        None => reader.error(
            node.line(),
            "this engine needs a kind",
            format!("add kind= with one of: {}", kinds.join(", ")),
        ),
    }
    let launched: &[(_, &[_])] = &[("conda", &["channel"]), ("path", &["pin"])];
    let running: &[(_, &[_])] = &[("url", &["api-key-env"])];
    let forms = match node.property("kind").and_then(|kind| engine::adapter(&kind.text)) {
        Some(adapter) if adapter.layout().programs.is_empty() => running.to_vec(),
        Some(_) => launched.to_vec(),
        None => [launched, running].concat(),
    };
    let source = match source(node, &["kind"], &forms, reader)? {
        ("url", url) => {
            if let Err(cause) = crate::domain::http::parse_url(&url) {
                reader.error(
                    node.span,
                    format!("this engine's url {cause}"),
                    "write http://HOST:PORT/v1, and name a key's variable with api-key-env=",
                );
            }
            EngineSource::Running { url, api_key_env: node.property("api-key-env").map(|atom| atom.text.clone()) }
        }
        ("conda", specs) => {
            EngineSource::Conda(conda(node, specs.split_whitespace().map(str::to_owned).collect(), reader))
        }
        (_, path) => {
            let pin = node.property("pin").and_then(|atom| reader.typed("pin", atom, Type::Flag));
            EngineSource::Local { path, pinned: pin != Some(Value::Flag(false)) }
        }
    };
    Some(Engine { kind: node.property("kind")?.text.clone(), source, layer })
}

fn plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

fn conda(node: &Node, mut specs: Vec<String>, reader: &mut Reader<'_>) -> Conda {
    let package = |spec: &str| {
        plain_name(spec.split(['=', '<', '>', '!', '~']).next().unwrap_or("")) && !spec.contains(['/', ':'])
    };
    if specs.is_empty() || !specs.iter().all(|spec| package(spec)) {
        reader.error(
            node.line(),
            "these are not conda package specs",
            "write NAME, NAME=VERSION or NAME=VERSION=BUILD; the channel goes in channel=",
        );
    }
    let channel = node.property("channel");
    if let Some(channel) = channel.filter(|channel| !plain_name(&channel.text)) {
        reader.reject(
            channel,
            "a channel is given by name, not address",
            "set mirrors in your conda client's own configuration",
        );
    }
    specs.sort();
    specs.dedup();
    Conda { channel: channel.map_or("conda-forge", |channel| &channel.text).to_owned(), specs }
}

fn model(node: &Node, names: &Names<'_>, reader: &mut Reader<'_>) -> Option<Model> {
    let forms: &[(_, &[_])] = &[
        ("hub", &["revision", "files"]),
        ("path", &[]),
        ("from", &["quantize", "with", "script"]),
        ("served-as", &[]),
    ];
    let (source, children): (_, &[_]) = match source(node, &[], forms, reader)? {
        ("hub", repo) => (hub(node, repo, reader), &["note", "files"]),
        ("path", path) => (ModelSource::Local { path }, &["note"]),
        ("served-as", name) => (ModelSource::Served { name }, &["note"]),
        (_, from) => {
            reader.refers("model", node.property("from")?, &names.models);
            let by = derivation(node, names, reader)?;
            let children: &[_] =
                if matches!(by, Derivation::Script { .. }) { &["note", "tools", "command"] } else { &["note"] };
            (ModelSource::Derived { from, by }, children)
        }
    };
    reader.allow_children(node, children);
    Some(Model { span: node.line(), source, notes: notes(node, reader) })
}

fn hub(node: &Node, repo: String, reader: &mut Reader<'_>) -> ModelSource {
    if let Some(atom) = node.property("hub").filter(|_| repo.split('/').count() > 2 || !repo.split('/').all(plain_name))
    {
        reader.reject(
            atom,
            format!("`{repo}` is not a hub repository"),
            "write OWNER/NAME, without the address; choose files with files=",
        );
    }
    let revision = node.property("revision");
    if let Some(atom) = revision.filter(|atom| atom.text.split('/').any(|part| matches!(part, "" | "." | ".."))) {
        reader.reject(atom, format!("`{}` is not a revision", atom.text), "give a branch, a tag or a commit");
    }
    let listed: Vec<_> = node.children_named("files").flat_map(|files| reader.values(files)).collect();
    let mut patterns = Vec::new();
    for atom in node.property("files").into_iter().chain(listed) {
        match globset::Glob::new(&atom.text) {
            Ok(_) => patterns.push(atom.text.clone()),
            Err(error) => {
                reader.reject(atom, format!("`{}` is not a file pattern", atom.text), error.kind().to_string())
            }
        }
    }
    patterns.sort();
    patterns.dedup();
    ModelSource::Hub { repo, revision: revision.map_or("main", |atom| &atom.text).to_owned(), patterns }
}

fn derivation(node: &Node, names: &Names<'_>, reader: &mut Reader<'_>) -> Option<Derivation> {
    match ["quantize", "with", "script"].map(|key| node.property(key)) {
        [Some(to), Some(with), None] => {
            if !plain_name(&to.text) {
                reader.reject(
                    to,
                    format!("`{}` is not a quantisation type", to.text),
                    "write a name such as Q8_0 or Q4_K_M",
                );
            }
            reader.refers("engine", with, &names.engines);
            Some(Derivation::Quantize { to: to.text.to_uppercase(), with: with.text.clone() })
        }
        [None, None, Some(script)] => {
            let tools = reader.single(node.children_named("tools")).map(|tools| {
                reader.allow_properties(tools, &["channel"]);
                reader.allow_children(tools, &[]);
                conda(tools, tools.arguments.iter().map(|atom| atom.text.clone()).collect(), reader)
            });
            let command = match reader.single(node.children_named("command")) {
                Some(command) => reader.texts(command),
                None => {
                    let interpreter = if script.text.ends_with(".py") { "python3" } else { "sh" };
                    [interpreter, "{script}", "{input}", "{output}"].map(str::to_owned).to_vec()
                }
            };
            if !command.iter().any(|word| word.contains("{output}")) {
                reader.error(
                    node.line(),
                    "this model's command never names {output}",
                    "the script must write the model to that path",
                );
            }
            Some(Derivation::Script { path: script.text.clone(), command, tools })
        }
        _ => {
            reader.error(
                node.line(),
                "a derived model needs one recipe",
                "give quantize=\"TYPE\" with=\"ENGINE\", or script=\"FILE\"",
            );
            None
        }
    }
}

fn placement(node: &Node, reader: &mut Reader<'_>) -> Option<Placement> {
    reader.allow_properties(node, &["cpus", "memory"]);
    reader.allow_children(node, &[]);
    let cpus = node.property("cpus").and_then(|atom| reader.parsed("cpus", atom));
    let memory = node.property("memory").and_then(|atom| reader.parsed("memory", atom));
    Some(Placement { cpus: cpus.unwrap_or_default(), memory: memory.unwrap_or_default() })
}

/// Leaves only models whose chain of `from` ends, so that later code may recurse on it.
fn drop_circular(plan: &mut Plan, reader: &mut Reader<'_>) {
    const LONGEST_CHAIN: usize = 32;
    let parent = |model: &&Model| match &model.source {
        ModelSource::Derived { from, .. } => plan.models.get(from),
        _ => None,
    };
    let endless = plan
        .models
        .iter()
        .filter(|(_, model)| std::iter::successors(Some(*model), parent).nth(LONGEST_CHAIN).is_some());
    for name in endless.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        if let Some(model) = plan.models.remove(&name) {
            let help = format!("`from` must lead to a hub or path model within {LONGEST_CHAIN} steps");
            reader.error(model.span, format!("model `{name}` is derived in a circle"), help);
        }
    }
}

fn check_derivations(plan: &Plan, reader: &mut Reader<'_>) {
    for model in plan.models.values() {
        let ModelSource::Derived { from, by } = &model.source else { continue };
        if matches!(plan.models.get(from), Some(Model { source: ModelSource::Served { .. }, .. })) {
            reader.error(
                model.span,
                format!("model `{from}` is only a name on a server, so nothing derives from it"),
                "use a hub or path model",
            );
        }
        if let Derivation::Quantize { with, .. } = by
            && let Some(adapter) = plan.engines.get(with).and_then(|engine| engine::adapter(&engine.kind))
            && adapter.quantize("", "", "").is_none()
        {
            reader.error(
                model.span,
                format!("engine `{with}` cannot quantise"),
                "use an engine that has llama-quantize",
            );
        }
    }
}
