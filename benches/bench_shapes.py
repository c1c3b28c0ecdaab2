"""The error and the cost of plan's client beside its peers, in waves, in a closed loop and with Poisson arrivals."""

import json
import os
import shutil
import sys
import zipfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import peers
from bench_client import FIRST_MS, GAP_MS
from figures import Row, interleaved, medians, say, shown
from load_tools import ALIKE, PROMPT_TOKENS, peer
from processes import OUT, measure, run
from runs import only_case, timed_run
from stand_ins import scripted_server, served_plan

VLLM_VERSION = "0.35.0"
# An error below this needs no peer to be judged by.
SMALL_ERROR_MS = 0.2
# With no more tokens a second than this, the server has time to spare on its one core.
SERVER_TOKENS_A_SECOND = 82_000
# On one core, guidellm already falls behind the server at this many.
MOST_GUIDELLM_STREAMS = 512

Figures = dict[str, float]


@dataclass(frozen=True)
class Load:
    """There is no warm-up, since each tool would make another. vllm-rs can send only one wave, so plan does too."""

    shape: str
    streams: int
    tokens: int

    @property
    def requests(self) -> int:
        return self.streams if self.shape == "waves" else 3 * self.streams

    @property
    def gap_ms(self) -> int:
        return int(max(GAP_MS, round(self.streams * 1000 / SERVER_TOKENS_A_SECOND)))

    @property
    def rate(self) -> float:
        """The arrivals a second that keep `streams` in flight on average."""
        request_ms: float = FIRST_MS + (self.tokens - 1) * self.gap_ms
        return round(self.streams * 1000 / request_ms, 3)


@cache
def vllm_rs_program() -> Path:
    """It is a single file in vLLM's wheel, so vLLM itself is not installed."""
    folder: Path = OUT / f"vllm-{VLLM_VERSION}"
    program = folder / "vllm/vllm-rs"
    if not program.exists():
        run(sys.executable, "-m", "pip", "download", "--no-deps", "--dest", folder, f"vllm=={VLLM_VERSION}")
        (wheel,) = folder.glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            archive.extract("vllm/vllm-rs", folder)
        program.chmod(0o755)
        wheel.unlink()
    return program


def plan(binary: Path, url: str, load: Load) -> Figures:
    amount = f"rate {load.rate}" if load.shape == "poisson" else f"concurrency {load.streams}"
    phase = f'load "{load.shape}"; {amount}; requests {load.requests}; launches 1; warmup 0; '
    phase += f'prompt-tokens {PROMPT_TOKENS}; gen-tokens {load.tokens}; tokenizer "t"'
    shutil.copyfile(peers.tokenizer(), "tokenizer.json")
    used: Figures = timed_run(binary, served_plan("load", url, phase, 'model "t" path="tokenizer.json"'), **ALIKE)
    case = only_case(binary)
    ttft = case["metrics"]["ttft_ms"]
    used["stated_error"] = case["metrics"]["ttft_error_ms"]["mean"]
    return used | {"mean_ms": ttft["mean"], "p99_ms": ttft["p99"], "requests": case["requests"]["ok"]}


def run_vllm_rs(url: str, work: str) -> tuple[Figures, Figures]:
    """Returns what it used, and what it reports."""
    target = f"--backend openai-chat --base-url {url} --model scripted --disable-tqdm"
    command = f"bench serve {target} {work} --save-result --result-filename vllm.json --tokenizer".split()
    variables = os.environ | {"HF_HUB_OFFLINE": "1", "no_proxy": "127.0.0.1"}
    used: Figures = measure(
        vllm_rs_program(), *command, peers.tokenizer().parent, env=variables, stdout="stdout.log", **ALIKE
    )
    return used, json.loads(Path("vllm.json").read_text())


def vllm_rs(url: str, load: Load) -> Figures:
    amount = f"--request-rate {load.rate}" if load.shape == "poisson" else f"--max-concurrency {load.streams}"
    work = f"--num-prompts {load.requests} --input-len {PROMPT_TOKENS} --output-len {load.tokens} {amount}"
    used, result = run_vllm_rs(url, work)
    return used | {"mean_ms": result["mean_ttft_ms"], "p99_ms": result["p99_ttft_ms"], "requests": result["completed"]}


