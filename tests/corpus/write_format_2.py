#!/usr/bin/env python3
"""Writes the runs that use what format 1 lacks. README.md says when and how to run it; the tests never do."""

import gzip
import json
import shutil
from pathlib import Path

from write import HERE, PROJECT, ROOT, Plan, finish, lay_out_project, pack, read_arguments

RUNS = ["questions", "traffic", "real"]


def write_runs(plan: Plan) -> None:
    shutil.copytree(HERE / "project-2", PROJECT, dirs_exist_ok=True)
    (PROJECT / "goldens").mkdir()
    for name in RUNS:
        # The answer to a question may be any verdict.
        finish(plan.start(f"run {name}.kdl --out runs/{name} --label corpus=2"), [0, 1, 3])
        plan.run(f"bless runs/{name} --to goldens/{name}.json")
    plan.run("import imports/guidellm.json imports/sglang.jsonl --out runs/import")


def store(plan: Plan, out: Path) -> None:
    lines = []
    for run in sorted((PROJECT / "runs").iterdir()):
        for command in [f"verify runs/{run.name} --json", f"report runs/{run.name} --format json"]:
            process = plan.start(command)
            stdout = finish(process, [0, 1, 3]).replace(str(PROJECT), "[dir]")
            lines.append(json.dumps({"command": command, "code": process.returncode, "stdout": stdout}) + "\n")
    out.mkdir()
    (out / "outputs.jsonl.gz").write_bytes(gzip.compress("".join(lines).encode()))
    for folder in ["imports", "plans", "manifests"]:
        shutil.rmtree(PROJECT / folder)
    pack(PROJECT, out / "project.tar.gz", ".")


def main() -> None:
    plan, out = read_arguments(__doc__)
    try:
        lay_out_project()
        write_runs(plan)
        store(plan, out)
    finally:
        shutil.rmtree(ROOT)


if __name__ == "__main__":
    main()
