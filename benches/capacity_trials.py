"""Whether the capacity that a search finds on real llama.cpp holds in fresh runs.

    python3 benches/capacity_trials.py PLAN PROGRAMS MODEL.gguf PRECISION

PROGRAMS is the folder of llama-server. Each trial is a search, a run at its `low`, and a run at 1.3 times its `high`.
docs/accuracy.md has the outcome.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PLAN, PROGRAMS, MODEL = (Path(argument).resolve() for argument in sys.argv[1:4])
PRECISION = sys.argv[4]
TRIALS = 5
MEET = 0.95
REQUESTS = 250


def run(seed: int, lines: str) -> dict[str, Any]:
    """Runs a phase that ends with these lines, and returns its report."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "plan.kdl").write_text(
            f"""campaign "trial" {{ seed {seed} }}
            engine "e" kind="llama.cpp" path="{PROGRAMS}"
            model "m" path="{MODEL}"
            phase "p" {{
                workload "synthetic"; engine "e"; model "m"; threads 1; slots 1; prompt-tokens 4; gen-tokens 1
                launches 1; slo-ttft "500ms"; {lines}
            }}"""
        )
        subprocess.run([PLAN, "run", "--quiet", "--out", "run"], cwd=folder, stdout=subprocess.DEVNULL, check=False)
        report = subprocess.check_output([PLAN, "report", "run", "--format", "json"], cwd=folder)
    return dict(json.loads(report))


def share_met(seed: int, rate: float) -> float:
    return float(run(seed, f"rate {rate}; requests {REQUESTS}")["cases"][0]["metrics"]["slo_met"]["mean"])


def main() -> None:
    confirmed = 0
    for seed in range(TRIALS):
        search = f'budget "3m"; capacity "rate" from=4 meet="{MEET:.0%}" precision="{PRECISION}"'
        answer = run(seed, search)["decisions"][0]
        print(f"{answer['answer']} ({answer['seconds']:.0f} s)", flush=True)
        if answer["low"] and answer["high"]:
            at_low, beyond = share_met(seed + TRIALS, answer["low"]), share_met(seed + TRIALS, 1.3 * answer["high"])
            print(f"  fresh runs: {at_low:.1%} met at low, and {beyond:.1%} at 1.3 times high", flush=True)
            confirmed += at_low >= MEET > beyond
    print(f"{confirmed} of {TRIALS} answers were confirmed")


if __name__ == "__main__":
    main()
