//! Reading the `header` lines of an engine's block, which add headers to every request to its server.
//!
//! # Keys, headers and certificates
//!
//! ```kdl
//! engine "gateway" kind="openai" url="https://llm.example.com/v1" api-key-env="LLM_KEY" {
//!     header "X-Team" "bench"
//! }
//! engine "azure" kind="openai" url="https://example.openai.azure.com/openai/deployments/mine?api-version=2024-10-21" {
//!     header "api-key" env="AZURE_OPENAI_API_KEY"
//! }
//! ```
//!
//! - `api-key-env` is sent as `Authorization: Bearer KEY`, without any white space around the key.
//! - `header` adds a header to every request that `plan` sends to the engine, whether it is running or `plan` starts
//!   it. With `env=`, the value is a [secret](unattended.md#secrets). The tool of a `command` workload gets neither
//!   these headers nor `ca-file`.
//! - `ca-file="our-ca.pem"` beside `url` names certificate authorities to trust besides the system's. A run holds only
//!   the path, so `plan rerun` needs the file in the same place. `SSL_CERT_FILE` replaces the system's authorities.
//! - `api-version` is the only query that a `url` may have. It is added to every request.
//! - A server that `plan` starts is sent the first key of its `--api-key`, `--api-key-file`, `LLAMA_API_KEY` or
//!   `VLLM_API_KEY`.

use std::collections::BTreeMap;

use ureq_proto::http::{HeaderName, HeaderValue};

use super::extras::check_variable_name;
use super::reader::NodeReader;
use super::syntax::{Node, NodeValue};
use crate::util::secret_search;

/// These say how a request and its answer travel, which `plan` must control to time them.
const RESERVED_HEADERS: [&str; 6] =
    ["accept-encoding", "connection", "content-encoding", "content-length", "transfer-encoding", "upgrade"];

/// Returns the value of each of the engine's headers, by name. For `env="NAME"` that is the secret's placeholder.
pub fn read_headers(engine: &Node, reader: &mut NodeReader<'_>) -> BTreeMap<String, String> {
    let mut headers: BTreeMap<String, String> = BTreeMap::new();
    for line in engine.children_named("header") {
        let Some((name, value)) = read_line(line, reader) else { continue };
        let lower_case = name.text.to_lowercase();
        if HeaderName::try_from(&name.text).is_err() {
            reader.reject(name, "this is not the name of a header", "use letters, digits and -, without a colon");
        } else if RESERVED_HEADERS.contains(&lower_case.as_str()) {
            let help = "plan must control it to measure one streamed answer";
            reader.reject(name, format!("`header` cannot set `{}`", name.text), help);
        } else if headers.keys().any(|earlier| earlier.eq_ignore_ascii_case(&name.text)) {
            reader.reject(name, format!("the header `{}` is set twice", name.text), "keep one");
        } else if lower_case == "authorization" && engine.property("api-key-env").is_some() {
            reader.reject(name, "`api-key-env` already sets this header", "keep one of the two");
        }
        headers.insert(name.text.clone(), value);
    }
    headers
}

/// Returns the name and the value of one line, or `None` after reporting that it has neither of the two forms.
fn read_line<'n>(line: &'n Node, reader: &mut NodeReader<'_>) -> Option<(&'n NodeValue, String)> {
    reader.allow_properties(line, &["env"]);
    reader.forbid_children(line);
    match (line.arguments.as_slice(), line.property("env")) {
        ([name, value], None) => {
            if HeaderValue::from_str(value.text.trim()).is_err() {
                reader.reject(value, "a header cannot hold a line break or another control character", "remove it");
            }
            Some((name, value.text.clone()))
        }
        ([name], Some(variable)) => {
            check_variable_name(&variable.text, variable, reader);
            Some((name, secret_search::placeholder(&variable.text)))
        }
        _ => {
            let help = r#"write header "NAME" "VALUE", or header "NAME" env="VARIABLE" for a secret"#;
            reader.error(line.name_span, "`header` takes a name and one value", help);
            None
        }
    }
}
