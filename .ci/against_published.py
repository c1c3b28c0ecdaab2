"""Hold plan against others' published results and captured engine output.

Usage: against_published.py PLAN_BINARY SHARED_FOLDER
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PLAN, SHARED = (Path(argument).resolve() for argument in sys.argv[1:])


def plan(*arguments, code=0, **options):
    done = subprocess.run([PLAN, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == code, (arguments, done.stdout, done.stderr)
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


def audited(name, change=lambda text: text, code=0):
    source = next((SHARED / "published").glob(f"{name}.json*"))
    with tempfile.TemporaryDirectory() as folder:
        copy, run = Path(folder, source.name), Path(folder, "run")
        copy.write_text(change(source.read_text()))
        plan("import", copy, "--map", f"plans/maps/{name}.jq", "--out", run)
        return json.loads(plan("verify", run, "--json", code=code))["audit"]


def rows(findings, *words):
    return [row for finding in findings if all(word in finding["message"] for word in words) for row in finding["rows"]]


def audits():
    """Each finding of the README beside the files. An exit code of 0 means that nothing is contradicted."""
    warnings = audited("cpu-numa")["warnings"]
    assert len(rows(warnings, "repeated command", "26.469 ± 0.054 (bce695", "25.936 ± 0.027 (41d1d6")) == 2
    assert (len(rows(warnings, "engine is `unknown`")), len(rows(warnings, "model is empty"))) == (42, 2)
    audit = audited("gpu-offload")
    assert audit["confirmed"]["statistics"] == 240 and len(rows(audit["unchecked"], "record_sha256")) == 7
    assert rows(audit["warnings"], "526 samples", "host.available_bytes 281") == ["qwen235-hybrid"]
    assert len(rows(audited("long-context")["warnings"], "single time")) == 19
    audit = audited("summary-quality")
    assert audit["confirmed"]["rates"] == 36 and len(rows(audit["warnings"], "max-tokens is 8192, and 1024")) == 2
    audit = audited("call-audit", code=1)
    assert len(audit["contradictions"]) == len(rows(audit["contradictions"], "reported calls overstated")) == 11
    counts = [len(rows(audit["warnings"], words)) for words in ["451 reported, 387 real", "no call", "no footer"]]
    assert counts == [1, 10, 20] and rows(audit["warnings"], "15 of all 387")


def changed_figures():
    """Raises the first value of each field by 3%."""

    def raised(field):
        def number(found):
            value = float(found[2]) * 1.03
            return found[1] + (f"{value:.6f}" if "." in found[2] else str(int(value) + 1))

        return lambda text: re.sub(rf'("{field}": ?"?)([\d.]+)', number, text, count=1)

    for name, fields in {
        "cpu-numa": ["mean_tok_s", "threads", "total_tokens", "wall_s_total"],
        "gpu-offload": ["response_seconds", "server_decode_tokens_per_second", "completed_rounds", "generated_tokens"],
        "long-context": ["depth", "context"],
        "summary-quality": ["aggregate_batch_wall_seconds", "aggregate_prompt_tokens", "aggregate_generated_tok_s"],
    }.items():
        for field in fields:
            audited(name, raised(field), code=1)


for check in [cpu_numa_commands, ik_capture, audits, changed_figures]:
    check()
    print(f"{check.__name__}: ok")
