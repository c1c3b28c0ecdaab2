//! A folder to work in, and running `plan` in it.

pub mod chain;
pub mod http;
pub mod real;
pub mod schema;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use sha2::Digest;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub const NEW_HELP: &str = "-d, --n-depth <n>\n-fa, --flash-attn <on|off|auto>\n-lm, --load-mode <m>\n--repack <0|1>\n--no-warmup\n--poll <n>\n";
pub const IK_HELP: &str =
    "-gp <pp,tg>\n-fa, --flash-attn <0|1>\n-mmp, --mmap <0|1>\n-rtr, --run-time-repack <0|1>\n-w, --warmup <0|1>\n";

/// Declares what `Sandbox::with_stand_in` provides.
pub const STAND_IN: &str = r#"
engine "e" kind="llama.cpp" path="bin"
model "m" path="m.bin"
defaults { workload "bench"; engine "e"; model "m"; launches 2; repetitions 2; prompt-tokens 100; gen-tokens 10 }
"#;

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(sha2::Sha256::digest(bytes))
}

pub fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Waits for something that another process does.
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

pub fn is_running(pid: &str) -> bool {
    Path::new("/proc").join(pid.trim()).exists()
}

pub struct Sandbox {
    folder: tempfile::TempDir,
    pub env: BTreeMap<String, String>,
}

impl Sandbox {
    /// With caches of its own, and no way to the hub.
    pub fn new() -> Self {
        let mut sandbox =
            Self { folder: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), env: BTreeMap::new() };
        for (name, folder) in
            [("PLAN_CACHE", "cache"), ("PLAN_LOCK", "lock"), ("HF_HOME", "hf"), ("HF_HUB_CACHE", "hf/hub")]
        {
            sandbox.set(name, sandbox.path(folder).to_str().unwrap());
        }
        sandbox.set("HF_HUB_OFFLINE", "1");
        sandbox
    }

    /// With a stand-in llama-bench, a model file, and `STAND_IN` followed by `rest` as `p.kdl`.
    pub fn with_stand_in(rest: &str) -> Self {
        let sandbox = Self::new();
        sandbox.stand_in("bin", NEW_HELP);
        sandbox.write("m.bin", "weights");
        sandbox.write("p.kdl", format!("{STAND_IN}{rest}"));
        sandbox
    }

    pub fn stand_in(&self, folder: &str, help: &str) {
        self.write(&format!("{folder}/help.txt"), help);
        self.script(&format!("{folder}/llama-bench"), include_str!("../../fixtures/llama-bench.sh"));
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.to_owned(), value.to_owned());
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn script(&self, name: &str, content: &str) {
        self.write(name, content);
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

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

    /// Processes whose working folder is the sandbox.
    pub fn processes(&self) -> usize {
        let inside =
            |entry: &fs::DirEntry| fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd == self.folder.path());
        fs::read_dir("/proc").unwrap().flatten().filter(inside).count()
    }

    /// Starts `plan` with its stderr going to the file `log`.
    pub fn start(&self, arguments: &str, log: &str) -> std::process::Child {
        self.command(arguments).stdout(Stdio::null()).stderr(fs::File::create(self.path(log)).unwrap()).spawn().unwrap()
    }

    /// Waits until a file holds the words.
    pub fn await_text(&self, name: &str, words: &str) {
        eventually(words, || fs::read_to_string(self.path(name)).ok().filter(|text| text.contains(words)));
    }

    /// The content of each file under a folder.
    pub fn contents(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let files =
            walkdir::WalkDir::new(self.path(folder)).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        files.map(|file| (file.path().to_owned(), fs::read(file.path()).unwrap())).collect()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// `arguments` are split as a shell would.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_plan"));
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(self.folder.path())
            .env_remove("HF_TOKEN")
            .env_remove("COLUMNS")
            .envs(&self.env)
            .stdin(Stdio::null());
        command
    }

    pub fn plan(&self, arguments: &str) -> Outcome {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace(self.folder.path().to_str().unwrap(), "[dir]");
        Outcome { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Runs `p.kdl` into `out`, checks that the run fits the schema and verifies, and returns its report's cases.
    #[track_caller]
    pub fn run(&self, code: i32) -> Vec<Value> {
        self.plan("run p.kdl --out out").exits(code);
        self.fits_schema();
        self.cases("out")
    }

    #[track_caller]
    pub fn fits_schema(&self) {
        for line in self.read("out/records.jsonl").lines() {
            assert_eq!(schema::fault(&serde_json::from_str(line).unwrap()), None);
        }
    }

    /// Imports into a fresh `out`.
    pub fn import(&self, arguments: &str) -> Outcome {
        let _ = fs::remove_dir_all(self.path("out"));
        self.plan(&format!("import {arguments} --out out"))
    }

    #[track_caller]
    pub fn cases(&self, run: &str) -> Vec<Value> {
        self.plan(&format!("verify {run}")).exits(0);
        self.plan(&format!("report {run} --format json")).exits(0).json()["cases"].as_array().unwrap().clone()
    }

    pub fn records(&self, kind: &str) -> Vec<Value> {
        let records = self.read("out/records.jsonl");
        records
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|record| record["type"] == kind)
            .collect()
    }

    pub fn attachment_path(digest: &Value) -> String {
        let digest = digest.as_str().unwrap();
        format!("out/files/{}/{digest}", &digest[..2])
    }

    pub fn attachment(&self, digest: &Value) -> String {
        self.read(&Self::attachment_path(digest))
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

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

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

pub fn named<'a>(cases: &'a [Value], name: &str) -> &'a Value {
    cases.iter().find(|case| case["name"] == name).unwrap_or_else(|| panic!("no case {name} in {cases:#?}"))
}

pub fn words(argv: &Value) -> String {
    argv.as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

/// A case's warnings, one a line.
pub fn warnings(case: &Value) -> String {
    let line =
        |warning: &Value| format!("{}: {}\n", warning["code"].as_str().unwrap(), warning["message"].as_str().unwrap());
    case["warnings"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
pub fn figure(case: &Value, metric: &str, statistic: &str) -> f64 {
    case["metrics"][metric][statistic].as_f64().unwrap_or_else(|| panic!("no {statistic} of {metric} in {case:#}"))
}
