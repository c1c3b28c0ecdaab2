"""Compiling and showing a large plan."""

from functools import partial
from pathlib import Path

from figures import TENFOLD_LIMIT, Row, interleaved, medians, shown
from processes import measure, run
from stand_ins import bench_plan


def sweep(plan, cases):
    axes = {"prompt-tokens": cases // 100, "gen-tokens": 10, "depth": 10}
    phase = "; ".join(f"{name} {' '.join(map(str, range(1, count + 1)))}" for name, count in axes.items())
    file = bench_plan(f"cases-{cases}", f"{phase}; launches 3")
    run(plan, "lock", file)
    return file


def trial(plan, file, cases):
    used = measure(plan, "check", file, stdout="check.txt")
    assert Path("check.txt").read_text().count("p/prompt-tokens=") == cases
    return used


def check(options, raw):
    sizes = [200, 2000] if options.quick else [10_000, 100_000]
    trials = {cases: partial(trial, options.plan, sweep(options.plan, cases), cases) for cases in sizes}
    raw |= interleaved(trials, options.repeats)
    small, large = medians(raw).values()
    figure = lambda used: f"{shown(used['wall_s'])} s, {shown(used['peak_mb'])} MB"
    yield Row(f"`plan check`, {sizes[0]:,} cases", figure(small), target="under 1 s", met=small["wall_s"] < 1)
    ratio = large["wall_s"] / small["wall_s"]
    verdict = f"{shown(ratio)} times as long", f"at most {TENFOLD_LIMIT}", ratio <= TENFOLD_LIMIT
    yield Row(f"`plan check`, {sizes[1]:,} cases", figure(large), "", *verdict)
    work, peak_mb = f"`plan check`, {sizes[1]:,} cases: peak memory", large["peak_mb"]
    yield Row(work, shown(peak_mb, " MB"), target="under 250 MB", met=peak_mb < 250)
