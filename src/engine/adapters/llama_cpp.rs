//! The adapter for upstream llama.cpp, with its llama-bench and its llama-server.
//!
//! Flags come and go between builds. A build's dialect lists the optional flags that its help shows, and each command
//! is built from those. What llama.cpp shares with its descendants is in `engine::llama`.
//!
//! A command builder refuses each setting that the adapter does not consume. Of a flag's listed names it passes the
//! first, and keeps them all out of the plan's free-form `args`.

use crate::engine::command_builder::WithoutFlag;
use crate::engine::llama::bench_command::{self, TestSizes};
use crate::engine::llama::compute_flags::{self, COMMON_KV_TYPES, FLASH_ATTENTION_TAKES_WORDS};
use crate::engine::llama::programs::{self, IK_ONLY_BENCH_FLAG, LLAMA_BENCH, LLAMA_QUANTIZE, LLAMA_SERVER};
use crate::engine::llama::server::{self, LlamaServer, SHARED_OPTIONAL_FLAGS};
use crate::engine::llama::{self, bench_output};
use crate::engine::patterns::pattern;
use crate::engine::{Adapter, Bench, CommandBuilder, Layout, Quantization, Repetition, RunProgram, Scorer, Server};
use crate::format::{Dialect, Failure, Observed, Setting, SettingValue, Settings, dialect};
use crate::util::{Error, Result};

pub struct LlamaCpp;

/// The optional flags of the newest known llama-bench.
const NEWEST_BENCH_FLAGS: &[&str] =
    &["-d", FLASH_ATTENTION_TAKES_WORDS, "-lm", "-lzm", "-ncmoe", "--no-warmup", "--poll", "--progress", "--repack"];

/// The optional flags that only an older llama-bench has.
const OLDER_BENCH_FLAGS: &[&str] = &["-mmp", "-dio"];

/// The optional flags of the newest known llama-server, apart from those that it shares with ik_llama.cpp.
const NEWEST_SERVER_FLAGS: &[&str] =
    &["--fit", "--lazy-mode", "--load-mode", QUIET_BUILD_MARKER, "--no-repack", "--poll", SPEC_TYPE_NAMES_DRAFTS];

/// The optional flags that only an older llama-server has.
const OLDER_SERVER_FLAGS: &[&str] = &["--direct-io"];

/// A flag that is never passed, but that marks the quiet builds, which by default do not log a model's loading.
const QUIET_BUILD_MARKER: &str = "--no-log-prefix";

/// The log level at which quiet builds show a model's loading. Older builds would print debug output at this level.
const LOADING_VERBOSITY: u8 = 4;

/// The entry in a dialect that says that `--spec-type` has values such as `draft-simple`.
const SPEC_TYPE_NAMES_DRAFTS: &str = "--spec-type=draft-simple";

