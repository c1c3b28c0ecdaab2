//! `plan init`: writing a first plan for a model, with the engines that are at hand.
//!
//! The hub is Hugging Face's, from which models are downloaded.

use std::path::{Path, PathBuf};

use super::best_build::prefer_gpu_build;
use super::host::read_or_detect_host;
use super::user::User;
use crate::format::Host;
use crate::starter::{self, EngineOrigin, FoundEngine, FoundModel, GivenServer, SCRIPT, Template};
use crate::util::{Context, Error, Result, files};

pub struct InitOptions {
    /// Each is a model's file or folder, its name on the hub, or a server's URL. If there are none, it is the GGUF file
    /// in the current folder, or else a small example.
    pub models: Vec<String>,
    /// The question that the plan asks. `None` chooses one that suits the engine.
    pub template: Option<Template>,
    /// Folders of engines' programs. If there are none, engines are looked for on `PATH` and in conda.
    pub engine_folders: Vec<PathBuf>,
    /// The environment variable that holds a running server's key.
    pub api_key_env: Option<String>,
    /// The certificate of the private authority that signed a running server's.
    pub ca_file: Option<PathBuf>,
    /// A host file that describes the machine that the plan is for. `None` means this machine.
    pub host_file: Option<PathBuf>,
    /// The plan file to write, which must not exist.
    pub out: PathBuf,
}

pub struct InitOutcome {
    /// The names that the models have in the new plan.
    pub model_names: Vec<String>,
}

/// Writes a plan. If the model must be converted to GGUF, the script for that goes beside it, unless it is there.
/// It warns if the plan offloads layers to a GPU that the engine cannot use.
pub fn init(options: &InitOptions, user: &dyn User) -> Result<InitOutcome> {
    if options.out.symlink_metadata().is_ok() {
        return Err(Error::invalid(format!("{} exists", options.out.display()))
            .help("choose another --out; a plan is never overwritten"));
    }
    let plan_folder = std::path::absolute(options.out.with_file_name(".")).cannot("resolve", &options.out)?;
    let host = read_or_detect_host(options.host_file.as_deref(), user)?;
    let found = match options.models.iter().find(|model| is_server_url(model)) {
        Some(url) => ModelAndEngines::ask_server(url, options, &plan_folder)?,
        None => {
            if options.api_key_env.is_some() || options.ca_file.is_some() {
                user.warn("--api-key-env and --ca-file are only for a running server, so the plan has neither");
            }
            ModelAndEngines::search(options, &plan_folder, user)?
        }
    };
    let engines = found.engines_that_load_the_models();
    let given_count = options.engine_folders.len();
    if engines.iter().filter(|engine| engine.origin != EngineOrigin::GenericBuild).count() < given_count
        && given_count > 1
    {
        return Err(Error::invalid("some of these engines load a GGUF file, and others a model's folder")
            .help("give one engine, and add the other with its own model to the plan"));
    }
    // This fails if there is no engine, so `engines[0]` exists below.
    let plan_text = starter::first_plan_text(options.template, &found.models, &engines, given_count, &host)?;

    let (script_name, script_text) = SCRIPT;
    let script_path = plan_folder.join(script_name);
    if found.models.iter().any(|model| model.needs_script) && !script_path.exists() {
        files::write_atomically(&script_path, script_text.as_bytes())?;
    }
    files::write_atomically(&options.out, plan_text.as_bytes())?;

    if options.template == Some(Template::Offload) && !may_use_a_gpu(engines[0], &host, options) {
        user.warn(
            "no GPU or no engine built for one was found, so layers that stay on the CPU will be reported as a mismatch",
        );
    }
    Ok(InitOutcome { model_names: found.models.into_iter().map(|model| model.name).collect() })
}

/// Whether the text is a URL other than that of a model's page on the hub.
pub(super) fn is_server_url(model: &str) -> bool {
    model.contains("://") && !["https://huggingface.co/", "https://hf.co/"].iter().any(|hub| model.starts_with(hub))
}

/// The models that a first plan measures, of which there is at least one, and the engines that were found, with the preferred one first.
struct ModelAndEngines {
    models: Vec<FoundModel>,
    engines: Vec<FoundEngine>,
}

impl ModelAndEngines {
    /// Asks a running server for its model. That server is the only engine, and is kept as a part of the model.
    fn ask_server(address: &str, options: &InitOptions, plan_folder: &Path) -> Result<Self> {
        if options.models.len() > 1 || !options.engine_folders.is_empty() || options.template == Some(Template::Engines)
        {
            return Err(Error::invalid("a running server is the engine, so no other can be chosen")
                .help("give a model's file, or add a second `engine` line to the plan by hand"));
        }
        let given = GivenServer {
            address,
            key_variable: options.api_key_env.as_deref(),
            ca_file: options.ca_file.as_deref(),
            model: None,
        };
        let model = FoundModel::from_server(&given, plan_folder)?;
        Ok(Self { models: vec![model], engines: Vec::new() })
    }

    /// Looks for the engines, and then for the model on disk or on the hub.
    fn search(options: &InitOptions, plan_folder: &Path, user: &dyn User) -> Result<Self> {
        let mut engines = starter::find_engines(&options.engine_folders, plan_folder)?;
        // Two builds are to be held against each other on the same hardware, and another machine's GPUs are unknown.
        if options.template != Some(Template::Engines) && options.host_file.is_none() {
            prefer_gpu_build(&mut engines[0], user)?;
        }
        // Without an argument the model is always a GGUF file, whatever the engines can load.
        let may_be_a_folder =
            !options.models.is_empty() && engines.iter().any(|engine| engine.adapter.loads_model_from_folder());
        let mut models =
            vec![FoundModel::find(options.models.first().map(String::as_str), plan_folder, may_be_a_folder, user)?];
        for given in options.models.iter().skip(1) {
            let mut model = FoundModel::find(Some(given), plan_folder, may_be_a_folder, user)?;
            if model.is_folder != models[0].is_folder {
                return Err(
                    Error::invalid("no engine loads both a GGUF file and a model's folder").help("give one kind")
                );
            }
            model.avoid_names(&Vec::from_iter(models.iter().map(|earlier| earlier.name.clone())));
            models.push(model);
        }
        Ok(Self { models, engines })
    }

    /// Returns the server that has the model, if any, and then the engines that load the model's form: a GGUF file
    /// or a folder.
    fn engines_that_load_the_models(&self) -> Vec<&FoundEngine> {
        let mut fitting = Vec::new();
        if let Some(server) = &self.models[0].server {
            fitting.push(server);
        }
        for engine in &self.engines {
            if engine.adapter.loads_model_from_folder() == self.models[0].is_folder {
                fitting.push(engine);
            }
        }
        fitting
    }
}

/// Whether the engine might run on a GPU. It cannot if its build is for the CPU, or if the machine has no GPU.
fn may_use_a_gpu(engine: &FoundEngine, host: &Host, options: &InitOptions) -> bool {
    if engine.origin == EngineOrigin::GenericBuild {
        return false;
    }
    // The GPUs of another machine cannot be seen from here.
    if options.host_file.is_some() {
        return true;
    }
    !crate::telemetry::describe_machine(host).gpus.is_empty()
}
