"""Starting processes, and measuring what they use."""

import json
import os
import select
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
OUT = TARGET / "benches"
CPUS = sorted(os.sched_getaffinity(0))
PATIENCE_S = 1800


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{argv} exited {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
    return done.stdout


@cache
def compiled(name):
    run("cc", "-O2", "-Wall", "-o", OUT / name, ROOT / f"benches/{name}.c")
    return OUT / name


@contextmanager
def pinned(cpus):
    """Processes that start inside keep these CPUs."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def started(argv, cpus=CPUS, **options):
    with pinned(cpus):
        process = subprocess.Popen(argv, start_new_session=True, **options)
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def descendants(root):
    """Their names, by process id."""
    children = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            name, _, rest = Path(f"/proc/{pid}/stat").read_text().partition("(")[2].rpartition(")")
            children.setdefault(int(rest.split()[1]), []).append((int(pid), name))
    found = list(children.get(root, []))
    for pid, _ in found:
        found += children.get(pid, [])
    return dict(found)


def cpu_seconds(pid):
    """Of all its threads so far. This is clock_getcpuclockid(3); /proc counts only in steps of 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)


def proportional_mb(pids):
    total = 0
    for pid in pids:
        with suppress(OSError, IndexError):
            total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0]) * 1024 / 1e6
    return total


def ends_within(pidfd, seconds):
    """Popen.wait with a timeout would wake twenty times a second, beside the work that is being timed."""
    return bool(select.select([pidfd], [], [], seconds)[0])


def watch_memory(root, pidfd, cpus):
    """Takes a thread of its own, which keeps off `cpus` and yields to everything else."""
    os.sched_setaffinity(0, set(CPUS) - set(cpus) or CPUS)
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    most = 0
    while not ends_within(pidfd, 1):
        if len(tree := descendants(root)) > 1:
            most = max(most, proportional_mb(tree))
    return most


def measure(*argv, cpus=CPUS, stdout=None, watch=False, **options):
    """Returns wall_s, cpu_s and peak_mb of the whole process tree.

    Memory is the largest process's high-water mark. With `watch` it is the tree's summed PSS, if that is more.
    """
    figures, log = Path("used.json"), Path("stderr.log")
    with ExitStack() as stack:
        output, errors = (stack.enter_context(open(path, "w")) for path in [stdout or os.devnull, log])
        watcher = stack.enter_context(ThreadPoolExecutor(1))
        options.update(stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        meter = stack.enter_context(started([compiled("meter"), figures, *argv], cpus, **options))
        pidfd = open(os.pidfd_open(meter.pid), "rb", buffering=0)
        summed = watcher.submit(watch_memory, meter.pid, pidfd, cpus) if watch else None
        assert ends_within(pidfd, PATIENCE_S), f"{argv} took over {PATIENCE_S} s"
        meter.wait()
    pidfd.close()
    said = (Path(stdout).read_text()[-2000:] if stdout and meter.returncode else "") + log.read_text()[-2000:]
    assert meter.returncode == 0, f"{argv} exited {meter.returncode}:\n{said}"
    used = json.loads(figures.read_text())
    return used | {"peak_mb": max(used["peak_mb"], summed.result() if watch else 0)}
