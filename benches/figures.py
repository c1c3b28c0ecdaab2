"""Repeating trials, and the table that their figures end in."""

import math
import statistics
import sys
from typing import NamedTuple

# "About ten times" and "linear at ten times the size", as a number.
TENFOLD_LIMIT = 12


class Row(NamedTuple):
    work: str
    plan: str
    peers: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None


def say(text):
    print(text, file=sys.stderr, flush=True)


def interleaved(trials, repeats, once=()):
    """Runs each trial in turn, in an order that reverses every time, and returns their results by name."""
    results = {name: [] for name in trials}
    for repeat in range(repeats):
        for name in list(trials)[:: -1 if repeat % 2 else 1]:
            if name not in once or repeat == repeats // 2:
                results[name].append(trials[name]())
    return results


def medians(results):
    return {
        name: {key: statistics.median(trial[key] for trial in trials) for key in trials[0]}
        for name, trials in results.items()
    }


def shown(number, unit=""):
    """To three significant digits, without an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(abs(number)))) if number else 0
    return f"{number:,.{min(decimals, 4)}f}{unit}"


def markdown(rows):
    lines = [("Work", "plan", "Peers", "Ratio", "Target", "Result")]
    lines += [(*row[:-1], {True: "met", False: "**missed**", None: ""}[row.met]) for row in rows]
    head, *body = ("| " + " | ".join(line) + " |" for line in lines)
    return "\n".join([head, "|---" * len(lines[0]) + "|", *body])
