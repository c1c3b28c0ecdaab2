"""Making runs with plan, and reading them."""

import json
import shutil
from pathlib import Path

from processes import measure, run


def timed_run(plan, file, out="run", **options):
    shutil.rmtree(out, ignore_errors=True)
    return measure(plan, "run", file, "--out", out, **options)


def only_case(plan):
    (case,) = json.loads(run(plan, "report", "run", "--format", "json"))["cases"]
    return case


def launch_starts():
    records = map(json.loads, Path("run/records.jsonl").read_text().splitlines())
    return [record for record in records if record["type"] == "launch-start"]
