"""Installing the tools that plan is compared with."""

import os
import sys
from functools import cache
from pathlib import Path

from figures import say
from processes import OUT, run

# model-signing imports pyOpenSSL and certifi without declaring them.
PACKAGES = {"aiperf": "0.13.0", "guidellm": "0.8.1", "llama-benchy": "0.4.0", "model-signing": "1.1.1", "pyOpenSSL": "26.5.1", "certifi": "2026.10.19.post1"}
TOKENIZER, REVISION = "HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"
HUB_CACHE = OUT / "hub"
GIVEN = os.environ.get("BENCH_PEERS")
VENV = Path(GIVEN or OUT / "venv").resolve()


def lacking(names):
    installed = {path.name.lower() for path in VENV.glob("lib/*/site-packages/*.dist-info")}
    folder = lambda name: f"{name.replace('-', '_')}-{PACKAGES[name]}.dist-info".lower()
    return [f"{name}=={PACKAGES[name]}" for name in names if folder(name) not in installed]


def programs(*names):
    """The folder of programs of a virtual environment with these packages."""
    if wanted := lacking(names):
        assert not GIVEN, f"BENCH_PEERS lacks {' '.join(wanted)}"
        say(f"installing {' '.join(wanted)} in {VENV}")
        run(sys.executable, "-m", "venv", VENV)
        run(VENV / "bin/python", "-m", "pip", "install", *wanted)
    return VENV / "bin"


@cache
def tokenizer():
    """The path of its tokenizer.json, in HUB_CACHE."""
    snapshot = HUB_CACHE / f"models--{TOKENIZER.replace('/', '--')}/snapshots/{REVISION}"
    names = ["config.json", "tokenizer.json", "tokenizer_config.json"]
    if not all((snapshot / name).exists() for name in names):
        # AIPerf loads only from a hub cache, and refuses one whose listing shows that the weights were left out.
        run(programs("aiperf") / "hf", "download", TOKENIZER, *names, "--revision", REVISION, "--local-dir", snapshot)
    return snapshot / "tokenizer.json"
