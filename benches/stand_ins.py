"""What takes the place of an engine, a server and a model."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from processes import CPUS, compiled, started

SERVER_CPU, CLIENT_CPU = CPUS[0], CPUS[-1]

ENGINE = """#!/bin/sh
[ "$1" != --help ] || { echo "-d, --n-depth <n>"; exit; }
exec cat "${0%/*}/output.json"
"""


def bench_plan(name, phase="", model='path="tiny.bin"', repetitions=1):
    """Writes a plan whose llama-bench prints two tests of that many repetitions at once."""
    folder = Path(f"{name}-engine")
    folder.mkdir(exist_ok=True)
    (folder / "llama-bench").write_text(ENGINE)
    (folder / "llama-bench").chmod(0o755)
    times = [10**9 + index * 7919 % 10**7 for index in range(repetitions)]
    tests = [{"n_prompt": prompt, "n_gen": gen, "samples_ns": times} for prompt, gen in [(512, 0), (0, 128)]]
    (folder / "output.json").write_text(json.dumps(tests))
    Path("tiny.bin").write_text("weights")
    Path(f"{name}.kdl").write_text(f"""
engine "e" kind="llama.cpp" path="{folder}"
model "m" {model}
defaults {{ workload "bench"; engine "e"; model "m"; launches 1; repetitions {repetitions} }}
phase "p" {{ {phase} }}
""")
    return f"{name}.kdl"


def served_plan(name, url, phase, declarations=""):
    Path(f"{name}.kdl").write_text(f"""
engine "e" kind="openai" url="{url}/v1"
model "m" served-as="scripted"
{declarations}
phase "p" {{ workload "synthetic"; api "chat"; engine "e"; model "m"; {phase} }}
""")
    return f"{name}.kdl"


@contextmanager
def scripted_server(first_ms, gap_ms, prompt_tokens):
    """Gives its `url`, and after the block its `report`."""
    argv = [compiled("server"), str(first_ms * 10**6), str(gap_ms * 10**6), str(prompt_tokens)]
    with started(argv, [SERVER_CPU], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        server = SimpleNamespace(url=f"http://127.0.0.1:{int(process.stdout.readline())}")
        yield server
        server.report = json.loads(process.communicate()[0])


def weights(path, mebibytes):
    """Leaves the file in the page cache, with no write-back still to come."""
    block = os.urandom(1 << 20)
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.writelines([block] * mebibytes)
        file.flush()
        os.fsync(file.fileno())
    return path
