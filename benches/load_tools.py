"""The same load from each client. Each returns what it used, and the means that it reports itself."""

import hashlib
import json
import os
import shutil
import statistics
from pathlib import Path

import peers
from processes import ROOT, measure
from runs import only_case, timed_run
from stand_ins import CLIENT_CPU, served_plan

PROMPT_TOKENS = 512
ALIKE = {"cpus": [CLIENT_CPU], "watch": True}


def peer(name, arguments):
    # HOME keeps the peers' own caches in the scratch folder.
    local = {"HOME": os.getcwd(), "HF_HUB_CACHE": str(peers.HUB_CACHE), "HF_HUB_OFFLINE": "1", "no_proxy": "127.0.0.1"}
    program = peers.programs(name) / name
    return measure(program, *map(str, arguments), env=os.environ | local, stdout="stdout.log", **ALIKE)


def plan(binary, url, streams, rounds, tokens, tokenizer=True):
    phase = f"prompt-tokens {PROMPT_TOKENS}; gen-tokens {tokens}; concurrency {streams}; "
    phase += f"launches 1; warmup 1; repetitions {rounds}" + '; tokenizer "t"' * tokenizer
    if tokenizer:
        shutil.copyfile(peers.tokenizer(), "tokenizer.json")
    file = served_plan("load", url, phase, 'model "t" path="tokenizer.json"' * tokenizer)
    used, case = timed_run(binary, file, **ALIKE), only_case(binary)
    means = {name: case["metrics"][name]["mean"] for name in ["ttft_ms", "tpot_ms"]}
    return used | means | {"requests": case["requests"]["ok"]}


def aiperf(url, streams, rounds, tokens):
    """It has no waves, and starts a request whenever one ends."""
    shutil.rmtree("aiperf", ignore_errors=True)
    load = f"--isl {PROMPT_TOKENS} --osl {tokens} --concurrency {streams}"
    load += f" --warmup-request-count {streams} --request-count {streams * rounds}"
    # Its lightest form, and no more processes than suit one core.
    light = "--use-server-token-count --ui none --no-gpu-telemetry --no-server-metrics"
    light += " --workers-max 1 --record-processors 1"
    target = f"--url {url} --model scripted --endpoint-type chat --streaming --artifact-dir aiperf"
    text = f"--tokenizer {peers.TOKENIZER} --tokenizer-revision {peers.REVISION} --random-seed 1"
    used = peer("aiperf", f"profile {target} {text} {load} {light}".split())
    result = json.loads(Path("aiperf/profile_export_aiperf.json").read_text())
    names = {"ttft_ms": "time_to_first_token", "tpot_ms": "inter_token_latency", "requests": "request_count"}
    return used | {ours: result[theirs]["avg"] for ours, theirs in names.items()}


def llama_benchy(url, streams, rounds, tokens):
    # It takes its text only from a URL, or from its cache of that URL.
    book = f"{url}/book"
    cached = Path(f".cache/llama-benchy/{hashlib.md5(book.encode()).hexdigest()}.txt")
    cached.parent.mkdir(parents=True, exist_ok=True)
    cached.write_text((ROOT / "LICENSE").read_text() * 20)
    load = f"--pp {PROMPT_TOKENS} --tg {tokens} --concurrency {streams} --runs {rounds}"
    target = f"--base-url {url}/v1 --model scripted --skip-coherence --format json --save-result benchy.json"
    used = peer("llama-benchy", [*f"{target} {load} --book-url {book} --tokenizer".split(), peers.tokenizer()])
    (result,) = json.loads(Path("benchy.json").read_text())["benchmarks"]
    return used | {
        "ttft_ms": result["e2e_ttft"]["mean"],
        "tpot_ms": statistics.mean(1000 / rate for rate in result["tg_req_throughput"]["values"]),
        "requests": len(result["e2e_ttft"]["values"]),
    }
