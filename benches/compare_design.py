"""The experiment behind the design of `compare`: llama-server against itself, measured in several ways.

    python3 benches/compare_design.py LLAMA_SERVER MODEL.gguf --raw raw.json

Both sides are one program, so every difference between them is error. A *pair* is one fresh process for each side, and
a *turn* is the requests that one side gets before the other has its own. Every pair is measured in each of `DESIGNS`.
If the file of `--raw` exists, it is read instead of measuring. docs/methods.md has the outcome.
"""

import argparse
import json
import math
import random
import signal
import socket
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from bursts import bursts

PROMPT_TOKENS = 16
GENERATED_TOKENS = 8
REQUESTS_PER_SIDE = 16
METRICS = ("prefill", "decode")
CONDITIONS = ("quiet", "bursts")


@dataclass(frozen=True)
class Design:
    name: str
    requests_per_turn: int
    pauses_waiting_side: bool = False


SHORT_TURNS = Design("turns of 1 request", 1)
LONG_TURNS = Design("turns of 8 requests", 8)
PAUSED = Design("turns of 1 request, waiting side paused", 1, pauses_waiting_side=True)
DESIGNS = (SHORT_TURNS, LONG_TURNS, PAUSED)

# The rate of each request in tokens a second, by metric.
Rates = dict[str, list[float]]


class Pair(TypedDict):
    condition: str
    load_s: float
    # The rates of the two sides, and the time that measuring them took, by the design's name.
    rates: dict[str, list[Rates]]
    seconds: dict[str, float]


