"""Reading a large run. All its samples belong to one case, which is the hardest shape for the statistics."""

import json
import shutil
from functools import partial

from figures import TENFOLD_LIMIT, Row, interleaved, medians, say, shown
from processes import measure
from runs import timed_run
from stand_ins import CLIENT_CPU, bench_plan, scripted_server, served_plan

COMMANDS = ["verify", "report"]
# With its attachments, and room to spare.
BYTES_FOR_A_REPETITION, BYTES_FOR_A_REQUEST = 600, 3000


def shape(options):
    """Launches, and the samples of each."""
    return (2, 1000) if options.quick else (50, 20_000)


def skipped(work, size):
    if shutil.disk_usage(".").free < size:
        return Row(work, f"skipped: it needs {shown(size / 1e9)} GB of disk")


def readers(plan, out, samples):
    with open(f"{out}/records.jsonl", "rb") as chain:
        assert sum(b'"type":"sample"' in line for line in chain) == samples
    return {command: partial(measure, plan, command, out) for command in COMMANDS}


def parsed_attachments(out):
    with open(f"{out}/records.jsonl", "rb") as chain:
        cited = [json.loads(line).get("files", {}) for line in chain if b'"type":"sample"' not in line]
    digests = {files[role] for files in cited for role in ["chunks", "answers", "telemetry"] if role in files}
    return [f"{out}/files/{digest[:2]}/{digest}" for digest in digests]


def against_jq(plan, out, samples, repeats):
    files = [f"{out}/records.jsonl", *parsed_attachments(out)]
    trials = readers(plan, out, samples) | {"jq": partial(measure, "jq", "-c", ".", *files)}
    # jq takes the longest by far.
    return interleaved(trials, repeats, once=["jq"])


def judged(median, samples, least):
    theirs = median["jq"]
    for command in COMMANDS:
        ours, work = median[command], f"`{command}`, {samples}"
        ratio = theirs["wall_s"] / ours["wall_s"]
        cells = shown(ours["wall_s"], " s"), f"jq {shown(theirs['wall_s'])} s", f"{shown(ratio)} times as fast"
        yield Row(work, *cells, *((f"at least {least}", ratio >= least) if command == "verify" else ()))
        cells = shown(ours["peak_mb"], " MB"), f"jq {shown(theirs['peak_mb'])} MB", ""
        yield Row(f"{work}: peak memory", *cells, "under 256 MB", ours["peak_mb"] < 256)


def records(options, raw):
    launches, each = shape(options)
    work = f"{launches * each:,} requests of 100 chunks"
    if row := skipped(work, launches * each * BYTES_FOR_A_REQUEST):
        yield row
        return
    # The server cannot keep this pace, so it sends chunks in bunches, and the gaps between those vary widely.
    phase = f"prompt-tokens 16; gen-tokens 100; concurrency 1000; warmup 0; launches {launches}; "
    phase += f'load "closed"; repetitions {each // 1000}'
    with scripted_server(20, 1, 16) as server:
        raw["making"] = timed_run(options.plan, served_plan("requests", server.url, phase), cpus=[CLIENT_CPU])
    say(f"  made {work} in {shown(raw['making']['wall_s'])} s")
    raw["reading"] = against_jq(options.plan, "run", launches * each, options.repeats)
    yield from judged(medians(raw["reading"]), work, 8)


def tenfold(options, raw):
    """With llama-bench's repetitions, since ten million requests would take too long to make."""
    launches, each = shape(options)
    samples = launches * each
    work = f"{10 * samples:,} repetitions"
    if row := skipped(work, 11 * samples * BYTES_FOR_A_REPETITION):
        yield row
        return
    for out, count in [("small", launches), ("large", 10 * launches)]:
        raw[f"making {out}"] = timed_run(options.plan, bench_plan(out, f"launches {count}", repetitions=each // 2), out)
        say(f"  made {count * each:,} repetitions in {shown(raw[f'making {out}']['wall_s'])} s")
    raw["small"] = against_jq(options.plan, "small", samples, options.repeats)
    raw["large"] = interleaved(readers(options.plan, "large", 10 * samples), 1)
    small, large = medians(raw["small"]), medians(raw["large"])
    yield from judged(small, f"{samples:,} repetitions", 3)
    for command, used in large.items():
        ratio = used["wall_s"] / small[command]["wall_s"]
        verdict = f"{shown(ratio)} times as long", f"at most {TENFOLD_LIMIT}", ratio <= TENFOLD_LIMIT
        yield Row(f"`{command}`, {work}", f"{shown(used['wall_s'])} s, {shown(used['peak_mb'])} MB", "", *verdict)
