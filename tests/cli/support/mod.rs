//! What the tests share: a temporary folder to run `plan` in, and ways to read what it printed and recorded.
//!
//! By convention a test's plan is `p.kdl`, and its run is the folder `out`. A typical test is:
//!
//! ```text
//! let sandbox = Sandbox::with_stand_in(r#"phase "p" {}"#);
//! sandbox.plan("run p.kdl --out out").exits(0).says("run hash");
//! ```

pub mod chain;
pub mod http;
pub mod real;
pub mod repository;
pub mod schema;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use sha2::Digest;

/// The root of the repository.
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The `--help` text that gives the stand-in llama-bench the dialect of a recent llama.cpp.
pub const NEW_HELP: &str = "-d, --n-depth <n>\n-fa, --flash-attn <on|off|auto>\n-lm, --load-mode <m>\n--repack <0|1>\n--no-warmup\n--poll <n>\n";

/// The `--help` text that gives the stand-in llama-bench the dialect of ik_llama.cpp.
pub const IK_HELP: &str =
    "-gp <pp,tg>\n-fa, --flash-attn <0|1>\n-mmp, --mmap <0|1>\n-rtr, --run-time-repack <0|1>\n-w, --warmup <0|1>\n";

/// The start of a plan, which declares the engine and the model that `Sandbox::with_stand_in` provides.
pub const STAND_IN: &str = r#"
engine "e" kind="llama.cpp" path="bin"
model "m" path="m.bin"
defaults { workload "bench"; engine "e"; model "m"; launches 2; repetitions 2; prompt-tokens 100; gen-tokens 10 }
"#;

/// The option of `ulimit` that caps the address space at 1 GiB.
pub const ONE_GIB: &str = "-v 1048576";

/// How the names begin of the variables that `plan` does not get from the shell that runs the tests. They would change
/// what it prints: most would steer an engine, so it warns of them.
const WITHHELD_PREFIXES: &[&str] = &[
    "COLUMNS",
    "CUDA_",
    "FLASHINFER_",
    "GGML_",
    "GOMP_",
    "GPU_",
    "HF_TOKEN",
    "HIP_",
    "HSA_",
    "KMP_",
    "LD_PRELOAD",
    "LLAMA_",
    "MKL_",
    "NCCL_",
    "OLLAMA_",
    "OMP_",
    "ONEAPI_",
    "OPENBLAS_",
    "PYTHONPATH",
    "PYTORCH_",
    "ROCM_",
    "ROCR_",
    "SGLANG_",
    "SYCL_",
    "TORCH",
    "TRITON_",
    "VK_",
    "VLLM_",
    "XDG_CACHE_HOME",
    "ZES_",
    "ZE_",
];

/// Returns the digest in hexadecimal.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(sha2::Sha256::digest(bytes))
}

/// Configures a property test to try the same inputs every time.
pub fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Calls `look` until it finds something, and returns that. After a minute it fails the test, naming `what`.
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "waited a minute for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether a process with this id exists.
pub fn is_running(pid: &str) -> bool {
    Path::new("/proc").join(pid.trim()).exists()
}

/// A temporary folder in which `plan` runs. File names that its methods take are relative to the folder.
pub struct Sandbox {
    folder: tempfile::TempDir,
    /// The environment variables that `plan` gets on top of the test's own.
    pub env: BTreeMap<String, String>,
}