impl Adapter for LlamaCpp {
    fn kind(&self) -> &'static str {
        "llama.cpp"
    }

    /// Says what to pin: the usual llama programs and libraries. It also names the file of system-wide defaults.
    fn build_layout(&self) -> Layout {
        Layout { system_config: Some("/etc/llama.cpp/config.ini"), ..programs::LAYOUT }
    }

    /// Reads the build's version, and its dialect from the help of both programs. Fails if the build is ik_llama.cpp.
    fn probe(&self, run_program: RunProgram<'_>) -> Result<(Option<String>, Dialect)> {
        let bench_help = run_program(LLAMA_BENCH, &["--help"])?;
        if let Some(help) = &bench_help
            && dialect::lists(help, IK_ONLY_BENCH_FLAG)
        {
            let error = Error::invalid("its llama-bench is that of ik_llama.cpp");
            return Err(error.help("declare it with kind=\"ik_llama.cpp\""));
        }
        let server_help = run_program(LLAMA_SERVER, &["--help"])?;
        let version = programs::read_version(run_program)?;

        let bench_flags = [NEWEST_BENCH_FLAGS, OLDER_BENCH_FLAGS].concat();
        let server_flags = [SHARED_OPTIONAL_FLAGS, NEWEST_SERVER_FLAGS, OLDER_SERVER_FLAGS].concat();
        let mut dialect = Dialect::default();
        dialect = dialect.with_help(LLAMA_BENCH, bench_help.as_deref(), &bench_flags);
        dialect = dialect.with_help(LLAMA_SERVER, server_help.as_deref(), &server_flags);
        Ok((version, dialect))
    }

    /// Returns the dialect that is assumed for a build until it has been probed.
    fn newest_dialect(&self) -> Dialect {
        let server_flags = [SHARED_OPTIONAL_FLAGS, NEWEST_SERVER_FLAGS].concat();
        Dialect::default().with(LLAMA_BENCH, NEWEST_BENCH_FLAGS).with(LLAMA_SERVER, &server_flags)
    }

    /// Reads from the log which settings the engine really ran with.
    fn read_settings_from_log(&self, log: &str) -> Observed {
        llama::log::read_observed(log)
    }

    fn log_was_always_read_alike(&self, log: &str) -> bool {
        llama::log::was_always_read_alike(log)
    }

    /// Finds the line of the log that best explains why the engine failed, or returns `None` if no line does.
    fn find_failure_in_log(&self, log: &str) -> Option<Failure> {
        llama::log::find_failure(log)
    }

    fn honours_threads_setting(&self) -> bool {
        true
    }

    fn server(&self) -> &dyn Server {
        self
    }

    fn bench(&self) -> Option<&dyn Bench> {
        Some(self)
    }

    fn scorer(&self) -> Option<&dyn Scorer> {
        Some(self)
    }

    fn quantize_command(&self, job: &Quantization<'_>) -> Option<(&'static str, Vec<String>)> {
        Some((LLAMA_QUANTIZE, programs::quantize_arguments(job)))
    }

    /// Returns where `plan init` looks for a build, under the user's home folder.
    fn usual_build_folder(&self) -> Option<&'static str> {
        Some("llama.cpp/build/bin")
    }

    /// Names the conda packages that `plan init` can offer: a recent build and an older one.
    fn known_conda_builds(&self) -> &'static [&'static str] {
        &["llama.cpp=9222=cpu*", "llama.cpp=6441=cpu*"]
    }

    fn conda_build_for_gpu(&self, runtime: &str) -> Option<String> {
        Some(format!("llama.cpp<=9222={runtime}*"))
    }

    fn repository(&self) -> Option<&'static str> {
        Some("https://github.com/ggml-org/llama.cpp")
    }
}

fn add_flags_of_all_programs(builder: &mut CommandBuilder<'_>) {
    compute_flags::add_compute_flags(builder, COMMON_KV_TYPES);
    builder.refuse_unless_among(Setting::SplitMode, &["none", "layer", "row", "tensor"]);
    // Flash attention has been on by default since `-fa` has had the value `auto`.
    compute_flags::rule_out_without_flash_attention(builder, !builder.build_has_flag(FLASH_ATTENTION_TAKES_WORDS));
}

impl Bench for LlamaCpp {
    /// Builds the llama-bench command line from the case's settings.
    fn build_command(&self, builder: &mut CommandBuilder<'_>) {
        let settings = builder.settings;
        bench_command::begin_command(builder, TestSizes::from_settings(settings));
        add_flags_of_all_programs(builder);
        bench_command::add_flash_attention_flag(builder);
        if settings.is(Setting::FlashAttention, "auto") && !builder.build_has_flag(FLASH_ATTENTION_TAKES_WORDS) {
            let reason = "this build's llama-bench has no `auto`, and leaves flash attention off";
            builder.add_caution(Setting::FlashAttention, reason);
        }

        // A build that lacks one of these flags accepts only the value in `ActsAs`, which is what it does anyway.
        let no_depth = WithoutFlag::ActsAs(SettingValue::Int(0));
        builder.pass_as_flag_if_supported(Setting::Depth, &["-d", "--n-depth"], no_depth);
        let no_layers = WithoutFlag::ActsAs(SettingValue::Int(0));
        builder.pass_as_flag_if_supported(Setting::CpuExpertLayers, &["-ncmoe", "--n-cpu-moe"], no_layers);
        let never_lazy = WithoutFlag::ActsAs("off".into());
        builder.pass_as_flag_if_supported(Setting::LazyMode, &["-lzm", "--lazy-mode"], never_lazy);
        builder.pass_as_flag_if_supported(Setting::Poll, &["--poll"], WithoutFlag::Unknown);

        if builder.build_has_flag("-lm") {
            builder.pass_as_flag(Setting::LoadMode, &["-lm", "--load-mode"]);
        } else {
            bench_command::add_older_load_mode_flags(builder);
        }
        add_bench_repack_flag(builder);
        add_bench_warmup_flag(builder);
        // The lines of progress tell when each repetition began.
        if builder.build_has_flag("--progress") {
            builder.add_fixed_flag(&["--progress"]);
        }
    }

