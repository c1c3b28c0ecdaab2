//! Where a launch's requests go, and under which key, headers and model name.

use std::path::Path;

use serde_json::Value;

use super::Secrets;
use super::context::LaunchContext;
use crate::client::{Client, Endpoint, ServerAccess};
use crate::engine::MODEL_NAME;
use crate::format::{CaseConfig, RunningServer, Setting};
use crate::inputs::PlanInputs;
use crate::process::Command;
use crate::util::{Result, http, text};

/// The variables from which llama-server and vLLM take the key that they demand.
const KEY_VARIABLES: [&str; 2] = ["LLAMA_API_KEY", "VLLM_API_KEY"];

const KEY_FILE_LIMIT_BYTES: u64 = 16 << 20;

/// Builds the endpoint from the launch's config, without contacting the server.
pub fn of_launch(context: &LaunchContext<'_>) -> Result<Endpoint> {
    let config = context.config();
    let mut access = planned_access(config, context.inputs, context.secrets);
    let model = match &config.remote {
        Some(running) => context.secrets.reveal(running.model.clone()),
        None => {
            access.api_key = key_given_to_server(&context.command);
            // A server that we start offers its model under a fixed name.
            MODEL_NAME.to_owned()
        }
    };
    Ok(Endpoint {
        client: Client::new(&context.secrets.reveal(context.server_url()), &access)?.on_cores(free_cores(config)),
        server: context.adapter.server(),
        model,
        nonce: context.start.nonce.clone(),
        listed_models: Vec::new(),
        cache_block_tokens: None,
    })
}

/// Counts the cores that `plan` may use and the engine does not. An engine that is given neither CPUs nor a number of
/// threads is taken to use half of them, and a server that was already running to use none.
fn free_cores(config: &CaseConfig) -> usize {
    let own_cores = std::thread::available_parallelism().map_or(1, usize::from);
    let engine_cores = match (&config.binding.cpus, config.settings.int(Setting::Threads)) {
        _ if config.remote.is_some() => 0,
        (Some(cpus), _) => cpus.len(),
        (None, Some(threads)) => threads as usize,
        (None, None) => own_cores / 2,
    };
    own_cores.saturating_sub(engine_cores)
}

/// Makes a client whose empty route is a running server's `metrics-url`. The key and the headers go only to the server's
/// own host and port.
pub fn metrics_client(context: &LaunchContext<'_>, running: &RunningServer) -> Result<Client> {
    let urls =
        [running.metrics_url.clone().unwrap_or_default(), running.url.clone()].map(|url| context.secrets.reveal(url));
    let mut access = planned_access(context.config(), context.inputs, context.secrets);
    let [metrics_origin, server_origin] =
        urls.each_ref().map(|url| http::parse_server_url(url).map(|url| url.origin()));
    if metrics_origin != server_origin {
        access = ServerAccess { ca_file: access.ca_file, ..ServerAccess::default() };
    }
    Client::new(&urls[0], &access)
}

/// Fails if a case has a key or a header that cannot be sent, or a `ca-file` that cannot be read.
pub fn check_access(configs: &[&CaseConfig], inputs: &PlanInputs, secrets: &Secrets) -> Result<()> {
    let mut checked_engines = Vec::new();
    for config in configs {
        let sends_requests = config.remote.is_some() || config.starts_a_server();
        if sends_requests && !checked_engines.contains(&config.engine()) {
            let access = planned_access(config, inputs, secrets);
            access.check().map_err(|error| error.about(format!("engine `{}`", config.engine())))?;
            checked_engines.push(config.engine());
        }
    }
    Ok(())
}

/// Collects what the engine's declaration says about reaching its server, with the values of the secrets.
fn planned_access(config: &CaseConfig, inputs: &PlanInputs, secrets: &Secrets) -> ServerAccess {
    let mut access = ServerAccess { headers: secrets.reveal(config.headers.clone()), ..ServerAccess::default() };
    if let Some(running) = &config.remote {
        access.api_key = secrets.values(running.api_key_env.as_slice()).into_values().next();
        access.ca_file = running.ca_file.as_deref().map(|path| inputs.resolve(path));
    }
    access
}

/// Returns a key that the server will demand because of its flags or its environment. Of several, it is the first.
fn key_given_to_server(command: &Command) -> Option<String> {
    let from_environment = KEY_VARIABLES.iter().find_map(|name| command.env.get(*name));
    if let Some(keys) = flag_value(&command.argv, "--api-key").or(from_environment.map(String::as_str)) {
        return keys.split(',').next().map(str::to_owned);
    }
    let file = flag_value(&command.argv, "--api-key-file")?;
    let path = Path::new(command.folder.as_deref().unwrap_or_default()).join(file);
    // If the file cannot be read, the server says so itself and ends.
    let keys = text::read(&path, KEY_FILE_LIMIT_BYTES).ok()?;
    keys.lines().find(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned)
}

/// Returns the value of the last `FLAG VALUE` or `FLAG=VALUE`. Engines take `_` for `-` in the name of a flag.
fn flag_value<'a>(argv: &'a [String], flag: &str) -> Option<&'a str> {
    for (position, word) in argv.iter().enumerate().rev() {
        let (name, value) = match word.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (word.as_str(), argv.get(position + 1).map(String::as_str)),
        };
        if name.replace('_', "-") == flag {
            return value;
        }
    }
    None
}

/// Returns the names and the aliases of the models in an answer to `/v1/models`.
pub fn model_names(listing: &Value) -> Vec<String> {
    let mut names = Vec::new();
    for model in listing["data"].as_array().into_iter().flatten() {
        let aliases = model["aliases"].as_array().into_iter().flatten();
        for name in aliases.chain([&model["id"]]).filter_map(Value::as_str) {
            names.push(name.to_owned());
        }
    }
    names.dedup();
    names
}