impl Sandbox {
    /// Makes an empty sandbox that has its own caches and machine lock, and cannot reach the hub.
    pub fn new() -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut sandbox = Self { folder, env: BTreeMap::new() };
        let places = [("PLAN_CACHE", "cache"), ("PLAN_LOCK", "lock"), ("HF_HOME", "hf"), ("HF_HUB_CACHE", "hf/hub")];
        for (variable, place) in places {
            sandbox.set(variable, sandbox.path(place).to_str().unwrap());
        }
        sandbox.set("HF_HUB_OFFLINE", "1");
        sandbox
    }

    /// Makes a sandbox with a stand-in llama-bench and a model file. `p.kdl` is `STAND_IN` followed by `rest`.
    pub fn with_stand_in(rest: &str) -> Self {
        let sandbox = Self::new();
        sandbox.stand_in("bin", NEW_HELP);
        sandbox.write("m.bin", "weights");
        sandbox.write("p.kdl", format!("{STAND_IN}{rest}"));
        sandbox
    }

    /// Puts a stand-in llama-bench into a folder. It is a shell script that answers `--help` with `help`.
    pub fn stand_in(&self, folder: &str, help: &str) {
        self.write(&format!("{folder}/help.txt"), help);
        self.script(&format!("{folder}/llama-bench"), include_str!("../../fixtures/llama-bench.sh"));
    }

    /// Sets an environment variable for every later `plan` command.
    pub fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.to_owned(), value.to_owned());
    }

    /// Makes `plan` look for programs in a folder of the sandbox before it looks anywhere else.
    pub fn prepend_to_path(&mut self, folder: &str) {
        let inherited = std::env::var("PATH").unwrap();
        self.set("PATH", &format!("{}:{inherited}", self.path(folder).display()));
    }

    /// Returns the absolute path of a file in the sandbox.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, and makes the folders that lead to it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Writes an executable file.
    pub fn script(&self, name: &str, content: &str) {
        self.write(name, content);
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Replaces every `from` in a file with `to`. There must be at least one.
    pub fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.read(name);
        assert!(text.contains(from), "{name} has no {from}");
        self.write(name, text.replace(from, to));
    }

    /// Runs another program in the sandbox, and demands success.
    #[track_caller]
    pub fn tool(&self, command: &str) {
        let words = shlex::split(command).unwrap();
        let output = Command::new(&words[0]).args(&words[1..]).current_dir(self.folder.path()).output().expect(command);
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// Counts the processes whose working folder is the sandbox.
    pub fn processes(&self) -> usize {
        let mut count = 0;
        for process in fs::read_dir("/proc").unwrap().flatten() {
            let Ok(working_folder) = fs::read_link(process.path().join("cwd")) else { continue };
            if working_folder == self.folder.path() {
                count += 1;
            }
        }
        count
    }

    /// Starts `plan` with its stderr going to the file `log`.
    pub fn start(&self, arguments: &str, log: &str) -> std::process::Child {
        let log = fs::File::create(self.path(log)).unwrap();
        self.command(arguments).stdout(Stdio::null()).stderr(log).spawn().unwrap()
    }

    /// Starts `plan` and discards all that it prints.
    pub fn start_silently(&self, arguments: &str) -> std::process::Child {
        self.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }

    /// Waits until a file holds the words.
    pub fn await_text(&self, name: &str, words: &str) {
        eventually(words, || fs::read_to_string(self.path(name)).ok().filter(|text| text.contains(words)));
    }

    /// Reads every file under a folder.
    pub fn contents(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut contents = BTreeMap::new();
        for entry in walkdir::WalkDir::new(self.path(folder)).into_iter().flatten() {
            if entry.file_type().is_file() {
                contents.insert(entry.path().to_owned(), fs::read(entry.path()).unwrap());
            }
        }
        contents
    }

    /// Reads a file as JSON.
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Prepares a `plan` command without starting it. `arguments` are split into words as a shell would split them.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.prepare(env!("CARGO_BIN_EXE_plan"));
        command.args(shlex::split(arguments).unwrap());
        command
    }

    /// Prepares a program to run in the folder, with the environment that `plan` is to get.
    fn prepare(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _value) in std::env::vars_os() {
            if WITHHELD_PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.current_dir(self.folder.path()).envs(&self.env).stdin(Stdio::null());
        command
    }

    /// Runs `plan` to its end.
    pub fn plan(&self, arguments: &str) -> Outcome {
        self.run_to_end(self.command(arguments))
    }

    /// Runs a line of shell to its end, in which `plan` is the program under test.
    pub fn shell(&self, line: &str) -> Outcome {
        let mut command = self.prepare("sh");
        command.args(["-c", &format!(r#"plan() {{ "$0" "$@"; }}; {line}"#), env!("CARGO_BIN_EXE_plan")]);
        self.run_to_end(command)
    }

    /// Runs `plan` to its end under a limit. `cap` is an option of `ulimit`.
    pub fn plan_under(&self, cap: &str, arguments: &str) -> Outcome {
        let script = format!("ulimit -c 0 && ulimit {cap} && exec \"$0\" {arguments}");
        let mut shell = self.prepare("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_plan")]);
        self.run_to_end(shell)
    }

    fn run_to_end(&self, mut command: Command) -> Outcome {
        let output = command.output().unwrap();
        Outcome {
            code: output.status.code(),
            stdout: self.hide_folder(&output.stdout),
            stderr: self.hide_folder(&output.stderr),
        }
    }

    /// Replaces the sandbox's path, which is different every time, with `[dir]`.
    fn hide_folder(&self, printed: &[u8]) -> String {
        String::from_utf8_lossy(printed).replace(self.folder.path().to_str().unwrap(), "[dir]")
    }

    /// Runs `p.kdl` into `out`, and returns the cases of its report.
    ///
    /// The command must exit with `code`, and the run must fit the schema and verify.
    #[track_caller]
    pub fn run(&self, code: i32) -> Vec<Value> {
        self.plan("run p.kdl --out out").exits(code);
        self.fits_schema();
        self.cases("out")
    }

    /// Checks every record in `out` against the published schema.
    #[track_caller]
    pub fn fits_schema(&self) {
        for record in self.all_records() {
            assert_eq!(schema::fault(&record), None);
        }
    }

    /// Runs `plan import` into `out`, after removing any run that is there.
    pub fn import(&self, arguments: &str) -> Outcome {
        let _ = fs::remove_dir_all(self.path("out"));
        self.plan(&format!("import {arguments} --out out"))
    }

    /// Checks that a run verifies, and returns the cases of its JSON report.
    #[track_caller]
    pub fn cases(&self, run: &str) -> Vec<Value> {
        self.plan(&format!("verify {run}")).exits(0);
        let report = self.plan(&format!("report {run} --format json")).exits(0).json();
        report["cases"].as_array().unwrap().clone()
    }

    pub fn all_records(&self) -> Vec<Value> {
        let mut records = Vec::new();
        for line in self.read("out/records.jsonl").lines() {
            records.push(serde_json::from_str(line).unwrap());
        }
        records
    }

    /// Returns the records of one type from the run in `out`.
    pub fn records(&self, kind: &str) -> Vec<Value> {
        let mut records = self.all_records();
        records.retain(|record| record["type"] == kind);
        records
    }

    /// Returns the sample records of one case of the run in `out`.
    pub fn samples_of(&self, case: &Value) -> Vec<Value> {
        let mut samples = self.records("sample");
        samples.retain(|sample| sample["case"] == case["id"]);
        samples
    }

    /// Returns where the run in `out` keeps the attachment with this digest.
    pub fn attachment_path(digest: &Value) -> String {
        let digest = digest.as_str().unwrap();
        format!("out/files/{}/{digest}", &digest[..2])
    }

    /// Reads an attachment of the run in `out`.
    pub fn attachment(&self, digest: &Value) -> String {
        self.read(&Self::attachment_path(digest))
    }

    /// Deletes an attachment of the run in `out`.
    pub fn remove_attachment(&self, digest: &Value) {
        fs::remove_file(self.path(&Self::attachment_path(digest))).unwrap();
    }
}

