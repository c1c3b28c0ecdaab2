//! `plan init`. `.ci/installed.sh` runs it bare, from an installed binary.

use crate::support::real::Real;
use crate::support::{NEW_HELP, ROOT, Sandbox};

/// A GGUF header without keys.
const GGUF: &[u8] = b"GGUF\x03\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

#[test]
fn the_engine_on_path_and_the_model_in_the_folder_are_found_and_the_topology_is_swept() {
    let mut sandbox = Sandbox::new();
    sandbox.plan("run").exits(2).says("plan init");
    sandbox.stand_in("bin", NEW_HELP);
    sandbox.set("PATH", &format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap()));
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
    for (arguments, cause) in [
        ("models/absent.gguf", "there is no file"),
        ("m.bin", "is not a GGUF model"),
        ("m.gguf --engine .", "holds no engine"),
        ("m.gguf --engine bin --template concurrency", "needs the engine's server"),
        ("some/repo", "some/repo"),
        ("http://me:key@127.0.0.1:9", "holds credentials"),
    ] {
        sandbox.plan(&format!("init {arguments}")).exits(2).says(cause);
        assert!(!sandbox.path("plan.kdl").exists());
    }
}

#[test]
fn real_plans_from_every_template_and_for_a_running_server_run_as_they_are() {
    let real = Real::new("phase \"p\" { workload \"bench\"; engine \"new\"; prompt-tokens 4; gen-tokens 0 }");
    real.run(0);
    let places = &real.records("launch-start")[0]["references"];
    let [programs, model] = ["programs", "model"].map(|place| places[place].as_str().unwrap().to_owned());
    for template in ["threads", "long-context", "concurrency", "engines", "offload"] {
        real.plan(&format!(
            "init {model} --engine {programs} --engine {programs} --template {template} --out {template}.kdl"
        ))
        .exits(0);
        real.plan(&format!("check {template}.kdl")).exits(0);
        // The first case of each stands for the rest, which would take minutes.
        let first = real.plan(&format!("check {template}.kdl --json")).json()["cases"][0]["name"].clone();
        real.edit(&format!("{template}.kdl"), "launches 3", "launches 1");
        real.plan(&format!("run {template}.kdl --only {first}")).exits(0);
    }

    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut server = std::process::Command::new(format!("{programs}/llama-server"));
    let mut server = server
        .args(["-m", &model, "--port", &port, "-t", "1"])
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let init = format!("init http://127.0.0.1:{port}");
    let outcome = std::panic::catch_unwind(|| {
        crate::support::eventually("the server", || (real.plan(&init).code == Some(0)).then_some(()));
        real.edit("plan.kdl", "launches 3", "launches 1");
        real.plan("run --only '*=2'").exits(0).says("total tok/s");
    });
    server.kill().and_then(|()| server.wait()).unwrap();
    outcome.unwrap();
}
