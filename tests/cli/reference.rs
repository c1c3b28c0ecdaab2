//! Generates the reference pages, and checks that those in `docs` are current. `UPDATE_DOCS=1` writes them instead.
//!
//! A *section* is a heading with its text, in the comment that opens a source file. Several files may each have items
//! of one list under the same heading.

use std::collections::BTreeMap;
use std::fs;

use crate::support::{ROOT, Sandbox};

struct Page {
    name: &'static str,
    title: &'static str,
    introduction: &'static str,
    /// The headings of its sections, with `;` between them.
    headings: &'static str,
}

const PAGES: [Page; 13] = [
    Page {
        name: "commands",
        title: "Commands",
        introduction: "A `RUN` is a run's folder, a folder of shards or, where nothing is added to it, a `.tar.gz` of either.",
        headings: "Output and exit codes; Commands without a plan file; The cache; Caches and environment variables",
    },
    Page {
        name: "metrics",
        title: "Metrics",
        introduction: "Every figure is computed from a run's [records](records.md). Warm-ups never count. A metric \
                       without values is absent.",
        headings: "For each request or repetition; For each round; For each launch; Scores of quality; The server's own \
                   view; Which tokens a rate counts; Statistics; Analysis versions; Beside other tools",
    },
    Page {
        name: "warnings",
        title: "Statuses and warnings",
        introduction: "A case has one status, and any number of warnings. `plan check` gives the warnings on a plan.",
        headings: "Statuses; Warnings on a case; Warnings on a plan; Caveats of a run; Kinds of failure; Unused hardware",
    },
    Page {
        name: "methods",
        title: "Methods",
        introduction: "These are the rules behind each answer. [accuracy.md](accuracy.md) says how often they are wrong.",
        headings: "How a headline is chosen; How a comparison measures; How a comparison decides; The limits of a comparison; \
                   Why a comparison takes \
                   short turns; What plan tune tries; How a tuning decides; A tuning's baseline and candidates; \
                   How a capacity search decides; The cases of a capacity search; The exact \
                   part of a diff; How a diff judges timings; Drift; When a gated metric is absent; Against an older \
                   golden or run; How a history finds changes",
    },
    Page {
        name: "launches",
        title: "Launches",
        introduction: "A launch is one process of an [engine](engines.md). This is what it is told, and what is checked.",
        headings: "What plan sets; What is read back; Known limits; Refused combinations; Environment; A server's launch; \
                   In a container; What a stopped launch keeps; How secrets are found; The reference's logits; \
                   How a commit is built",
    },
    Page {
        name: "requests",
        title: "Requests",
        introduction: "This is how the requests of a [workload](workloads.md) are sent and timed.",
        headings: "The client; The prompt cache; Fields that a server refuses; Keys, headers and certificates",
    },
    Page {
        name: "telemetry",
        title: "Telemetry",
        introduction: "During a launch each source is read every `telemetry-interval`, in a thread of its own. A source \
                       that is slow, absent or failing delays no other, and fails no case.",
        headings: "Sources and series; Summaries; Energy; The host record; Cooldown; What was checked on real hardware",
    },
    Page {
        name: "records",
        title: "Records",
        introduction: "This is the format of a run, and what [verifying](reproducing.md) it shows.",
        headings: "A run's folder; The chain; Record types; Checkpoints; Attachments; Versions; Shards; What verify \
                   checks; What is taken on trust; What a chain cannot show",
    },
    Page {
        name: "formats",
        title: "File formats",
        introduction: "These are the formats of reports, goldens and manifests. [records.md](records.md) has that of runs.",
        headings: "CSV; JSON; The golden file; What is pinned; The manifest; Missing and stale pins",
    },
    Page {
        name: "maps",
        title: "Maps",
        introduction: "A map is the jq program that turns another tool's results into rows for [`plan import`](import.md).",
        headings: "A map's input; Rows; The audit",
    },
    Page {
        name: "tools",
        title: "Known tools",
        introduction: "This is what [`plan import`](import.md) makes of each tool's metrics.",
        headings: "What is recognised; llama-bench; llama-batched-bench and llama-sweep-bench; llama-benchy; vllm bench \
                   serve; SGLang's bench_serving; AIPerf; guidellm; llmperf; ollama run",
    },
    Page {
        name: "limits",
        title: "Limits",
        introduction: "Every input has a largest size, so that no file or server can exhaust the machine.",
        headings: "Sizes of inputs; Fuzzing",
    },
    Page {
        name: "extending",
        title: "Extending plan",
        introduction: "[architecture.md](architecture.md) explains the words and the folders that these steps name.",
        headings: "Changing what is stored; Adding an engine; Adding a source; Adding a setting; Adding a metric; Adding \
                   a workload; Adding a policy",
    },
];

