//! What is made from the definition of the command line: examples in its help, completions and the man page.

use std::io;

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use super::commands::Cli;
use super::output;
use super::planless_args::name_further_settings;
use crate::util::{Context, Exit, Result};

/// Example command lines. Each is shown in the help of the command that is its second word.
const EXAMPLES: &[&str] = &[
    "plan bench model.gguf",
    "plan bench -m model.gguf -p 512 -n 128 -d 0-4096+1024 -t 8 -fa 0,1",
    "plan bench f16.gguf q8_0.gguf q4_k_m.gguf --quality built-in",
    "plan bench http://127.0.0.1:8000 --concurrency 1-16*4",
    "plan init model.gguf",
    "plan init unsloth/Qwen3-4B-GGUF:Q4_K_M --template long-context",
    "plan init http://127.0.0.1:8000/v1",
    "plan host --check",
    "plan host > box.kdl",
    "plan lock my.kdl --update upstream",
    "plan check my.kdl --host box.kdl",
    "plan run my.kdl --out run",
    "plan run my.kdl --out run --resume",
    "plan run my.kdl --locked --golden golden.json",
    "plan run my.kdl --slurm --out campaign",
    "plan compare main my-branch --model model.gguf --budget 5m",
    "plan compare old/bin new/bin --model model.gguf --threads 4,8 --tolerance 3%",
    "plan compare http://127.0.0.1:8000 http://127.0.0.1:8001 --metric ttft_ms.p99",
    "plan tune model.gguf",
    "plan tune model.gguf --for prefill --kv-cache f16,q8_0 --budget 30m",
    "plan capacity http://127.0.0.1:8000 --slo-ttft 500ms --slo-tpot 50ms",
    "plan capacity http://127.0.0.1:8000 --slo-ttft 1s --prompt-tokens 64 --gen-tokens 16 --meet 90% --budget 2m",
    "plan capacity http://127.0.0.1:8000 --slo-ttft 2s --trace monday.jsonl --meet 95% --budget 30m",
    "plan bisect my.kdl --engine upstream --good b6000 --bad main",
    "plan list",
    "plan history runs --label branch=main --out history.html",
    "plan verify run.tar.gz --signers author.pub",
    "plan sign run --key ~/.ssh/id_ed25519",
    "plan extract run copy",
    "plan rerun run --exact-only",
    "plan bless monday tuesday --to golden.json",
    "plan diff golden.json run --tolerance 3%",
    "plan diff run --by engine --baseline upstream",
    "plan report run --out report.html",
    "plan report run --out chart.png --chart tg128",
    "plan report laptop server --format md",
    "plan report run --format csv --samples",
    "plan review run --label correct",
    "plan import bench.json --out theirs",
    "plan import results.csv --map mine.jq --out theirs",
    "plan cache prune --unused-for 7d",
    "plan settings",
    "plan schema > record.schema.json",
    "plan completions bash > ~/.local/share/bash-completion/completions/plan",
    "plan man | man -l -",
];

/// Returns the definition of the whole command line, in which each command's help ends with its examples.
pub fn command_with_examples() -> Command {
    Cli::command().mut_subcommands(name_further_settings).mut_subcommands(add_examples)
}

/// Ends a command's help with those of the `EXAMPLES` that use it.
fn add_examples(command: Command) -> Command {
    let mut help = "Examples:".to_owned();
    if let Some(own_text) = command.get_after_help() {
        help = format!("{own_text}\n\n{help}");
    }
    for example in EXAMPLES {
        if example.split(' ').nth(1) == Some(command.get_name()) {
            help += &format!("\n  {example}");
        }
    }
    command.after_help(help)
}

/// `plan completions`: prints the script with which a shell completes commands and flags.
pub fn print_completions(shell: Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command_with_examples(), "plan", &mut script);
    output::print(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Ok)
}

/// `plan man`: prints one man page, with a section for each command that is not hidden.
pub fn print_man_page() -> Result<Exit> {
    let page = render_man_page().cannot("write", "the man page")?;
    output::print(&page)?;
    Ok(Exit::Ok)
}

/// Returns the page in roff, the language of man pages, where `.SH` begins a section and `.PP` a paragraph.
fn render_man_page() -> io::Result<String> {
    let mut program = command_with_examples().disable_help_subcommand(true);
    program.build();

    let man = Man::new(program.clone());
    let mut opening = Vec::new();
    man.render_title(&mut opening)?;
    man.render_name_section(&mut opening)?;
    man.render_synopsis_section(&mut opening)?;
    man.render_options_section(&mut opening)?;
    man.render_extra_section(&mut opening)?;

    // clap_mangen gives the title EXTRA to the text that ends the help.
    let mut page = String::from_utf8_lossy(&opening).replace(".SH EXTRA", ".SH NOTES");
    for command in program.get_subcommands() {
        if !command.is_hide_set() {
            page += &render_man_section(command)?;
        }
    }
    Ok(page)
}

/// Renders a command's own man page, and turns it into one section that is titled with the command's name.
fn render_man_section(command: &Command) -> io::Result<String> {
    let man = Man::new(command.clone());
    let mut roff = Vec::new();
    man.render_description_section(&mut roff)?;
    man.render_synopsis_section(&mut roff)?;
    man.render_options_section(&mut roff)?;
    man.render_extra_section(&mut roff)?;

    let title = format!(".SH \"PLAN {}\"", command.get_name().to_uppercase());
    let mut section = String::from_utf8_lossy(&roff).replace(".SH DESCRIPTION", &title);
    for heading in [".SH SYNOPSIS", ".SH OPTIONS", ".SH EXTRA"] {
        section = section.replace(heading, ".PP");
    }
    Ok(section)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::llama_bench_flags;

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        for example in EXAMPLES {
            // What follows a pipe or a redirection is for the shell.
            let words = example.split(' ').take_while(|word| !["|", ">"].contains(word));
            let words = llama_bench_flags::translate(words.map(Into::into).collect()).unwrap();
            assert!(command_with_examples().try_get_matches_from(words).is_ok(), "{example}");
        }
        for command in command_with_examples().get_subcommands() {
            if !command.is_hide_set() {
                let examples = command.get_after_help().unwrap().to_string();
                assert!(examples.contains("plan"), "{}", command.get_name());
            }
        }
    }
}
