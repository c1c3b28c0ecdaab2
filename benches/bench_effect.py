"""What running under plan costs a real llama-bench that has a thread on every CPU."""

import json
import math
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from figures import Row, interleaved, shown
from processes import CPUS, ROOT, TARGET, cpu_seconds, descendants, measure, started
from runs import launch_starts, only_case, timed_run

REAL = ROOT / "tests/fixtures"
# Student's t for a 95% interval, by the number of pairs.
T_95 = {2: 12.706, 12: 2.201}


def real_plan(repetitions):
    # The tests' cache, which has the engine and the model already if they have run.
    os.environ["PLAN_CACHE"] = str(TARGET / "tmp/cache")
    shape = f"prompt-tokens 64; gen-tokens 16; threads {len(CPUS)}; repetitions {repetitions}"
    phase = f'phase "p" {{ workload "bench"; engine "new"; {shape} }}'
    Path("real.kdl").write_text((REAL / "real.kdl").read_text().replace("../..", str(ROOT)) + phase)
    shutil.copyfile(REAL / "real.manifest.json", "real.manifest.json")
    return "real.kdl"


def telemetry(options, raw):
    argv = [options.plan, "run", real_plan(100_000), "--out", "run"]
    with open("stderr.log", "w") as log, started(argv, stdout=subprocess.DEVNULL, stderr=log) as plan:
        launched = lambda: Path("run/records.jsonl").exists() and "llama-bench" in descendants(plan.pid).values()
        while not launched():
            assert plan.poll() is None, Path("stderr.log").read_text()
            time.sleep(0.2)
        # Past the model's loading, whose log is no part of the steady cost.
        time.sleep(2)
        tree = descendants(plan.pid)
        (supervisor,) = (pid for pid, name in tree.items() if name == "plan-supervisor")
        read = lambda: (time.monotonic(), cpu_seconds(plan.pid), cpu_seconds(supervisor))
        before = read()
        time.sleep(2 if options.quick else 20)
        raw |= zip(["wall_s", "plan_cpu_s", "supervisor_cpu_s"], (now - then for now, then in zip(read(), before)))
        assert descendants(plan.pid) == tree, "the launch ended early"
        plan.terminate()
        plan.wait()
    share = 100 * (raw["plan_cpu_s"] + raw["supervisor_cpu_s"]) / raw["wall_s"]
    work = "CPU of plan and its supervisor during a launch"
    yield Row(work, shown(share, "% of a core"), target="under 0.5%", met=share < 0.5)


def rate(options, raw):
    pairs, repetitions = (2, 1) if options.quick else (12, 3)
    file = real_plan(repetitions)

    def under_plan():
        timed_run(options.plan, file)
        metrics = only_case(options.plan)["metrics"]
        return {test: metrics[f"{test}_tok_s"]["mean"] for test in ["prefill", "decode"]}

    def bare():
        measure(*start["argv"], env=start["env"], stdout="bare.json")
        rates = lambda row: [(row["n_prompt"] + row["n_gen"]) * 1e9 / ns for ns in row["samples_ns"]]
        rows = json.loads(Path("bare.json").read_text())
        return {"prefill" if row["n_prompt"] else "decode": statistics.mean(rates(row)) for row in rows}

    # Not counted: it gives the command, and warms the page cache.
    under_plan()
    (start,) = launch_starts()
    raw |= interleaved({"plan": under_plan, "bare": bare}, pairs)
    for test in ["prefill", "decode"]:
        ours, theirs = ([trial[test] for trial in trials] for trials in raw.values())
        logs = [math.log(one / other) for one, other in zip(ours, theirs)]
        margin = T_95[pairs] * statistics.stdev(logs) / math.sqrt(pairs)
        low, middle, high = (math.exp(statistics.mean(logs) + side * margin) for side in (-1, 0, 1))
        yield Row(
            f"llama-bench's {test} rate, {pairs} pairs",
            shown(statistics.geometric_mean(ours), " tok/s"),
            f"bare {shown(statistics.geometric_mean(theirs))} tok/s",
            f"{middle:.3f}, 95% interval {low:.3f} to {high:.3f}",
            "the interval holds 1",
            low <= 1 <= high,
        )
