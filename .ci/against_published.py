"""Hold plan against others' published results and captured engine output.

Usage: against_published.py PLAN_BINARY SHARED_FOLDER
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PLAN, SHARED = (Path(argument).resolve() for argument in sys.argv[1:])


def plan(*arguments, code=0, **options):
    done = subprocess.run([PLAN, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == code, done.stderr
    return done.stdout


def compiled(campaign, host):
    output = plan("check", f"plans/published/{campaign}.kdl", "--host", f"plans/hosts/{host}.kdl", "--json")
    return json.loads(output)["cases"]


def rows_with(key, value):
    if isinstance(value, dict) and key in value:
        yield value
    elif isinstance(value, (dict, list)):
        for child in value.values() if isinstance(value, dict) else value:
            yield from rows_with(key, child)


def meaning(engine, model, argv):
    """A llama-bench command without paths, flag order, CPU list spelling or logging flags."""
    program = next(at for at, word in enumerate(argv) if word.endswith("llama-bench"))
    binding = dict(word.split("=") for word in argv[1:program])
    if "--physcpubind" in binding:
        ranges = [part.split("-") for part in binding["--physcpubind"].split(",")]
        binding["--physcpubind"] = [cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)]
    words = [word for word in argv[program + 1 :] if word not in ("-v", "--progress")]
    flags = {**dict(zip(words[::2], words[1::2])), "-m": model}
    return json.dumps([engine, binding, flags], sort_keys=True)


def cpu_numa_commands():
    rows = rows_with("command", json.loads((SHARED / "published/cpu-numa.json").read_text()))
    theirs = {meaning(row["runtime"], row["model_id"], row["command"].split()) for row in rows}
    ours = {
        meaning(case["settings"]["engine"], case["settings"]["model"], case["command"])
        for case in compiled("cpu-numa", "dual-socket")
        if case["settings"]["workload"] == "bench" and case["command"]
    }
    assert len(theirs) == 50 and theirs == ours, theirs ^ ours


def ik_capture():
    """Replays a real ik llama-bench whose JSON claims mmap although repacking turned it off."""
    sample = SHARED / "samples/ik-llama-bench"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "llama-bench").write_text(
            f'#!/bin/sh\n[ "$1" = --help ] && exec cat "{sample}.help.txt"\n'
            f'cat "{sample}.stderr.txt" >&2; cat "{sample}.stdout.json"\n'
        )
        (folder / "llama-bench").chmod(0o755)
        (folder / "m").write_text("weights")
        (folder / "p.kdl").write_text(
            'engine "ik" kind="ik_llama.cpp" path="."\nmodel "m" path="m"\n'
            'phase "p" { workload "bench"; engine "ik"; model "m"; prompt-tokens 64; gen-tokens 16; launches 1\n'
            '    repack #true; flash-attention "on"; kv-cache "f16"; batch 2048; load-mode "mmap" "none" }\n'
        )
        plan("run", "p.kdl", "--out", "out", code=1, cwd=folder, env={**os.environ, "PLAN_CACHE": f"{name}/cache"})
        mapped, read = json.loads(plan("report", "out", "--format", "json", cwd=folder))["cases"]
    assert (mapped["status"], read["status"]) == ("mismatch", "ok"), (mapped, read)
    rows = json.loads(Path(f"{sample}.stdout.json").read_text())
    for row, metric in zip(rows, ["prefill_tok_s", "decode_tok_s"]):
        assert abs(read["metrics"][metric]["mean"] - row["avg_ts"]) < 1e-5


for check in [cpu_numa_commands, ik_capture]:
    check()
    print(f"{check.__name__}: ok")