const NOTICE: &str = "<!-- Generated by `UPDATE_DOCS=1 cargo test reference::`. Edit the comments in src/ instead. -->";

/// Returns the texts of all sections by their headings.
fn read_sections() -> BTreeMap<String, Vec<String>> {
    let mut sections: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for entry in walkdir::WalkDir::new(format!("{ROOT}/src")).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        let marker = match path.extension().and_then(|ending| ending.to_str()) {
            Some("rs") => "//!",
            Some("jq") => "#",
            _ => continue,
        };
        let source = fs::read_to_string(&path).unwrap();
        let lines = source.lines().map_while(|line| line.strip_prefix(marker));
        let comment = Vec::from_iter(lines.map(|line| line.strip_prefix(' ').unwrap_or(line))).join("\n");
        for section in comment.split("\n# ").skip(1) {
            let (heading, text) = section.split_once('\n').unwrap();
            sections.entry(heading.to_owned()).or_default().push(text.trim().to_owned());
        }
    }
    sections
}

/// Joins the parts of a list that several files have, in alphabetical order.
fn join_parts(parts: &[String]) -> String {
    if let [only] = parts {
        return only.clone();
    }
    let whole_list = format!("\n{}", parts.join("\n"));
    let mut items = Vec::from_iter(whole_list.split("\n- ").skip(1).map(|item| format!("- {item}")));
    items.sort();
    items.join("\n")
}

/// Returns a section with the help of each command.
fn help_of_commands() -> String {
    let mut sandbox = Sandbox::new();
    sandbox.set("COLUMNS", "100");
    let overview = sandbox.plan("--help").exits(0).stdout;
    let listing = overview.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let mut sections = String::new();
    for name in listing.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()) {
        if !["", "help"].contains(&name) {
            let help = sandbox.plan(&format!("{name} -h")).exits(0).stdout;
            sections += &format!("\n## plan {name}\n\n```text\n{help}```\n");
        }
    }
    sections
}

fn check_or_write(name: &str, generated: &str) {
    let path = format!("{ROOT}/docs/{name}.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, generated).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == generated,
        "{path} is old; run `UPDATE_DOCS=1 cargo test reference::`"
    );
}

#[test]
fn the_reference_is_what_the_code_gives() {
    let mut sections = read_sections();
    for Page { name, title, introduction, headings } in PAGES {
        let mut page = format!("{NOTICE}\n\n# {title}\n\n{introduction}\n");
        for heading in headings.split("; ") {
            let parts = sections.remove(heading).unwrap_or_else(|| panic!("no file has the section `{heading}`"));
            page += &format!("\n## {heading}\n\n{}\n", join_parts(&parts));
        }
        if name == "commands" {
            page += &help_of_commands();
        }
        check_or_write(name, &page);
    }
    assert!(sections.is_empty(), "these sections are on no page: {:?}", sections.keys());
    check_or_write("settings", &Sandbox::new().plan("settings").exits(0).stdout);
}

#[test]
fn every_warning_that_the_code_gives_is_in_the_reference() {
    let page = fs::read_to_string(format!("{ROOT}/docs/warnings.md")).unwrap();
    let warning = regex::Regex::new(r#"(?:Warning::new|\bwarn)\(\s*"([a-z]+(?:-[a-z]+)*)","#).unwrap();
    let (mut found, mut unlisted) = (0, Vec::new());
    for entry in walkdir::WalkDir::new(format!("{ROOT}/src")).into_iter().map(Result::unwrap) {
        // An import's warnings are the rules of its audit, which have their own page.
        if entry.path().extension() == Some("rs".as_ref()) && !entry.path().starts_with(format!("{ROOT}/src/import")) {
            let source = fs::read_to_string(entry.path()).unwrap();
            for code in warning.captures_iter(source.split("#[cfg(test)]\nmod tests").next().unwrap()) {
                found += 1;
                unlisted.extend((!page.contains(&format!("`{}`", &code[1]))).then(|| code[1].to_owned()));
            }
        }
    }
    assert!(found > 40 && unlisted.is_empty(), "of {found} warnings, these are not listed: {unlisted:?}");
}
