//! `plan init` writes a first plan from the engines and models that it finds or is given.
//!
//! `.ci/installed.sh` also runs it without arguments, from an installed binary.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use crate::support::real::Real;
use crate::support::{NEW_HELP, ROOT, Sandbox, eventually};

/// The smallest GGUF file: a header of version 3 that announces no tensors and no keys.
pub const GGUF: &[u8] = b"GGUF\x03\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

#[test]
fn the_engine_on_path_and_the_model_in_the_folder_are_found_and_the_topology_is_swept() {
    let mut sandbox = Sandbox::new();
    sandbox.plan("run").exits(2).says("plan init");
    sandbox.stand_in("bin", NEW_HELP);
    sandbox.prepend_to_path("bin");
    // The name has characters that a plan must escape.
    sandbox.write("my \"${odd}\" model.gguf", GGUF);

    let host = format!("--host {ROOT}/plans/hosts/dual-socket.kdl");
    sandbox.plan(&format!("init {host} --out big.kdl")).exits(0);
    insta::assert_snapshot!(sandbox.read("big.kdl"));
    sandbox.plan(&format!("check big.kdl {host}")).exits(0).says("10 cases");

    sandbox.plan("init").exits(0).says("`plan run`");
    sandbox.plan("run --out out").exits(0);
    sandbox.plan("init").exits(2).says("never overwritten");
}

#[test]
fn a_wrong_model_or_engine_is_named_and_nothing_is_written() {
    let sandbox = Sandbox::with_stand_in("");
    sandbox.write("m.gguf", GGUF);
    sandbox.tool("mkdir empty");
    for (arguments, cause) in [
        ("models/absent.gguf", "there is no file"),
        ("m.bin", "is not a GGUF model"),
        ("m.gguf --engine empty", "holds no engine"),
        ("m.gguf --engine bin --template concurrency", "needs the engine's server"),
        ("some/repo", "some/repo"),
        ("http://me:key@127.0.0.1:9", "holds credentials"),
    ] {
        sandbox.plan(&format!("init {arguments}")).exits(2).says(cause);
        assert!(!sandbox.path("plan.kdl").exists());
    }
}

/// Returns a loopback port on which nothing listens.
fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

#[test]
fn real_plans_from_every_template_and_for_a_running_server_run_as_they_are() {
    // A first run installs the engine and the model, and records where they are.
    let real = Real::new("phase \"p\" { workload \"bench\"; engine \"new\"; prompt-tokens 4; gen-tokens 0 }");
    real.run(0);
    let places = &real.records("launch-start")[0]["references"];
    let programs = places["programs"].as_str().unwrap();
    let model = places["model"].as_str().unwrap();

    for template in ["threads", "long-context", "concurrency", "engines", "offload"] {
        let file = format!("{template}.kdl");
        let engines = format!("--engine {programs} --engine {programs}");
        real.plan(&format!("init {model} {engines} --template {template} --out {file}")).exits(0);
        real.plan(&format!("check {file}")).exits(0);

        // Only the first case is run, since all of them would take minutes.
        let graph = real.plan(&format!("check {file} --json")).json();
        let first_case = &graph["cases"][0]["name"];
        real.edit(&file, "launches 3", "launches 1");
        real.plan(&format!("run {file} --only {first_case}")).exits(0);
    }

    let port = free_port().to_string();
    let mut server = Command::new(format!("{programs}/llama-server"))
        .args(["-m", model, "--port", &port, "-t", "1"])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let init = format!("init http://127.0.0.1:{port}");
    // A panic is held back until the server has been stopped.
    let outcome = std::panic::catch_unwind(|| {
        eventually("the server", || (real.plan(&init).code == Some(0)).then_some(()));
        real.edit("plan.kdl", "launches 3", "launches 1");
        real.plan("run --only '*=2'").exits(0).says("total output tok/s");
    });
    server.kill().unwrap();
    server.wait().unwrap();
    outcome.unwrap();
}
