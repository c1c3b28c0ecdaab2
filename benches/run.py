"""Measure plan beside its peers, and print one table. Use a release build on a quiet machine.

The Python peers are installed under target/benches, unless BENCH_PEERS names a virtual environment that has them.
It exits 1 if a benchmark could not run; a missed target is only a row.
"""

import sys

sys.dont_write_bytecode = True

import argparse
import json
import os
import platform
import resource
import shutil
import tempfile
import time
import traceback
from pathlib import Path

import peers
from bench_check import check
from bench_client import client
from bench_download import download
from bench_effect import rate, telemetry
from bench_hashing import first_hash, recheck
from bench_launch import launch
from bench_reading import reading
from bench_records import records, tenfold
from bench_shapes import shapes
from figures import Row, markdown, say
from processes import CPUS, OUT, run

BENCHMARKS = {
    benchmark.__name__.replace("_", "-"): benchmark
    for benchmark in [client, shapes, reading, first_hash, download, recheck, telemetry, rate, launch, check, records, tenfold]
}
# Debian's package for each program, and the benchmarks that need it.
PROGRAMS = {
    "cc": ("build-essential", BENCHMARKS),
    "b3sum": ("b3sum", ["recheck"]),
    "jq": ("jq", ["records", "tenfold"]),
}


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", metavar="PLAN_BINARY", type=lambda path: Path(path).resolve())
    parser.add_argument("names", metavar="NAME", nargs="*", help=f"{', '.join(BENCHMARKS)}; all unless given")
    parser.add_argument("--quick", action="store_true", help="small sizes, which only show that the benchmarks work")
    parser.add_argument("--repeats", type=int, metavar="N", help="trials for each median: 3, or 1 with --quick")
    parser.add_argument("--skip-guidellm", action="store_true", help="leave out the slowest peer, which takes 6 GB")
    parser.add_argument("--keep", action="store_true", help="leave the plans, models and runs, to profile with")
    options = parser.parse_intermixed_args()
    options.names = options.names or list(BENCHMARKS)
    options.repeats = max(1, options.repeats or (1 if options.quick else 3))
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")
    if not shutil.which(options.plan):
        parser.error(f"{options.plan} is not a program")
    needed = {program: package for program, (package, users) in PROGRAMS.items() if set(users) & set(options.names)}
    if lacking := [package for program, package in needed.items() if not shutil.which(program)]:
        parser.error(f"install these Debian packages: {' '.join(lacking)}")
    return options


def setting(options):
    versions = {program: run(program, "--version").splitlines()[0] for program in PROGRAMS if shutil.which(program)}
    models = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    return {
        "argv": sys.argv,
        "cpu": models[0].partition(": ")[2] if models else platform.machine(),
        "cpus": len(CPUS),
        "kernel": platform.release(),
        "load_before": os.getloadavg()[0],
        "versions": {"plan": run(options.plan, "--version").strip()} | versions | peers.PACKAGES,
    }


def attempt(name, options):
    """A benchmark works in a folder of its own, yields rows, and puts every trial's figures in `raw`."""
    scratch = tempfile.mkdtemp(prefix=f"{name}-", dir=OUT)
    os.chdir(scratch)
    os.environ.update(PLAN_LOCK=f"{scratch}/lock", PLAN_CACHE=f"{scratch}/cache")
    rows, raw, failure, began = [], {}, None, time.monotonic()
    try:
        for row in BENCHMARKS[name](options, raw):
            rows.append(row)
    except Exception:
        say(failure := traceback.format_exc())
        rows.append(Row(name, "failed", met=False))
    finally:
        os.chdir(OUT)
        if options.keep:
            say(f"  kept {scratch}")
        else:
            shutil.rmtree(scratch)
    return {"seconds": time.monotonic() - began, "failure": failure, "rows": rows, "raw": raw}


def main():
    options = parse()
    OUT.mkdir(parents=True, exist_ok=True)
    # For thousands of streams.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    file, results = OUT / time.strftime("%Y%m%d-%H%M%S.json"), {}
    everything = setting(options) | {"benchmarks": results}
    for name in options.names:
        say(name)
        results[name] = attempt(name, options)
        say(f"  {results[name]['seconds']:.0f} s")
        file.write_text(json.dumps(everything, indent=1) + "\n")
    rows = [row for result in results.values() for row in result["rows"]]
    # The targets are for the full sizes.
    print(markdown([row._replace(met=None) for row in rows] if options.quick else rows))
    say(f"every trial's figures are in {file}")
    return any(result["failure"] for result in results.values())


sys.exit(main())
