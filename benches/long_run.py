"""The memory of a run of over a million requests, and what it loses when it is killed.

    python3 benches/long_run.py PLAN

It sends 1,000 requests a second to server.c for 20 minutes, kills `plan` in the 19th, and resumes it. The run takes
about 2 GB in a temporary folder. docs/traffic.md has the outcome.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PLAN = Path(sys.argv[1]).resolve()
RATE = 1000
KILLED_AFTER_SECONDS = 18.5 * 60


def peak_megabytes(process: subprocess.Popen[bytes]) -> float:
    """Waits for the process to end, and returns the most memory that it had."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * 1024 / 1e6


def requests_that_count(folder: Path) -> int:
    report = subprocess.run([PLAN, "report", "run", "--format", "json"], cwd=folder, capture_output=True, check=False)
    requests = json.loads(report.stdout)["cases"][0]["requests"]
    assert requests["failed"] == 0, requests
    return int(requests["ok"])


def measure(folder: Path, port: int) -> None:
    (folder / "t.jsonl").write_text('{"prompt": "Say something."}')
    (folder / "plan.kdl").write_text(
        f"""engine "e" kind="openai" url="http://127.0.0.1:{port}/v1"
        model "m" served-as="scripted"
        phase "p" {{
            workload "tasks"; suite "t.jsonl"; engine "e"; model "m"; max-tokens 8
            launches 1; warmup 0; rate {RATE}; duration "20m"; slo-ttft "1s"
        }}"""
    )
    run = subprocess.Popen([PLAN, "run", "--out", "run"], cwd=folder)
    time.sleep(KILLED_AFTER_SECONDS)
    run.kill()
    peak = peak_megabytes(run)
    kept = requests_that_count(folder)
    # The time that the run took to start counts as lost too.
    print(f"killed: {peak:.0f} MB, {kept} requests kept, at most {KILLED_AFTER_SECONDS - kept / RATE:.1f} s lost")

    resumed = subprocess.Popen([PLAN, "run", "--out", "run", "--resume"], cwd=folder)
    peak = peak_megabytes(resumed)
    print(f"resumed: exit {resumed.returncode}, {peak:.0f} MB, {requests_that_count(folder)} requests in all")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["cc", "-O2", "-o", folder / "server", Path(__file__).with_name("server.c")], check=True)
        # The first token takes 20 ms, and each later one 2 ms. The server ends with its input.
        argv = [str(folder / "server"), "20000000", "2000000", "9"]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            assert server.stdout
            measure(folder, int(server.stdout.readline()))
            server.communicate()


if __name__ == "__main__":
    main()
