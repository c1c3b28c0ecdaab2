//! Hub models, against a scripted hub.

use std::sync::Mutex;

use serde_json::json;
use sha1::Digest;

use crate::support::http::{Reply, Request, Server};
use crate::support::{Sandbox, sha256};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const CONFIG: &str = "{}";
const SNAPSHOT: &str = "hf/hub/models--org--name/snapshots/0123456789abcdef0123456789abcdef01234567";

fn shard(number: u8) -> (String, Vec<u8>) {
    (format!("Q4/m-0000{number}-of-00002.gguf"), (0..100_000_u32).map(|index| (index % 251) as u8 ^ number).collect())
}

fn honest(request: &Request, reply: &mut Reply) {
    let lfs = |(path, bytes): (String, Vec<u8>)| json!({"type": "file", "path": path, "size": bytes.len(), "oid": "1".repeat(40), "lfs": {"oid": sha256(&bytes), "size": bytes.len()}});
    let tree = format!("/api/models/org/name/tree/{COMMIT}");
    let path = request.path.as_str();
    if path
        .strip_prefix("/api/models/org/name/revision/")
        .is_some_and(|revision| ["main", "refs%2Fpr%2F1", COMMIT].contains(&revision))
    {
        reply.send(200, "", json!({"sha": COMMIT, "cardData": {"license": "mit"}}).to_string());
    } else if path == format!("{tree}?recursive=true") {
        let config = json!({"type": "file", "path": "config.json", "size": 2, "oid": hex::encode(sha1::Sha1::digest(format!("blob 2\0{CONFIG}")))});
        let page = json!([config, {"type": "directory", "path": "Q4"}, lfs(shard(1))]);
        reply.send(200, &format!("link: <{tree}?cursor=2>; rel=\"next\"\r\n"), page.to_string());
    } else if path == format!("{tree}?cursor=2") {
        reply.send(200, "", json!([lfs(shard(2)), lfs(("m-Q8.gguf".into(), vec![8]))]).to_string());
    } else if let Some(name) = path.strip_prefix(&format!("/org/name/resolve/{COMMIT}/")) {
        let bytes = [shard(1), shard(2), ("config.json".into(), CONFIG.into())]
            .into_iter()
            .find(|file| file.0 == name)
            .unwrap()
            .1;
        match request
            .headers
            .get("range")
            .map(|range| range["bytes=".len()..].trim_end_matches('-').parse::<usize>().unwrap())
        {
            Some(from) => reply.send(206, "", &bytes[from..]),
            None => reply.send(200, "", bytes),
        }
    } else {
        reply.send(404, "x-error-code: RevisionNotFound\r\n", "");
    }
}

fn sandbox(hub: &Server, properties: &str) -> Sandbox {
    let mut sandbox = Sandbox::with_stand_in(&format!(
        "model \"h\" hub=\"org/name\" {properties}\nphase \"p\" {{ model \"h\"; launches 1 }}"
    ));
    sandbox.set("HF_ENDPOINT", &hub.url);
    sandbox.set("HF_HUB_OFFLINE", "0");
    sandbox
}

#[test]
fn a_split_model_is_locked_across_pages_and_fetched_into_the_shared_cache() {
    let hub = Server::start(honest);
    let mut sandbox = sandbox(&hub, "{ files \"Q4/*\" \"config.json\" }");
    sandbox.write("hf/token", "hf_stored\n");
    sandbox.plan("lock p.kdl").exits(0);
    insta::assert_snapshot!(format!("{:#}", sandbox.json("p.manifest.json")["models"]["h"]));
    assert!(hub.requests(".gguf").is_empty(), "the listing gives their digests");
    sandbox.plan("check p.kdl").exits(0).says("to download: model `h`, 195.3 KiB");

    sandbox.run(0);
    let link = std::fs::read_link(sandbox.path(&format!("{SNAPSHOT}/{}", shard(2).0))).unwrap();
    assert_eq!(link.to_str().unwrap(), format!("../../../blobs/{}", sha256(shard(2).1)));
    assert!(hub.requests("").iter().all(|request| request.headers["authorization"] == "Bearer hf_stored"));

    // Offline, the cache alone gives the same pins.
    let (asked, files) = (hub.requests("").len(), sandbox.json("p.manifest.json")["models"]["h"]["files"].take());
    sandbox.set("HF_HUB_OFFLINE", "yes");
    std::fs::remove_file(sandbox.path("p.manifest.json")).unwrap();
    sandbox.plan("run p.kdl").exits(0);
    assert_eq!(sandbox.json("p.manifest.json")["models"]["h"]["files"], files);
    std::fs::remove_dir_all(sandbox.path("hf")).unwrap();
    sandbox.plan("run p.kdl").exits(2).says("HF_HUB_OFFLINE is set");
    assert_eq!(hub.requests("").len(), asked);
}

