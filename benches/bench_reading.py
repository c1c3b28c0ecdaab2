"""How many chunks a second a client can read.

No server on one core can send chunks one by one as fast as that. So this one replays each answer in a single write.
"""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from bench_shapes import Figures, run_vllm_rs
from figures import Row, interleaved, medians, shown
from processes import CPUS
from runs import only_case, timed_run
from stand_ins import CLIENT_CPU, SERVER_CPU, scripted_server, served_plan

STREAMS, PROMPT_TOKENS, TOKENS = 64, 16, 256


def plan(binary: Path, cpus: list[int], rounds: int) -> Figures:
    phase = f'load "closed"; concurrency {STREAMS}; repetitions {rounds}; launches 1; warmup 0; '
    phase += f"prompt-tokens {PROMPT_TOKENS}; gen-tokens {TOKENS}"
    with scripted_server(0, 0, PROMPT_TOKENS) as server:
        timed_run(binary, served_plan("load", server.url, phase), cpus=cpus)
    case = only_case(binary)
    assert case["requests"]["ok"] == STREAMS * rounds, case["requests"]
    return {"chunks_a_second": case["metrics"]["total_gen_tok_s"]["mean"]}


def vllm_rs(rounds: int) -> Figures:
    work = f"--num-prompts {STREAMS * rounds} --input-len {PROMPT_TOKENS} --output-len {TOKENS}"
    with scripted_server(0, 0, PROMPT_TOKENS) as server:
        _, result = run_vllm_rs(server.url, f"{work} --max-concurrency {STREAMS}")
    assert result["completed"] == STREAMS * rounds, result["completed"]
    return {"chunks_a_second": result["output_throughput"]}


def reading(options: Namespace, raw: dict[str, Any]) -> Iterator[Row]:
    rounds = 4 if options.quick else 256
    # Two cores leave none for the server, so on one core the client has to share with it too.
    trials = {
        "own core": partial(plan, options.plan, [CLIENT_CPU], rounds),
        "vllm-rs": partial(vllm_rs, rounds),
        "one shared": partial(plan, options.plan, [SERVER_CPU], rounds),
        "two shared": partial(plan, options.plan, [CPUS[0], CPUS[-1]], rounds),
    }
    raw |= interleaved(trials, options.repeats)
    own_core, theirs, one, two = (figures["chunks_a_second"] for figures in medians(raw).values())
    cells = shown(own_core), f"vllm-rs {shown(theirs)}", shown(own_core / theirs)
    yield Row("Chunks a second on one core", *cells, "at least 1.5", own_core / theirs >= 1.5)
    cells = shown(two), f"one core {shown(one)}", shown(two / one)
    yield Row("Chunks a second on two cores, with the server", *cells, "at least 1.7", two / one >= 1.7)
