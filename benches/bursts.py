"""Loads every CPU and the memory in seeded bursts, as a busy neighbour on a shared machine does."""

import multiprocessing
import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

SHORTEST_S = 0.2
LONGEST_S = 3.0
BUFFER_BYTES = 32 << 20


def load_in_bursts(seed: int) -> None:
    """Copies memory for a random time, then sleeps for another. Workers with one seed keep the same schedule."""
    schedule = random.Random(seed)
    source = bytes(BUFFER_BYTES)
    target = bytearray(BUFFER_BYTES)
    deadline = time.monotonic()
    while True:
        deadline += schedule.uniform(SHORTEST_S, LONGEST_S)
        while time.monotonic() < deadline:
            target[:] = source
        deadline += schedule.uniform(SHORTEST_S, LONGEST_S)
        time.sleep(max(0.0, deadline - time.monotonic()))


@contextmanager
def bursts(seed: int) -> Iterator[None]:
    """Keeps one worker for each CPU busy about half of the time, until the block is left."""
    cpus = len(os.sched_getaffinity(0))
    workers = [multiprocessing.Process(target=load_in_bursts, args=(seed,), daemon=True) for _ in range(cpus)]
    for worker in workers:
        worker.start()
    try:
        yield
    finally:
        for worker in workers:
            worker.terminate()
            worker.join()