#[test]
fn a_cut_download_resumes_and_a_busy_hub_is_asked_again_in_plain_sight() {
    let tries = Mutex::new(0);
    let hub = Server::start(move |request, reply| {
        let mut tries = tries.lock().unwrap();
        *tries += u32::from(request.path.ends_with(&shard(1).0));
        match *tries {
            1 => reply.send(429, "retry-after: 0\r\n", ""),
            2 => {
                reply.raw("HTTP/1.1 200 OK\r\ncontent-length: 100000\r\n\r\n");
                reply.raw(&shard(1).1[..30_000]);
                reply.hang_up();
            }
            _ => honest(request, reply),
        }
    });
    let sandbox = sandbox(&hub, "files=\"Q4/*\" revision=\"refs/pr/1\"");
    sandbox.write(&format!("hf/hub/models--org--name/blobs/{}.incomplete", sha256(shard(2).1)), &shard(2).1[..500]);
    sandbox.plan("run p.kdl").exits(0).says("429 Too Many Requests; trying again");
    assert_eq!(hub.requests("00001-of").last().unwrap().headers["range"], "bytes=30000-");
    assert_eq!(hub.requests("00002-of")[0].headers["range"], "bytes=500-");
}

#[test]
fn a_download_with_other_bytes_never_enters_the_cache() {
    let hub = Server::start(|request, reply| {
        if request.path.ends_with(".gguf") { reply.send(200, "", vec![0; 100_000]) } else { honest(request, reply) }
    });
    let sandbox = sandbox(&hub, "files=\"Q4/*\"");
    sandbox.plan("run p.kdl").exits(1).says(&sha256(shard(1).1)).says(&sha256(vec![0; 100_000]));
    assert_eq!(sandbox.path("hf/hub/models--org--name/blobs").read_dir().unwrap().count(), 0);
}

#[test]
fn the_token_does_not_follow_a_redirect_to_another_server() {
    let storage = Server::start(honest);
    let target = storage.url.clone();
    let hub = Server::start(move |request, reply| match request.path.contains("/resolve/") {
        true => reply.send(302, &format!("location: {target}{}\r\n", request.path), ""),
        false => honest(request, reply),
    });
    let mut sandbox = sandbox(&hub, "files=\"Q4/*\"");
    sandbox.set("HF_TOKEN", "hf_secret");
    sandbox.run(0);
    assert_eq!(
        storage.requests("").iter().map(|request| request.headers.contains_key("authorization")).collect::<Vec<_>>(),
        [false, false]
    );
}

#[test]
fn what_the_hub_lacks_is_named_with_what_it_has() {
    let hub = Server::start(honest);
    sandbox(&hub, "files=\"*Q5*\"").plan("lock p.kdl").exits(2).says("no file matches `*Q5*`").says("m-Q8.gguf");
    sandbox(&hub, "").plan("lock p.kdl").exits(2).says("2 GGUF models match");
    sandbox(&hub, "revision=\"v9\"").plan("lock p.kdl").exits(2).says("no such revision");
    let gated = Server::start(|_, reply| reply.send(403, "x-error-code: GatedRepo\r\n", ""));
    sandbox(&gated, "").plan("lock p.kdl").exits(2).says("is gated").says("HF_TOKEN");
}

#[test]
fn a_pin_outlives_its_branch_and_a_changed_declaration_needs_a_lock() {
    let hub = Server::start(honest);
    let sandbox = sandbox(&hub, "files=\"Q4/*\"");
    sandbox.plan("lock p.kdl").exits(0);
    sandbox.run(0);
    assert_eq!(hub.requests("/revision/").len(), 1);
    sandbox.edit("p.kdl", "Q4/*", "*Q8*");
    sandbox.plan("run p.kdl").exits(1).says("its choice of files changed");
}

#[test]
fn a_pin_copied_from_published_results_is_completed_at_its_commit() {
    let hub = Server::start(honest);
    let sandbox = sandbox(&hub, "files=\"Q4/*\"");
    let publish = |digests: &[String]| {
        let pin = json!({"source": "hub", "repo": "org/name", "revision": "main", "patterns": ["Q4/*"], "commit": COMMIT, "published": digests});
        sandbox.write("p.manifest.json", json!({"format": 1, "models": {"h": pin}}).to_string());
    };
    publish(&[sha256(shard(1).1), sha256("another")]);
    sandbox.plan("lock p.kdl").exits(1).says("not the published ones");
    publish(&[sha256(shard(1).1), sha256(shard(2).1)]);
    sandbox.run(0);
    assert!(hub.requests("/revision/main").is_empty());
}
