//! Asking a server that is already running which model it has.

use std::path::Path;

use super::quoting::quoted_path;
use super::{EngineOrigin, FoundEngine, FoundModel};
use crate::client::{self, Client, RequestError, ServerAccess};
use crate::engine::{ADAPTERS, Adapter};
use crate::format::FailureKind;
use crate::format::model_names::{is_gguf, model_stem};
use crate::language::quoted;
use crate::util::{Error, Result, http, secret_search};

const WRONG_ADDRESS_HELP: &str = "give the address of a server of the OpenAI API that has a model loaded";

/// What the user has said about a server that is already running.
pub struct GivenServer<'a> {
    pub address: &'a str,
    /// The environment variable that holds the server's API key, if it needs one.
    pub key_variable: Option<&'a str>,
    /// The certificate of the private authority that signed the server's, if one did.
    pub ca_file: Option<&'a Path>,
    /// The model to ask for, or `None` for the first that the server lists.
    pub model: Option<&'a str>,
}

impl FoundModel {
    /// Declares a model of the server, with that server as its engine, for a plan in `plan_folder`.
    pub fn from_server(given: &GivenServer<'_>, plan_folder: &Path) -> Result<Self> {
        let url = api_url(given.address)?;
        let mut engine_source = format!("url={}", quoted(&url));
        let mut access = ServerAccess::default();
        if let Some(name) = given.key_variable {
            access.api_key = Some(read_key(name)?);
            engine_source += &format!(" api-key-env={}", quoted(name));
        }
        if let Some(path) = given.ca_file {
            if !url.starts_with("https:") {
                return Err(Error::invalid("--ca-file has no use with an http:// address").help("write https://"));
            }
            access.ca_file = Some(path.to_owned());
            engine_source += &format!(" ca-file={}", quoted_path(plan_folder, path)?);
        }
        // This finds the adapter for servers that are already running.
        let Some(&adapter) = ADAPTERS.iter().find(|adapter| !adapter.is_started_by_plan()) else {
            return Err(Error::invalid("no engine speaks to running servers"));
        };
        let model_id = match choose_model_id(&url, &access, adapter, given.model) {
            Ok(model_id) => model_id,
            Err(error) => return Err(without_key(error, given, &access)),
        };

        let server = FoundEngine {
            adapter,
            source: engine_source,
            dialect: adapter.newest_dialect(),
            has_bench: false,
            has_server: true,
            origin: EngineOrigin::Present,
        };
        let model = Self::named_after(&model_id, &format!("served-as={}", quoted(&model_id)));
        Ok(Self { server: Some(server), served_as: Some(model_id), ..model })
    }
}

/// Checks the address that the user gave, and adds `/v1` if it has no path.
fn api_url(address: &str) -> Result<String> {
    let mut url = match http::parse_server_url(address) {
        Ok(url) => url,
        Err(cause) => {
            let help = "give it as http://HOST:PORT/v1, and a key with --api-key-env";
            return Err(Error::invalid(format!("the server's address {cause}")).help(help));
        }
    };
    if url.path() == "/" {
        url.set_path("/v1");
    }
    Ok(url.to_string())
}

fn read_key(variable: &str) -> Result<String> {
    std::env::var(variable).map_err(|_| Error::invalid(format!("{variable} is not set")))
}

/// Fetches the server's list of models, and returns the id of the `wanted` one, or else of the first.
fn choose_model_id(url: &str, access: &ServerAccess, adapter: &dyn Adapter, wanted: Option<&str>) -> Result<String> {
    let client = Client::new(url, access)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|cause| Error::invalid(cause.to_string()))?;
    // The adapter for running servers checks their health by listing their models, so its health route is that list.
    let listing = match runtime.block_on(client.get(adapter.server().health_route())) {
        Ok(listing) => listing,
        Err(cause) => return Err(Error::invalid(format!("{url}: {cause}")).help(fix_for(&cause))),
    };
    let ids: Vec<&str> =
        listing["data"].as_array().into_iter().flatten().filter_map(|model| model["id"].as_str()).collect();
    let chosen = match wanted {
        Some(wanted) => Some(id_of_same_file(wanted, &ids).unwrap_or(wanted)),
        None => ids.first().copied(),
    };
    match chosen {
        Some(id) => Ok(id.to_owned()),
        None => Err(Error::invalid(format!("{url}: it lists no model")).help(WRONG_ADDRESS_HELP)),
    }
}

/// A server may list a model by its own path to the same GGUF file. Any other name stands only for itself.
fn id_of_same_file<'a>(wanted: &str, ids: &[&'a str]) -> Option<&'a str> {
    let stem_of = |path: &str| model_stem(path.rsplit('/').next().unwrap_or(path)).to_owned();
    let is_same_file = |id: &&str| (is_gguf(wanted) || is_gguf(id)) && stem_of(id) == stem_of(wanted);
    match Vec::from_iter(ids.iter().copied().filter(is_same_file)).as_slice() {
        [only] if !ids.contains(&wanted) => Some(only),
        _ => None,
    }
}

fn fix_for(error: &RequestError) -> String {
    match (error, error.failure_kind()) {
        (RequestError::Certificate { fault, .. }, _) => client::certificate_fix(fault, "--ca-file FILE"),
        (_, FailureKind::WrongKey) => "put the right key in a variable, and pass --api-key-env NAME".to_owned(),
        (_, FailureKind::LostServer) => "start the server first".to_owned(),
        _ => WRONG_ADDRESS_HELP.to_owned(),
    }
}

/// Hides the key in an error, since a server may repeat the key that it refuses.
fn without_key(mut error: Error, given: &GivenServer<'_>, access: &ServerAccess) -> Error {
    let (Some(name), Some(key)) = (given.key_variable, &access.api_key) else { return error };
    let mut finds = Vec::new();
    let placeholder = secret_search::placeholder(name);
    for spelling in secret_search::spellings(secret_search::bare_key(key)) {
        for range in secret_search::find(&error.message, &spelling, secret_search::Extent::AnyPiece) {
            finds.push((range, placeholder.as_str()));
        }
    }
    error.message = secret_search::replace(&error.message, finds);
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_is_found_under_another_path() {
        assert_eq!(id_of_same_file("here/q8.gguf", &["/there/q8.gguf", "/there/q4.gguf"]), Some("/there/q8.gguf"));
        assert_eq!(id_of_same_file("q8.gguf", &["a/q8.gguf", "b/q8.gguf"]), None);
        assert_eq!(id_of_same_file("one-owner/name", &["another-owner/name"]), None);
    }
}
