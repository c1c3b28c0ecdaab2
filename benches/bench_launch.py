"""The time that plan adds to each launch of an engine that ends at once."""

import statistics

from figures import Row, interleaved, medians, shown
from processes import measure
from runs import launch_starts, timed_run
from stand_ins import bench_plan


def launch(options, raw):
    launches = 5 if options.quick else 41
    file = bench_plan("many", f"launches {launches}")

    def campaign():
        timed_run(options.plan, file)
        starts = launch_starts()
        # From one start to the next is a whole turn: records, their syncs, and the later launch's probe.
        turn_ms = (starts[-1]["start_ns"] - starts[0]["start_ns"]) / (launches - 1) / 1e6
        # Only the probe's timed work is recorded, so setting it up counts as overhead.
        probes = [start["probe"] for start in starts[1:]]
        probe_ms = statistics.mean(probe["cpu_ns"] + probe["memory_ns"] for probe in probes) / 1e6
        bare = [measure(*starts[0]["argv"], env=starts[0]["env"]) for _ in range(9)]
        bare_ms = 1000 * statistics.median(used["wall_s"] for used in bare)
        overhead_ms = turn_ms - probe_ms - bare_ms
        return {"turn_ms": turn_ms, "probe_ms": probe_ms, "bare_ms": bare_ms, "overhead_ms": overhead_ms}

    raw |= interleaved({"plan": campaign}, options.repeats)
    median = medians(raw)["plan"]
    figure = f"{shown(median['overhead_ms'])} ms, beside {shown(median['probe_ms'])} ms of probe"
    yield Row("Overhead for each launch", figure, target="under 50 ms", met=median["overhead_ms"] < 50)
