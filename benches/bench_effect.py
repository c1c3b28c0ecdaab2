"""What running under plan costs a real llama-bench that has a thread on every CPU."""

import json
import os
import random
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from figures import Row, shown
from processes import CPUS, ROOT, TARGET, cpu_seconds, descendants, measure, started
from runs import launch_starts, only_case, timed_run
from sequential import ratio_interval

REAL = ROOT / "tests/fixtures"
LARGEST_EFFECT = 0.02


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
    """Measures pairs until each rate's interval is within the largest effect or beyond it, or the time is up."""
    budget_s, repetitions = (20, 1) if options.quick else (1200, 3)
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
    sides, order, began = {"plan": under_plan, "bare": bare}, random.Random(0), time.monotonic()
    raw |= {side: [] for side in sides}
    interval = lambda test: ratio_interval([ours[test] / theirs[test] for ours, theirs in zip(*raw.values())])
    is_within = lambda low, _, high: 1 - LARGEST_EFFECT <= low and high <= 1 + LARGEST_EFFECT
    is_beyond = lambda low, _, high: high < 1 - LARGEST_EFFECT or 1 + LARGEST_EFFECT < low
    while True:
        for side in order.sample(list(sides), 2):
            raw[side].append(sides[side]())
        intervals = {test: interval(test) for test in ["prefill", "decode"]}
        if all(intervals.values()):
            is_decided = all(is_within(*ends) or is_beyond(*ends) for ends in intervals.values())
            if is_decided or time.monotonic() - began > budget_s:
                break
    for test, (low, middle, high) in intervals.items():
        ours, theirs = (statistics.geometric_mean(trial[test] for trial in trials) for trials in raw.values())
        yield Row(
            f"llama-bench's {test} rate, {len(raw['plan'])} pairs",
            shown(ours, " tok/s"),
            f"bare {shown(theirs)} tok/s",
            f"{middle:.3f}, from {low:.3f} to {high:.3f}",
            f"within {LARGEST_EFFECT:.0%}",
            is_within(low, middle, high),
        )
