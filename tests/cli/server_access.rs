//! Getting through to a server: keys, headers, certificates and addresses, and what is said when one of them is wrong.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::served::{TASKS, delta, finish, sandbox, scripted, usage};
use crate::support::http::{Reply, Request, Server};
use crate::support::real::Real;
use crate::support::{ONE_GIB, Sandbox, assert_warns, warnings};

const SYNTHETIC: &str = r#"workload "synthetic"; prompt-tokens 50; gen-tokens 3"#;

fn short_answer(reply: &mut Reply) {
    reply.begin_stream();
    reply.event(delta("content", "four"));
    finish(reply, "stop", usage(20, 1));
}

/// Lists the model `name`, and answers every other request as a completion.
fn working_server(request: &Request, reply: &mut Reply) {
    if request.path.contains("/models") {
        return reply.send(200, "", json!({"data": [{"id": "name"}]}).to_string());
    }
    short_answer(reply);
}

/// Runs `p.kdl`, whose only case must fail, and returns that case.
#[track_caller]
fn failed_case(sandbox: &Sandbox) -> Value {
    sandbox.tool("rm -rf out");
    sandbox.plan("run p.kdl --out out").exits(1);
    sandbox.cases("out").remove(0)
}

#[test]
fn a_wrong_key_or_model_name_has_its_own_kind_of_failure_and_a_fix() {
    let key_fix = "give the right key in the variable that the engine's api-key-env=";
    let model_fix = "served-as= to a name that the server has, such as `other`";
    for (status, message, kind, fix) in [
        (401, "Invalid API Key", "wrong-key", key_fix),
        (400, "No connected db.", "wrong-key", key_fix),
        (404, "The model `name` does not exist.", "wrong-model", model_fix),
        (400, "Invalid model name passed in model=name", "wrong-model", model_fix),
    ] {
        let server = Server::start(move |request, reply| match request.path.as_str() {
            "/v1/models" => reply.send(200, "", json!({"data": [{"id": "other"}]}).to_string()),
            _ => reply.send(status, "", json!({"error": {"message": message}}).to_string()),
        });
        for phase in [SYNTHETIC, TASKS] {
            let case = failed_case(&sandbox(&server, phase));
            assert_warns(&case, &format!("launch-failed: {kind}: HTTP {status}: {message}"));
            assert_warns(&case, fix);
            assert!(!warnings(&case).contains("chat-route"), "{case}");
        }
    }
}

