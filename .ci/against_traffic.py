"""Replay published traces and prompt sets against a server that records what it gets, and check what arrived.

Usage: against_traffic.py PLAN_BINARY SHARED_FOLDER [SPEED]

The traces are replayed SPEED times as fast as recorded, 60 unless given. How late requests arrived is printed and not
judged, since that depends on the machine. The server counts a token for each word.
"""

import csv
import json
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PLAN = Path(sys.argv[1]).resolve()
SHARED = Path(sys.argv[2]).resolve()
SPEED = float(sys.argv[3]) if len(sys.argv) > 3 else 60
BLOCK_TOKENS = 512

# The requests that each of the small prompt sets gives.
SMALL_SETS = {"no-id.jsonl": 2, "turns.jsonl": 2, "conversations.json": 1, "batch.jsonl": 1, "text-parts.jsonl": 1}


@dataclass
class Arrival:
    seconds: float
    body: Json
    reply: str


class Recorder(ThreadingHTTPServer):
    request_queue_size = 1024
    arrivals: list[Arrival]


class Handler(BaseHTTPRequestHandler):
    server: Recorder

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        self.send_error(404)

    def do_POST(self) -> None:
        seconds = time.monotonic()
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if not self.path.endswith("completions"):
            return self.send_error(404)
        reply = f"reply {len(self.server.arrivals)}"
        self.server.arrivals.append(Arrival(seconds, body, reply))
        if "messages" in body:
            choice: Json = {"delta": {"content": reply}, "finish_reason": "stop"}
            usage = {"prompt_tokens": len(json.dumps(body["messages"])), "completion_tokens": 2}
        else:
            choice = {"text": " a" * body["max_tokens"], "finish_reason": "length"}
            # Counting spaces is quick, which keeps this thread from delaying the next arrival.
            words = body["prompt"].strip().count(" ") + 1
            usage = {"prompt_tokens": words, "completion_tokens": body["max_tokens"]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"data: {json.dumps({'choices': [choice], 'usage': usage})}\n\ndata: [DONE]\n\n".encode())


def replay(settings: str) -> tuple[list[Arrival], Json]:
    """Run one phase. Returns what arrived, in that order, and the case of the report."""
    with Recorder(("127.0.0.1", 0), Handler) as server, tempfile.TemporaryDirectory() as folder:
        server.arrivals = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        Path(folder, "plan.kdl").write_text(
            f"""engine "e" kind="openai" url="http://127.0.0.1:{server.server_port}/v1"
            model "m" served-as="m"
            phase "p" {{ engine "e"; model "m"; launches 1; warmup 0; {settings} }}"""
        )
        subprocess.run([PLAN, "run", "--quiet", "--out", "out"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        server.shutdown()
        report = json.loads(subprocess.check_output([PLAN, "report", "out", "--format", "json"], cwd=folder))
    return sorted(server.arrivals, key=lambda arrival: arrival.seconds), report["cases"][0]


def check_trace(name: str, recorded: list[tuple[float, int, int]]) -> list[list[str]]:
    """Replay a trace, whose rows are a time in seconds and two lengths. Returns the words of each prompt."""
    arrivals, case = replay(f'workload "trace"; trace {json.dumps(str(SHARED / "traffic" / name))}; speed {SPEED}')
    # The calls with which plan learns how the server counts come first.
    arrivals = arrivals[-len(recorded) :]
    assert case["requests"] == {"ok": len(recorded), "failed": 0}, case["requests"]
    prompts = [arrival.body["prompt"].split() for arrival in arrivals]
    seen = sorted(
        (len(words), arrival.body["max_tokens"], arrival.seconds) for words, arrival in zip(prompts, arrivals)
    )
    due = sorted((prompt, output, seconds / SPEED) for seconds, prompt, output in recorded)
    assert [row[:2] for row in seen] == [row[:2] for row in due], f"{name}: the lengths are not the recorded ones"

    offsets = sorted(arrived[2] - planned[2] for arrived, planned in zip(seen, due))
    late_ms = (offsets[len(offsets) * 99 // 100] - offsets[0]) * 1000
    sent_ms = case["metrics"]["send_lag_ms"]["p99"]
    print(f"{name}: {len(seen)} requests; at p99 sent {sent_ms:.1f} ms late, and read {late_ms:.1f} ms late")
    return prompts


def reusable_share(prompts: list[list[str]]) -> float:
    """The share of the words that lie in a block which an earlier prompt had after the same start."""
    known: set[int] = set()
    reusable = 0
    for words in prompts:
        prefix = 0
        for start in range(0, len(words), BLOCK_TOKENS):
            block = words[start : start + BLOCK_TOKENS]
            prefix = hash((prefix, *block))
            reusable += len(block) if prefix in known else 0
            known.add(prefix)
    return reusable / sum(map(len, prompts))


def read_lines(name: str) -> list[Json]:
    return [json.loads(line) for line in (SHARED / "traffic" / name).read_text().splitlines()]


def check_mooncake() -> None:
    name = "mooncake-conversation.jsonl"
    rows = [(row["timestamp"] / 1000, row["input_length"], row["output_length"]) for row in read_lines(name)]
    share = f"{reusable_share(check_trace(name, rows)):.2%}"
    assert (len(rows), share) == (1500, "26.99%"), (len(rows), share)


def check_azure() -> None:
    name = "azure-2023-conv.csv"
    rows = []
    for row in csv.DictReader((SHARED / "traffic" / name).read_text().splitlines()):
        seconds = datetime.fromisoformat(row["TIMESTAMP"]).timestamp()
        rows.append((seconds, int(row["ContextTokens"]), int(row["GeneratedTokens"])))
    assert (len(rows), reusable_share(check_trace(name, rows))) == (2000, 0)


def replay_suite(path: Path) -> list[Arrival]:
    return replay(f'workload "tasks"; suite {json.dumps(str(path))}; repetitions 1; concurrency 4')[0]


def check_mt_bench() -> None:
    name = "mt-bench-question.jsonl"
    arrivals = replay_suite(SHARED / "traffic" / name)
    replies = {tuple(message["content"] for message in it.body["messages"]): it.reply for it in arrivals}
    for question in read_lines(name):
        first, second = question["turns"]
        assert (first, replies[(first,)], second) in replies, question
    assert len(arrivals) == 160, len(arrivals)
    print(f"{name}: {len(arrivals)} turns, with the live replies in their history")


def main() -> None:
    check_mooncake()
    check_azure()
    check_mt_bench()
    for name, requests in SMALL_SETS.items():
        assert len(replay_suite(SHARED / "faults" / "files" / name)) == requests, name


if __name__ == "__main__":
    main()