/// How a `plan` command ended, and what it printed. The sandbox's path appears as `[dir]`.
#[derive(Debug)]
pub struct Outcome {
    /// The exit code, or `None` if a signal ended the command.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that stdout or stderr contains the words.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no `{words}` in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Parses stdout as JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// Finds a case of a report by its name.
pub fn named<'a>(cases: &'a [Value], name: &str) -> &'a Value {
    cases.iter().find(|case| case["name"] == name).unwrap_or_else(|| panic!("no case {name} in {cases:#?}"))
}

/// Joins a recorded command's arguments with spaces.
pub fn words(argv: &Value) -> String {
    let mut words = Vec::new();
    for word in argv.as_array().unwrap() {
        words.push(word.as_str().unwrap());
    }
    words.join(" ")
}

/// Returns a case's warnings, each as a line of the form `code: message`.
pub fn warnings(case: &Value) -> String {
    let mut lines = String::new();
    for warning in case["warnings"].as_array().unwrap() {
        let code = warning["code"].as_str().unwrap();
        let message = warning["message"].as_str().unwrap();
        lines += &format!("{code}: {message}\n");
    }
    lines
}

/// Asserts that a case's `warnings` contain the words.
#[track_caller]
pub fn assert_warns(case: &Value, words: &str) {
    assert!(warnings(case).contains(words), "no warning with `{words}` in {case:#}");
}

/// Returns one statistic of a case's metric, such as the `mean` of `ttft_ms`. The statistic `n` counts its values.
#[track_caller]
pub fn figure(case: &Value, metric: &str, statistic: &str) -> f64 {
    case["metrics"][metric][statistic].as_f64().unwrap_or_else(|| panic!("no {statistic} of {metric} in {case:#}"))
}
