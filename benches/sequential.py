"""The interval that `compare` uses, which stays valid however often it is looked at. src/metrics/sequential.rs has
the reasons for it."""

import math
import statistics

PRIOR_VARIANCE = 2
# Each end of the interval is a bound with 95% confidence.
ALPHA = 0.1


def ratio_interval(ratios: list[float]) -> tuple[float, float, float] | None:
    """Returns the low end, the geometric mean and the high end, or None while there are too few ratios."""
    count = len(ratios)
    widening = 1 + count * PRIOR_VARIANCE
    threshold = (math.sqrt(widening) / ALPHA) ** (2 / count)
    if threshold >= widening:
        return None
    standard_errors = math.sqrt((count - 1) * (threshold - 1) / (1 - threshold / widening))
    logs = [math.log(ratio) for ratio in ratios]
    mean, margin = statistics.mean(logs), standard_errors * statistics.stdev(logs) / math.sqrt(count)
    return math.exp(mean - margin), math.exp(mean), math.exp(mean + margin)
