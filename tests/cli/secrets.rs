//! A marked secret is in none of a run's files, by whichever way it came.

use crate::support::Sandbox;

const MARK: &str = "m4rk-of-a-secret";

fn is_clean(sandbox: &Sandbox, folder: &str) -> bool {
    sandbox.contents(folder).values().all(|bytes| !String::from_utf8_lossy(bytes).contains(&MARK[..8]))
}

#[test]
fn a_secret_in_arguments_variables_or_output_reaches_the_child_and_not_the_run() {
    let mut sandbox = Sandbox::with_stand_in(&format!(
        r#"var "key" "none"
phase "p" {{
    workload "command"; launches 1; secret-env "KEY"; env OTHER_API_KEY="{MARK}-env"
    command "sh" "tell.sh" "--with=${{key}}" {MARK} "--api-key" "{MARK}-flag"
}}
phase "fails" {{ workload "command"; launches 1; secret-env "KEY"; command "sh" "-c" "printf %290s$KEY x | tr ' ' x >&2; exit 1" }}"#
    ));
    sandbox.write("tell.sh", "echo \"$* $KEY $OTHER_API_KEY\" | tee seen >&2");
    sandbox.set("KEY", MARK);
    let run = sandbox.plan(&format!("run p.kdl --out out --set key={MARK}")).exits(1);
    let seen = format!("--with={MARK} {MARK} --api-key {MARK}-flag {MARK} {MARK}-env\n");
    assert_eq!(sandbox.read("seen"), seen);
    assert!(is_clean(&sandbox, "out") && !(run.stdout + &run.stderr).contains(&MARK[..8]));
    sandbox.plan("verify out").exits(0);

    sandbox.tool("rm seen");
    sandbox.plan("rerun out --trust").exits(2).says("export API_KEY");
    sandbox.set("API_KEY", &format!("{MARK}-flag"));
    sandbox.set("OTHER_API_KEY", &format!("{MARK}-env"));
    sandbox
        .plan("rerun out --trust --out again --exact-only")
        .exits(1)
        .says("Secrets from your environment\n  API_KEY");
    assert!(sandbox.read("seen") == seen && is_clean(&sandbox, "again"));
}

#[test]
fn a_url_with_credentials_is_refused_without_being_shown() {
    let sandbox = Sandbox::new();
    sandbox.write("p.kdl", format!("engine \"e\" kind=\"openai\" url=\"http://me:{MARK}@127.0.0.1:9/v1\""));
    let refusal = sandbox.plan("run p.kdl --out out").exits(2).says("credentials");
    assert!(!refusal.stderr.contains(MARK) && !sandbox.path("out").exists());
}