    fn read_backends(&self, stdout: &str) -> Option<Vec<String>> {
        llama::build::read_bench_backends(stdout)
    }

    fn describe_build_command(&self) -> &'static [&'static str] {
        llama::build::DESCRIBE_COMMAND
    }

    /// Reads the timings of the prefill test and the decode test. Fails if they are not those that `settings` ask for.
    fn read_repetitions(
        &self,
        settings: &Settings,
        stdout: &str,
        log: &str,
    ) -> std::result::Result<Vec<Repetition>, Failure> {
        let expected_rows = bench_output::usual_rows(settings);
        bench_output::read_repetitions(&expected_rows, settings, stdout, log)
    }

    /// Finds the number of the first line of progress that announces work, by which time the model has been loaded.
    fn line_when_loaded(&self, log: &str) -> Option<usize> {
        let start_of_work = pattern!(r"benchmark \d+/\d+: (warmup|depth|prompt|generation)");
        log.lines().position(|line| start_of_work.is_match(line))
    }

    fn describe_progress(&self, end_of_log: &str) -> Option<String> {
        let announcement = pattern!(r"benchmark \d+/\d+: (?:warmup )?(depth|prompt|generation) run(?: (\d+)/(\d+))?");
        let latest = announcement.captures_iter(end_of_log).last()?;
        let work = match &latest[1] {
            "depth" => "filling the KV cache",
            "prompt" => "prefill",
            _ => "decode",
        };
        Some(match latest.get(2).zip(latest.get(3)) {
            Some((number, count)) => format!("{work}, repetition {} of {}", number.as_str(), count.as_str()),
            None => format!("{work}, warming up"),
        })
    }
}

/// Adds `--repack`, which lets the engine rearrange the weights for this CPU. A build without the flag always repacks
/// what it can, so it cannot honour `repack #false`.
fn add_bench_repack_flag(builder: &mut CommandBuilder<'_>) {
    let Some(repack) = builder.consume_bool(Setting::Repack) else { return };
    if builder.build_has_flag("--repack") {
        builder.add_flag_with_value(Setting::Repack, &["--repack"], u8::from(repack));
    } else if !repack {
        builder.refuse_for_lack_of_flag(Setting::Repack, "--repack");
    }
}

/// Adds `--no-warmup` for `warmup 0`, which a build without the flag refuses. llama-bench warms up by default, so for
/// any other case this only keeps the flag out of the plan's `args`.
fn add_bench_warmup_flag(builder: &mut CommandBuilder<'_>) {
    if builder.settings.int_or_zero(Setting::Warmup) > 0 {
        builder.reserve_flag(Setting::Warmup, &["--no-warmup"]);
    } else if builder.build_has_flag("--no-warmup") {
        builder.add_flag(Setting::Warmup, &["--no-warmup"]);
    } else {
        builder.refuse_for_lack_of_flag(Setting::Warmup, "--no-warmup");
    }
}

