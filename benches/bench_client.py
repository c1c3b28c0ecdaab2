"""The error and the cost of each client, against a server whose timing is known."""

from functools import partial

import load_tools
import peers
from figures import Row, interleaved, medians, say, shown
from stand_ins import CLIENT_CPU, SERVER_CPU, scripted_server

FIRST_MS, GAP_MS = 200, 20
PEERS = ["AIPerf", "llama-benchy"]


def trial(tool, streams, rounds, tokens):
    with scripted_server(FIRST_MS, GAP_MS, load_tools.PROMPT_TOKENS) as server:
        result = tool(server.url, streams, rounds, tokens)
    result |= server.report
    # A client that lost requests did less work than the others.
    expected = {"requests": streams * rounds, "streams": streams * (rounds + 1), "dropped": 0, "unstamped": 0}
    assert expected.items() <= result.items(), result
    errors = {"ttft_error_ms": result["ttft_ms"] - FIRST_MS, "tpot_error": 100 * (result["tpot_ms"] / GAP_MS - 1)}
    return result | errors


def compared(streams, median, is_judged, is_largest):
    at, ours = f"{streams} stream{'s' * (streams > 1)}", median["plan"]

    def row(work, key, unit, *verdict):
        theirs = ", ".join(f"{name} {shown(median[name][key], unit)}" for name in PEERS)
        return Row(f"{work}, {at}", shown(ours[key], unit), theirs, *verdict)

    ratio = abs(ours["ttft_error_ms"]) / min(abs(median[name]["ttft_error_ms"]) for name in PEERS)
    target = ("at most 0.1", ratio <= 0.1) if is_judged else ()
    yield row("TTFT above the truth", "ttft_error_ms", " ms", f"{shown(ratio)} of the better peer's", *target)
    yield row("The server's lateness with a first token", "first_late_ms", " ms")
    yield row("Error in time per token", "tpot_error", "%", "", "within 0.5%", abs(ours["tpot_error"]) <= 0.5)
    for work, key, unit in [("Client CPU", "cpu_s", " s"), ("Client peak memory", "peak_mb", " MB")] * is_largest:
        ratio = ours[key] / median["llama-benchy"][key]
        yield row(work, key, unit, f"{shown(ratio)} of llama-benchy's", "at most 0.5", ratio <= 0.5)


def client(options, raw):
    assert SERVER_CPU != CLIENT_CPU, "the server and the client need a CPU each"
    peers.programs("aiperf", "llama-benchy")
    peers.tokenizer()
    levels, rounds, tokens = ([1, 16], 1, 20) if options.quick else ([1, 64, 512], 3, 100)
    tools = {"plan": partial(load_tools.plan, options.plan)}
    tools |= zip(PEERS, [load_tools.aiperf, load_tools.llama_benchy])
    for streams in levels:
        say(f"  {streams} at a time")
        trials = {name: partial(trial, tool, streams, rounds, tokens) for name, tool in tools.items()}
        # One stream has no target for TTFT.
        raw[streams] = interleaved(trials, options.repeats if streams > 1 else 1)
        yield from compared(streams, medians(raw[streams]), streams > 1, streams == levels[-1])