class Server:
    """One llama-server with one thread, on a free loopback port."""

    def __init__(self, program: str, model: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        argv = [program, "-m", model, "-t", "1", "-c", "256", "-np", "1", "--port", str(port)]
        self.process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def wait_until_ready(self) -> None:
        while self.process.poll() is None:
            try:
                urllib.request.urlopen(f"{self.url}/health").close()
                return
            except OSError:
                time.sleep(0.02)
        raise SystemExit("llama-server ended before it was ready")

    def measure(self, number: int) -> dict[str, float]:
        """Sends the prompt with this number, and returns the rates by the server's own clock."""
        body = {
            "prompt": random.Random(number).sample(range(1000, 20000), PROMPT_TOKENS),
            "n_predict": GENERATED_TOKENS,
            "ignore_eos": True,
            "cache_prompt": False,
            "temperature": 0,
        }
        request = urllib.request.Request(f"{self.url}/completion", json.dumps(body).encode())
        with urllib.request.urlopen(request) as response:
            timings = json.load(response)["timings"]
        return {"prefill": timings["prompt_per_second"], "decode": timings["predicted_per_second"]}

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


def take_turns(servers: list[Server], design: Design, order: random.Random) -> list[Rates]:
    rates: list[Rates] = [{metric: [] for metric in METRICS} for _ in servers]
    for first_request in range(0, REQUESTS_PER_SIDE, design.requests_per_turn):
        for side in order.sample([0, 1], 2):
            waiting = servers[1 - side].process
            if design.pauses_waiting_side:
                waiting.send_signal(signal.SIGSTOP)
            for number in range(first_request, first_request + design.requests_per_turn):
                for metric, rate in servers[side].measure(number).items():
                    rates[side][metric].append(rate)
            waiting.send_signal(signal.SIGCONT)
    return rates


def measure_pair(program: str, model: str, condition: str, seed: int) -> Pair:
    order = random.Random(seed)
    with ExitStack() as cleanup:
        began = time.monotonic()
        servers = []
        for _ in range(2):
            server = Server(program, model)
            cleanup.callback(server.stop)
            server.wait_until_ready()
            server.measure(-1)
            servers.append(server)
        pair: Pair = {"condition": condition, "load_s": time.monotonic() - began, "rates": {}, "seconds": {}}
        for design in order.sample(DESIGNS, len(DESIGNS)):
            began = time.monotonic()
            pair["rates"][design.name] = take_turns(servers, design, order)
            pair["seconds"][design.name] = time.monotonic() - began
    return pair


# An estimator gives the logarithm of the ratio between the sides of one pair.
Estimator = Callable[[list[float], list[float]], float]


def changes(first: list[float], second: list[float]) -> list[float]:
    return [math.log(b / a) for a, b in zip(first, second, strict=True)]


def ratio_of_means(first: list[float], second: list[float]) -> float:
    return math.log(statistics.fmean(second) / statistics.fmean(first))


def best_eighth(rates: list[float]) -> float:
    return statistics.fmean(sorted(rates, reverse=True)[: math.ceil(len(rates) / 8)])


ESTIMATORS: dict[str, Estimator] = {
    "ratio of the means": ratio_of_means,
    "ratio of the medians": lambda first, second: math.log(statistics.median(second) / statistics.median(first)),
    "ratio of the best": lambda first, second: math.log(max(second) / max(first)),
    "ratio of the best eighths": lambda first, second: math.log(best_eighth(second) / best_eighth(first)),
    "mean of the ratios": lambda first, second: statistics.fmean(changes(first, second)),
    "median of the ratios": lambda first, second: statistics.median(changes(first, second)),
}


def error_of_a_pair(pairs: list[Pair], design: Design, estimator: Estimator, requests: int) -> float:
    """The root mean square of the estimates in percent, over both metrics and every stretch of so many requests."""
    squares = []
    for pair in pairs:
        first, second = pair["rates"][design.name]
        for metric in METRICS:
            for start in range(0, REQUESTS_PER_SIDE, requests):
                stretch = slice(start, start + requests)
                squares.append(estimator(first[metric][stretch], second[metric][stretch]) ** 2)
    return 100 * math.sqrt(statistics.fmean(squares))


def mean_rate(pairs: list[Pair], design: Design) -> float:
    return statistics.fmean(rate for pair in pairs for side in pair["rates"][design.name] for rate in side["decode"])


def report(pairs: list[Pair]) -> None:
    load_s = statistics.fmean(pair["load_s"] for pair in pairs)
    round_s = statistics.fmean(pair["seconds"][SHORT_TURNS.name] for pair in pairs) / REQUESTS_PER_SIDE
    print(f"  loading and warming up a pair takes {load_s:.1f} s, and one request on each side {round_s:.2f} s")
    for design in DESIGNS:
        error = error_of_a_pair(pairs, design, ratio_of_means, REQUESTS_PER_SIDE)
        print(f"  {design.name}: error of a pair {error:.1f}%, decoding at {mean_rate(pairs, design):.1f} tokens/s")
    for name, estimator in ESTIMATORS.items():
        cells = []
        for requests in (1, 2, 4, 8, 16):
            error = error_of_a_pair(pairs, SHORT_TURNS, estimator, requests)
            pairs_in_a_minute = 60 / (load_s + requests * round_s)
            cells.append(f"{requests}: {error:.1f}% ({error / math.sqrt(pairs_in_a_minute):.1f}%)")
        print(f"  {name}, by rounds in a pair (and after a minute): {', '.join(cells)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("server")
    parser.add_argument("model")
    parser.add_argument("--pairs", type=int, default=12, help="pairs in each condition")
    parser.add_argument("--raw", type=Path, required=True, help="the file for the measurements")
    arguments = parser.parse_args()

    if not arguments.raw.exists():
        measured = []
        for seed in range(arguments.pairs):
            for condition in CONDITIONS:
                with bursts(seed) if condition == "bursts" else nullcontext():
                    measured.append(measure_pair(arguments.server, arguments.model, condition, seed))
        arguments.raw.write_text(json.dumps(measured))
    pairs: list[Pair] = json.loads(arguments.raw.read_text())
    for condition in CONDITIONS:
        print(condition)
        report([pair for pair in pairs if pair["condition"] == condition])


if __name__ == "__main__":
    main()