def guidellm(url: str, load: Load) -> Figures:
    """It gets one worker process, which suits one core."""
    profile = f"poisson,rate={load.rate}" if load.shape == "poisson" else f"concurrent,streams={load.streams}"
    choices = {
        "backend": f"openai_http,target={url},model=scripted,http2=false",
        "profile": profile,
        "constraint": f"max_requests,count={load.requests}",
        "tokenizer": f"huggingface_auto,model={peers.tokenizer().parent}",
        "data": f"synthetic_text,prompt_tokens={PROMPT_TOKENS},output_tokens={load.tokens}",
        "output": "json,path=guidellm.json",
    }
    os.environ["GUIDELLM__MAX_WORKER_PROCESSES"] = "1"
    flags = [f"--{name}=kind={choice}" for name, choice in choices.items()]
    used: Figures = peer("guidellm", ["run", "--disable-console", *flags])
    (benchmark,) = json.loads(Path("guidellm.json").read_text())["benchmarks"]
    ttft = benchmark["metrics"]["time_to_first_token_ms"]["successful"]
    return used | {"mean_ms": ttft["mean"], "p99_ms": ttft["percentiles"]["p99"], "requests": ttft["count"]}


def trial(tool: Callable[[str, Load], Figures], load: Load) -> Figures:
    with scripted_server(FIRST_MS, load.gap_ms, PROMPT_TOKENS) as server:
        result = tool(server.url, load)
    result |= server.report
    # A client that lost requests did less work than the others.
    assert (result["requests"], result["dropped"], result["unstamped"]) == (load.requests, 0, 0), result
    mean_error, p99_error = result["mean_ms"] - result["true_mean_ms"], result["p99_ms"] - result["true_p99_ms"]
    return result | {"mean_error": mean_error, "p99_error": p99_error}


def compared(load: Load, median: dict[str, Figures]) -> Iterator[Row]:
    ours = median.pop("plan")

    def row(work: str, key: str, unit: str) -> Row:
        theirs = ", ".join(f"{name} {shown(figures[key], unit)}" for name, figures in median.items() if key in figures)
        return Row(f"{work}, {load.shape}, {load.streams:,} streams", shown(ours[key], unit), theirs)

    for work, key in [("Mean TTFT above the truth", "mean_error"), ("p99 TTFT above the truth", "p99_error")]:
        ratio = abs(ours[key]) / min(abs(figures[key]) for figures in median.values())
        is_met = ratio <= 0.25 or abs(ours[key]) < SMALL_ERROR_MS
        yield row(work, key, " ms")._replace(ratio=shown(ratio), target="at most 0.25, or under 0.2 ms", met=is_met)
    yield row("The mean error that the run states", "stated_error", " ms")
    yield row("The server's lateness", "first_late_ms", " ms")
    yield row("Most requests in flight", "most_in_flight", "")
    for work, key, unit, most in [("Client CPU", "cpu_s", " s", 0.7), ("Client peak memory", "peak_mb", " MB", 0.5)]:
        ratio = ours[key] / median["vllm-rs"][key]
        yield row(work, key, unit)._replace(ratio=shown(ratio), target=f"at most {most}", met=ratio <= most)


def shapes(options: Namespace, raw: dict[str, Any]) -> Iterator[Row]:
    levels, tokens = ([16], 20) if options.quick else ([64, 512, 4096], 100)
    tools: dict[str, Callable[[str, Load], Figures]] = {"plan": partial(plan, options.plan), "vllm-rs": vllm_rs}
    for load in [Load(shape, streams, tokens) for streams in levels for shape in ["waves", "closed", "poisson"]]:
        name = f"{load.shape} {load.streams}"
        say(f"  {name}")
        trials = {tool: partial(trial, tools[tool], load) for tool in tools}
        if not options.skip_guidellm and load.streams <= MOST_GUIDELLM_STREAMS:
            trials["guidellm"] = partial(trial, guidellm, load)
        # guidellm takes the longest by far.
        raw[name] = interleaved(trials, options.repeats, once=["guidellm"])
        yield from compared(load, medians(raw[name]))
