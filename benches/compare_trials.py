"""How often `compare` decides rightly on real llama.cpp, beside a fixed list of launches that gets the same time.

    python3 benches/compare_trials.py PLAN PROGRAMS MODEL.gguf --raw trials.jsonl

PROGRAMS is the folder of llama-server. The other side is that build again, either as it is or with slow_decode.c
preloaded. Each trial is appended to the file of `--raw`, and those that it holds are not made again. docs/accuracy.md has
the outcome.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path

from bursts import bursts

TRIALS_PER_SCENARIO = 10
VERDICTS = {0: "pass", 1: "fail", 3: "undecided"}
QUESTION = 'compare "engine" baseline="old"; budget "5m"'
# The launches a side of the run that shows how long one of the fixed list takes.
CALIBRATION_LAUNCHES = 3


@dataclass(frozen=True)
class Scenario:
    name: str
    is_slowed: bool
    # The trials, by their numbers, during which another program loads the machine.
    with_bursts: range


SCENARIOS = (
    Scenario("unchanged, quiet", False, range(0)),
    Scenario("unchanged, bursts", False, range(TRIALS_PER_SCENARIO)),
    Scenario("10% slower, half in bursts", True, range(1, TRIALS_PER_SCENARIO, 2)),
)


@dataclass
class Trial:
    scenario: str
    number: int
    method: str
    verdict: str
    seconds: float
    ratios: list[float]


class Bench:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.plan: str = arguments.plan
        self.programs = Path(arguments.programs).resolve()
        self.model = Path(arguments.model).resolve()
        self.folder = folder
        self.library = folder / "slow_decode.so"
        source = Path(__file__).with_name("slow_decode.c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", self.library], check=True)
        self.seconds_per_launch: dict[bool, float] = {}

    def run(self, is_slowed: bool, has_bursts: bool, seed: int, lines: str) -> tuple[str, float]:
        """Runs a phase that ends with these lines. Returns the run's folder, and the seconds that it all took."""
        place = Path(tempfile.mkdtemp(dir=self.folder))
        preload = f'{{ env LD_PRELOAD="{self.library}" }}' if is_slowed else ""
        (place / "plan.kdl").write_text(
            f"""campaign "trial" {{ seed {seed} }}
            engine "old" kind="llama.cpp" path="{self.programs}"
            engine "new" kind="llama.cpp" path="{self.programs}" {preload}
            model "m" path="{self.model}"
            phase "gate" {{
                workload "synthetic"; engine "old" "new"; model "m"; threads 1; prompt-tokens 16; gen-tokens 8
                tolerance "5%"; {lines}
            }}"""
        )
        with bursts(seed) if has_bursts else nullcontext():
            start = time.monotonic()
            command = [self.plan, "run", f"{place}/plan.kdl", "--out", f"{place}/run", "--quiet"]
            subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
            return str(place / "run"), time.monotonic() - start

    def launches_within(self, seconds: float, has_bursts: bool) -> int:
        if has_bursts not in self.seconds_per_launch:
            _, taken = self.run(False, has_bursts, 0, f"launches {CALIBRATION_LAUNCHES}")
            self.seconds_per_launch[has_bursts] = taken / CALIBRATION_LAUNCHES
        return round(seconds / self.seconds_per_launch[has_bursts])

    def trial(self, scenario: Scenario, number: int, fixed_seconds: float | None) -> Trial:
        """Makes a comparison, or with `fixed_seconds` a fixed list of launches that takes about that long."""
        has_bursts = number in scenario.with_bursts
        if fixed_seconds is None:
            method, lines, flags = "compare", QUESTION, []
        else:
            launches = self.launches_within(fixed_seconds, has_bursts)
            method, lines, flags = "fixed list", f"launches {launches}", ["--by", "engine", "--baseline", "old"]
        run, seconds = self.run(scenario.is_slowed, has_bursts, number, lines)
        diff = subprocess.run([self.plan, "diff", run, "--format", "json", *flags], stdout=subprocess.PIPE, check=False)
        ratios = [timing["ratio"] for timing in json.loads(diff.stdout)["cases"][0]["metrics"]]
        return Trial(scenario.name, number, method, VERDICTS[diff.returncode], seconds, ratios)


def print_table(trials: list[Trial]) -> None:
    print("| Sides | Method | Pass | Fail | Undecided | Median time | Longest | Median ratio |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for scenario in SCENARIOS:
        for method in ("compare", "fixed list"):
            own = [trial for trial in trials if (trial.scenario, trial.method) == (scenario.name, method)]
            counts = " | ".join(str(sum(trial.verdict == verdict for trial in own)) for verdict in VERDICTS.values())
            seconds = [trial.seconds for trial in own]
            times = f"{statistics.median(seconds):.0f} s | {max(seconds):.0f} s"
            ratio = statistics.median(ratio for trial in own for ratio in trial.ratios)
            print(f"| {scenario.name} | {method} | {counts} | {times} | {ratio:.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("plan", "programs", "model"):
        parser.add_argument(name)
    parser.add_argument("--raw", type=Path, required=True)
    arguments = parser.parse_args()
    arguments.raw.touch()
    trials = [Trial(**json.loads(line)) for line in arguments.raw.read_text().splitlines()]

    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments, Path(folder))
        for method in ("compare", "fixed list"):
            for number in range(TRIALS_PER_SCENARIO):
                for scenario in SCENARIOS:
                    made = {
                        trial.method: trial
                        for trial in trials
                        if (trial.scenario, trial.number) == (scenario.name, number)
                    }
                    if method in made:
                        continue
                    trials.append(
                        bench.trial(scenario, number, None if method == "compare" else made["compare"].seconds)
                    )
                    with arguments.raw.open("a") as raw:
                        print(json.dumps(asdict(trials[-1])), file=raw)
    print_table(trials)


if __name__ == "__main__":
    main()