#[test]
fn a_prompt_that_cannot_be_made_is_not_a_lost_server() {
    let sandbox = sandbox(&Server::start(working_server), r#"workload "synthetic"; prompt-tokens 5"#);
    assert_warns(&failed_case(&sandbox), "launch-failed: preparation: the server puts 12 tokens around a prompt");
}

/// Makes a private authority, `NAME.pem`, with its key beside it.
fn make_authority(sandbox: &Sandbox, name: &str) {
    sandbox.tool(&format!("{NEW_CERTIFICATE} -subj /CN={name} -keyout {name}.key -out {name}.pem"));
}

const NEW_CERTIFICATE: &str = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";

/// Puts TLS in front of the server, with a certificate for 127.0.0.1 from the new authority `ca.pem`. Each
/// handshake begins only after `delay`. Returns the URL.
pub fn behind_tls(server: &Server, sandbox: &Sandbox, delay: Duration) -> String {
    make_authority(sandbox, "ca");
    sandbox.tool(&format!(
        "{NEW_CERTIFICATE} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    ));
    let certificate = CertificateDer::from_pem_file(sandbox.path("server.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(sandbox.path("server.key")).unwrap();
    let builder = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let config = builder.with_no_client_auth().with_single_cert(vec![certificate], key).unwrap();

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let backend = server.url.trim_start_matches("http://").to_owned();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    std::thread::spawn(move || runtime.block_on(relay(listener, TlsAcceptor::from(Arc::new(config)), backend, delay)));
    url
}

async fn relay(listener: std::net::TcpListener, acceptor: TlsAcceptor, backend: String, delay: Duration) {
    listener.set_nonblocking(true).unwrap();
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    while let Ok((socket, _)) = listener.accept().await {
        let handshake = acceptor.accept(socket);
        let mut plain = tokio::net::TcpStream::connect(&backend).await.unwrap();
        // An error only means that the client has refused the certificate or hung up.
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            tokio::io::copy_bidirectional(&mut handshake.await?, &mut plain).await
        });
    }
}

#[test]
fn a_certificate_that_is_not_trusted_has_its_own_kind_of_failure_and_a_fix() {
    let server = Server::start(working_server);
    let sandbox = sandbox(&server, TASKS);
    sandbox.edit("p.kdl", &server.url, &behind_tls(&server, &sandbox, Duration::ZERO));
    let case = failed_case(&sandbox);
    assert_warns(&case, "launch-failed: certificate: the certificate of 127.0.0.1:");
    assert_warns(&case, "the authority that signed it with ca-file=");

    make_authority(&sandbox, "stranger");
    sandbox.edit("p.kdl", "/v1\"", "/v1\" ca-file=\"stranger.pem\"");
    assert_warns(&failed_case(&sandbox), "is not signed by an authority that is trusted");

    sandbox.edit("p.kdl", "stranger.pem", "ca.pem");
    sandbox.edit("p.kdl", "127.0.0.1", "localhost");
    assert_warns(&failed_case(&sandbox), "write the address with a host name that the certificate has");
    assert!(server.requests("").is_empty());
}

#[test]
fn headers_and_a_private_authority_are_required_disclosed_and_used_again_by_a_rerun() {
    let server = Server::start(working_server);
    let mut sandbox = sandbox(&server, TASKS);
    sandbox.edit("p.kdl", &server.url, &behind_tls(&server, &sandbox, Duration::ZERO));
    let additions = r#"/v1" ca-file="ca.pem" { header "X-Team" "bench"; header "X-Pass" env="PASS" }"#;
    sandbox.edit("p.kdl", "/v1\"", additions);
    sandbox.plan("run p.kdl --out out").exits(2).says("export PASS");
    sandbox.set("PASS", "two\nlines");
    sandbox.plan("run p.kdl --out out").exits(2).says("the header `X-Pass` holds a line break");
    sandbox.set("PASS", "open-sesame");
    sandbox.run(0);
    assert_eq!(
        sandbox.records("start")[0]["requires"],
        json!(["connection:ca-file", "connection:header", "setting:connections"])
    );

    sandbox.tool("rm p.kdl");
    sandbox
        .plan("rerun out --trust --out again --exact-only")
        .exits(0)
        .says(r#"header "X-Pass: [secret PASS]" header "X-Team: bench""#)
        .says("/v1 ca-file=ca.pem")
        .says("Secrets from your environment\n  PASS");
    assert_eq!(server.requests("completions").len(), 2);
    for request in server.requests("") {
        assert_eq!((&*request.headers["x-team"], &*request.headers["x-pass"]), ("bench", "open-sesame"));
    }

    sandbox.tool("rm ca.pem");
    sandbox.plan("rerun out --trust --out third").exits(2).says("cannot read [dir]/ca.pem");
    assert!(!sandbox.path("third").exists());
}

#[test]
fn init_takes_a_private_authority_and_writes_it_into_the_plan() {
    let sandbox = Sandbox::new();
    let url = behind_tls(&Server::start(working_server), &sandbox, Duration::ZERO);
    sandbox.plan(&format!("init {url}")).exits(2).says("with --ca-file FILE");
    sandbox.plan(&format!("init {url} --ca-file ca.pem")).exits(0);
    assert!(sandbox.read("plan.kdl").contains(r#"ca-file="ca.pem""#));
    sandbox.plan("check").exits(0);
}

#[test]
fn a_bad_header_or_authority_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("empty.pem", "no certificate here");
    sandbox.write("damaged.pem", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    for (scheme, rest, cause) in [
        ("http", r#"{ header "A" }"#, "takes a name and one value"),
        ("http", r#"{ header "A" "b" env="C" }"#, "takes a name and one value"),
        ("http", r#"{ header "A:" "b" }"#, "not the name of a header"),
        ("http", r#"{ header "A" "b\nC: d" }"#, "cannot hold a line break"),
        ("http", r#"{ header "A" env="$B" }"#, "not the name of an environment variable"),
        ("http", r#"{ header "A" "b"; header "a" "c" }"#, "is set twice"),
        ("http", r#"{ header "Content-Length" "1" }"#, "cannot set `Content-Length`"),
        ("http", r#"api-key-env="K" { header "Authorization" "x" }"#, "already sets this header"),
        ("http", r#"ca-file="empty.pem""#, "has no use with an http:// address"),
        ("https", r#"ca-file="absent.pem""#, "cannot read"),
        ("https", r#"ca-file="empty.pem""#, "holds no certificate"),
        ("https", r#"ca-file="damaged.pem""#, "is damaged"),
    ] {
        let phase = r#"model "m" served-as="m"; phase "p" { workload "synthetic"; engine "e"; model "m" }"#;
        sandbox.write("p.kdl", format!("engine \"e\" kind=\"openai\" url=\"{scheme}://127.0.0.1:9\" {rest}\n{phase}"));
        sandbox.plan("check p.kdl").exits(2).says(cause);
    }
}

#[test]
fn an_azure_deployment_gets_its_api_version_and_its_key_in_its_own_header() {
    let server = Server::start(working_server);
    let mut sandbox = sandbox(&server, TASKS);
    let address = r#"/openai/deployments/d?api-version=2024-10-21" { header "api-key" env="KEY" }"#;
    sandbox.edit("p.kdl", "/v1\"", address);
    sandbox.set("KEY", "0123456789abcdef");
    sandbox.run(0);
    let request = &server.requests("completions")[0];
    assert_eq!(request.path, "/openai/deployments/d/chat/completions?api-version=2024-10-21");
    assert_eq!(request.headers["api-key"], "0123456789abcdef");
    assert_eq!(request.headers.get("authorization"), None);

    sandbox.edit("p.kdl", "2024-10-21", "2024-10-21&key=k");
    sandbox.plan("check p.kdl").exits(2).says("holds credentials or a query");
}

#[test]
fn a_real_server_that_is_started_with_a_key_is_sent_that_key() {
    let mut real = Real::new(
        r#"phase "p" {
            workload "synthetic"; engine "new"; prompt-tokens 8; gen-tokens 2; repetitions 1; warmup 0
            case "flag" { args "--api-key" "first-of-two,second-of-two" }
            case "secret" { args "--api-key" "[secret KEY]" }
            case "variable" { env LLAMA_API_KEY="in-a-variable" }
            case "file" { args "--api-key-file" "keys.txt" }
        }"#,
    );
    real.set("KEY", "from-windows\r");
    real.write("keys.txt", "in-a-file\n");
    let cases = real.run(0);
    assert_eq!(cases.len(), 4);
    for case in cases {
        assert_eq!(case["requests"], json!({"ok": 1, "failed": 0}), "{case}");
    }
}

#[test]
fn a_context_that_no_record_can_hold_is_unknown() {
    for (owner, route) in [("someone", "/v1/models"), ("llamacpp", "/props")] {
        let server = Server::start(move |request, reply| {
            let mut report = json!({"data": [{"id": "name", "owned_by": owner}]});
            if request.path == route {
                report["data"][0]["max_model_len"] = json!(i64::MAX);
                report["default_generation_settings"] = json!({"n_ctx": 1_u64 << 53});
            }
            if request.path.ends_with("completions") {
                short_answer(reply)
            } else {
                reply.send(200, "", report.to_string())
            }
        });
        let case = &sandbox(&server, TASKS).run(0)[0];
        assert_eq!(case["observed"]["context"], Value::Null);
        assert!(!server.requests(route).is_empty());
    }
}

#[test]
fn a_huge_answer_to_a_call_that_is_not_measured_is_refused_within_a_gibibyte() {
    // The last answer is short, but would take more than a gibibyte once it is parsed.
    for (route, item, megabytes, excess) in [
        ("/v1/models", "0,", 200, "is larger than the limit of 16.0 MiB"),
        ("/props", "0,", 200, "is larger than"),
        ("/tokenize", "0,", 200, "is larger than"),
        ("/v1/models", r#"{"a":0},"#, 15, "would take more memory than"),
    ] {
        let server = Server::start(move |request, reply| {
            if request.path != route {
                return reply.send(200, "", json!({"data": [{"id": "name", "owned_by": "llamacpp"}]}).to_string());
            }
            let megabyte = item.repeat(1_000_000 / item.len());
            reply.begin_stream();
            reply.chunk("[");
            for _ in 0..megabytes {
                reply.chunk(&megabyte);
            }
            reply.chunk("0]");
            reply.chunk("");
        });
        let sandbox = sandbox(&server, SYNTHETIC);
        let stderr = sandbox.plan_under(ONE_GIB, "run p.kdl --out out").exits(1).stderr;

        let refusal = format!("preparation: the answer to {route} {excess}");
        assert!(stderr.contains(&refusal), "{stderr}");
        assert_warns(&sandbox.cases("out")[0], &refusal);
    }
}

#[test]
fn json_in_a_string_is_sent_as_json_where_the_field_cannot_be_text() {
    let server = scripted(|_, reply| short_answer(reply));
    let fields = r##"extra-body tools=#"[{"type": "function"}]"# tool_choice="auto" json_schema=#"{"a": 1}"#"##;
    let sandbox = sandbox(&server, &format!("{TASKS}; {fields}"));
    sandbox.plan("run p.kdl --out out").exits(0).says("`json_schema` looks like JSON, but is sent as a string");
    let body = &server.requests("completions")[0].body;
    assert_eq!(body["tools"], json!([{"type": "function"}]));
    assert_eq!(body["tool_choice"], "auto");
    assert_eq!(body["json_schema"], r#"{"a": 1}"#);

    // This is the id that the first release gives the case, while its suite has no pin.
    sandbox.tool("rm p.manifest.json");
    sandbox.edit("p.kdl", &server.url, "http://127.0.0.1:9");
    assert_eq!(
        sandbox.plan("check p.kdl --json").json()["cases"][0]["id"],
        "2c40ba9641f992acd1943f37b02eb8791ac58cc8c7efc66f0a6fa6d2c04a19cd"
    );
}
