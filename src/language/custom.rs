//! Reading the parts of a `kind="custom"` engine: the `command` that starts its server, `ready=` and `files`.

use super::Layer;
use super::models::read_file_patterns;
use super::reader::NodeReader;
use super::syntax::Node;
use crate::format::CustomFiles;

/// The properties and the lines that only a custom engine has.
pub const CUSTOM_PROPERTIES: &[&str] = &["ready", "files"];
pub const CUSTOM_LINES: &[&str] = &["command", "files"];

const SCRIPT_ENDINGS: [&str; 7] = ["py", "sh", "js", "mjs", "ts", "rb", "jar"];

/// Puts the command and `ready=` into `layer`, and returns which files are to be pinned. Returns `None` after reporting
/// that there is no command.
pub fn read_custom(node: &Node, layer: &mut Layer, reader: &mut NodeReader<'_>) -> Option<CustomFiles> {
    if let Some(ready) = node.property("ready") {
        if !ready.text.starts_with('/') {
            reader.reject(ready, "`ready` is a path on the server", "write it as in ready=\"/health\"");
        }
        layer.extras.ready = Some(ready.text.clone());
    }
    let patterns = read_patterns(node, reader);

    let Some(line) = reader.at_most_once(node.children_named("command")) else {
        let help = "add a block with a line such as command \"./serve\" \"--port\" \"{port}\" \"--model\" \"{model}\"";
        reader.error(node.line_span(), "a custom engine needs a command", help);
        return None;
    };
    let mut words = reader.plain_texts(line);
    let program = words.first_mut()?;
    // The server runs in the engine's folder, so the two spellings name the same file.
    if let Some(name) = program.strip_prefix("{programs}/") {
        *program = format!("./{name}");
    }
    let program = program.clone();
    if !words.iter().any(|word| word.contains("{port}")) {
        let help = "pass `{port}` to the server, which must listen there on 127.0.0.1";
        reader.error(line.line_span(), "this command is not told which port to listen on", help);
    }
    let script = likely_script(&words[1..]).map(|word| word.trim_start_matches("{programs}/").to_owned());
    layer.extras.server_command = words;
    layer.command_span = Some(line.line_span());
    Some(CustomFiles { program, script, patterns })
}

/// Returns the argument that would be the script if the program is an interpreter: the package after `-m`, or else the
/// first that is named like a script, or else the first that is no flag.
fn likely_script(arguments: &[String]) -> Option<&str> {
    let words = || arguments.iter().map(String::as_str);
    let is_script = |word: &&str| word.rsplit_once('.').is_some_and(|(_, ending)| SCRIPT_ENDINGS.contains(&ending));
    let mut before_script = words().take_while(|word| !is_script(word));
    let module = before_script.find(|word| *word == "-m").and(before_script.next()).filter(|word| !word.contains('{'));
    let package = module.and_then(|module| module.split('.').next());
    package.or(words().find(is_script)).or(words().find(|word| !word.starts_with('-')))
}

/// Returns the globs of the engine's files, relative to its folder.
fn read_patterns(node: &Node, reader: &mut NodeReader<'_>) -> Vec<String> {
    let written = read_file_patterns(node, reader);
    let mut patterns = Vec::from_iter(written.iter().map(|pattern| pattern.trim_start_matches("./").to_owned()));
    patterns.sort();
    patterns.dedup();
    patterns
}