impl LlamaServer for LlamaCpp {
    /// Adds the llama-server flags that differ from ik_llama.cpp's. The flags that both share are already in place.
    fn add_own_server_flags(&self, builder: &mut CommandBuilder<'_>) {
        add_flags_of_all_programs(builder);
        if builder.build_has_flag(QUIET_BUILD_MARKER) {
            builder.add_fixed_flag_with_value(&["-lv", "--verbosity"], LOADING_VERBOSITY);
        }
        add_server_fit_flag(builder);
        // The flags shared with ik_llama.cpp turn context shift off unless the case asks for it. Turning it on is left
        // to this function. A build without `--context-shift` shifts by default.
        let shifts_context = builder.settings.flag(Setting::ContextShift).unwrap_or(false);
        if shifts_context && builder.build_has_flag("--context-shift") {
            builder.add_flag(Setting::ContextShift, &["--context-shift", "--no-context-shift"]);
        }

        let no_layers = WithoutFlag::ActsAs(SettingValue::Int(0));
        builder.pass_as_flag_if_supported(Setting::CpuExpertLayers, &["--n-cpu-moe", "-ncmoe"], no_layers);
        let never_lazy = WithoutFlag::ActsAs("off".into());
        builder.pass_as_flag_if_supported(Setting::LazyMode, &["--lazy-mode", "-lzm"], never_lazy);
        builder.pass_as_flag_if_supported(Setting::Poll, &["--poll"], WithoutFlag::Unknown);

        if builder.build_has_flag("--load-mode") {
            builder.pass_as_flag(Setting::LoadMode, &["--load-mode", "-lm"]);
        } else {
            server::add_older_load_mode_flags(builder);
        }
        add_server_repack_flag(builder);
        add_speculation_flags(builder);
    }
}

/// Adds `--fit`, which lets the server change unset settings to fit memory. It is turned off unless the case turns it
/// on. A build without the flag never makes such changes, and refuses `fit #true`.
fn add_server_fit_flag(builder: &mut CommandBuilder<'_>) {
    let fit = builder.consume_bool(Setting::Fit).unwrap_or(false);
    if builder.build_has_flag("--fit") {
        let word = if fit { "on" } else { "off" };
        builder.add_flag_with_value(Setting::Fit, &["--fit", "-fit"], word);
    } else if fit {
        builder.refuse_for_lack_of_flag(Setting::Fit, "--fit");
    }
}

/// Adds `--no-repack` for `repack #false`, which a build without the flag refuses. llama-server repacks by default, so
/// any other case needs no flag.
fn add_server_repack_flag(builder: &mut CommandBuilder<'_>) {
    let repack = builder.consume_bool(Setting::Repack).unwrap_or(true);
    if repack {
        return;
    }
    if builder.build_has_flag("--no-repack") {
        builder.add_flag(Setting::Repack, &["--no-repack", "-nr", "--repack"]);
    } else {
        builder.refuse_for_lack_of_flag(Setting::Repack, "--no-repack");
    }
}

/// Adds the flags for the method of speculative decoding, and for the number of tokens that it proposes.
fn add_speculation_flags(builder: &mut CommandBuilder<'_>) {
    // `draft-tokens` is consumed even without speculation, so that the builder does not refuse it.
    builder.accept_without_flags(&[Setting::DraftTokens]);
    let method = builder.consume_text(Setting::Speculative).unwrap_or("none");
    if method == "none" {
        return;
    }
    // Any draft model has been passed already, among the flags that are shared with ik_llama.cpp.
    if !builder.build_has_flag(SPEC_TYPE_NAMES_DRAFTS) {
        add_older_speculation_flags(builder, method);
        return;
    }

    let spec_type = match method {
        "draft" => "draft-simple".to_owned(),
        "ngram" => "ngram-simple".to_owned(),
        _ => format!("draft-{method}"),
    };
    builder.add_flag_with_value(Setting::Speculative, &["--spec-type"], spec_type);
    if method == "ngram" {
        builder.pass_as_flag(Setting::DraftTokens, &["--spec-ngram-simple-size-m"]);
    } else {
        builder.pass_as_flag(Setting::DraftTokens, &["--spec-draft-n-max"]);
    }
}

/// Sets up speculation in an older build, which uses a draft model whenever it is given one. Any other method is
/// refused.
fn add_older_speculation_flags(builder: &mut CommandBuilder<'_>, method: &str) {
    if method == "draft" {
        builder.pass_as_flag(Setting::DraftTokens, &["--draft-max"]);
    } else {
        builder.refuse_for_lack_of(Setting::Speculative, &format!("`{method}` speculation that plan knows"));
    }
}
