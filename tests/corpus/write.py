#!/usr/bin/env python3
"""Writes a corpus with a released `plan` binary. README.md says when and how to run it; the tests never do."""

import argparse
import gzip
import hashlib
import json
import os
import resource
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parent.parent
FIXTURES = REPOSITORY / "tests/fixtures"

# A run records its paths and its host's name, so both must say nothing about the machine that wrote it.
HOST_NAME = "corpus"
ROOT = Path("/srv/corpus")
PROJECT = ROOT / "project"

# What the conda client and the hub's client may need to reach their servers. No engine inherits these.
NETWORK_VARIABLES = ["SSL_CERT_FILE", "SSL_CERT_DIR", "HTTPS_PROXY", "https_proxy", "CONDARC", "MAMBA_ROOT_PREFIX"]

BENCH_HELP = "-d, --n-depth <n>\n-fa, --flash-attn <on|off|auto>\n-lm, --load-mode <m>\n--no-warmup\n"
IK_BENCH_HELP = "-gp <pp,tg>\n-fa, --flash-attn <0|1>\n-mmp, --mmap <0|1>\n-rtr, --run-time-repack <0|1>\n"
TOKENIZER = {
    "version": "1.0",
    "pre_tokenizer": {"type": "Whitespace"},
    "model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"},
}

HUB_COMMIT = "0123456789abcdef0123456789abcdef01234567"
HUB_FILES = {"config.json": b"{}", "Q4/m-00001-of-00002.gguf": b"first", "Q4/m-00002-of-00002.gguf": b"second"}

# This is the port in running.kdl.
RUNNING_PORT = 18431

IMPORTS = {
    "llama-bench-json": "imports/llama-bench.json",
    "llama-bench-md": "imports/llama-bench-ik.md",
    "llama-benchy-csv": "imports/llama-benchy.csv",
    "vllm-bench": "imports/vllm-bench-detailed.json",
    "aiperf": "imports/aiperf.jsonl",
    "mapped": "imports/cpu-numa.json --map plans/maps/cpu-numa.jq",
    "contradicted": "results.csv --map results.jq",
}


class Hub(BaseHTTPRequestHandler):
    """A model hub that holds the one repository that bench.kdl names."""

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        if "/revision/" in self.path:
            body = json.dumps({"sha": HUB_COMMIT, "cardData": {"license": "mit"}}).encode()
        elif "/tree/" in self.path:
            listing = []
            for name, content in HUB_FILES.items():
                lfs = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content)}
                listing.append({"type": "file", "path": name, "size": len(content), "oid": "1" * 40, "lfs": lfs})
            body = json.dumps(listing).encode()
        else:
            body = HUB_FILES[self.path.split(f"{HUB_COMMIT}/")[1]]
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Plan:
    """The released binary, run in the project's folder with an environment of its own."""

    def __init__(self, binary: Path) -> None:
        self.binary = binary
        self.env = {name: os.environ[name] for name in NETWORK_VARIABLES if name in os.environ}
        self.env |= {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": str(ROOT / "home"),
            "PLAN_CACHE": str(ROOT / "cache"),
            "PLAN_LOCK": str(ROOT / "lock"),
            "BOX_KEY": "not-a-real-key",
        }

    def start(self, arguments: str) -> subprocess.Popen[str]:
        print(f"plan {arguments}", file=sys.stderr)
        pipe = subprocess.PIPE
        command = [str(self.binary), *shlex.split(arguments)]
        return subprocess.Popen(command, cwd=PROJECT, env=self.env, stdin=pipe, stdout=pipe, stderr=pipe, text=True)

    def run(self, arguments: str, code: int = 0, typed: str = "") -> str:
        return finish(self.start(arguments), [code], typed)


def finish(process: subprocess.Popen[str], codes: list[int], typed: str = "") -> str:
    """Returns what the process printed, and ends the script if its exit code is not one of `codes`."""
    stdout, stderr = process.communicate(typed)
    if process.returncode not in codes:
        sys.exit(f"{stdout}{stderr}\nplan exited with {process.returncode}, and should with one of {codes}")
    return stdout


def write(name: str, content: str, mode: int = 0o644) -> None:
    path = PROJECT / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    path.chmod(mode)


def lay_out_project() -> None:
    """Puts the plans beside the engines, models and other tools' results that they name."""
    shutil.copytree(HERE / "project", PROJECT)
    for folder in ["plans", "manifests"]:
        shutil.copytree(REPOSITORY / folder, PROJECT / folder)
    shutil.copy(FIXTURES / "servers.kdl", PROJECT / "every-setting.kdl")
    shutil.copy(REPOSITORY / "plans/scripts/llama_to_gguf.py", PROJECT)
    for folder in ["tools", "shapes"]:
        shutil.copytree(FIXTURES / "import" / folder, PROJECT / "imports", dirs_exist_ok=True)

    for folder, help_text in [("llama", BENCH_HELP), ("ik", IK_BENCH_HELP)]:
        write(f"{folder}/llama-bench", (FIXTURES / "llama-bench.sh").read_text(), 0o755)
        write(f"{folder}/help.txt", help_text)
    write("llama/llama-quantize", '#!/bin/sh\n{ cat "$1"; echo "$3"; } >"$2"\n', 0o755)
    write("llama/libggml-cpu.so", "compute")
    for program in ["llama/llama-server", "ik/llama-server", "ollama/ollama", "venv/bin/vllm", "venv/bin/python"]:
        write(program, (HERE / "stand_in_server.py").read_text(), 0o755)
    write("venv/lib/python3.12/site-packages/vllm/core.py", "fast")
    write("venv/lib/python3.12/site-packages/vllm-0.0.1.dist-info/RECORD", "vllm/core.py,sha256=x,4\n")

    for name in ["local.gguf", "split-00001-of-00002.gguf", "split-00002-of-00002.gguf", "folder/model.safetensors"]:
        write(f"models/{name}", f"the weights of {name}")
    write("models/folder/config.json", "{}")
    write("models/tokenizer.json", json.dumps(TOKENIZER))


def write_bench_runs(plan: Plan) -> None:
    hub = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=hub.serve_forever, daemon=True).start()
    plan.env["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
    plan.run("run bench.kdl --out runs/bench")
    del plan.env["HF_ENDPOINT"]
    hub.shutdown()

    # The private key is thrown away with its folder.
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "corpus", "-f", f"{folder}/k"], check=True)
        plan.run(f"sign runs/bench --key {folder}/k")
        shutil.copy(f"{folder}/k.pub", PROJECT / "signer.pub")

    # The stand-in fails once for each line of this file.
    write("fails", "once\n")
    plan.run("run failures.kdl --out runs/failures --skip-unfit", code=1)
    plan.run("run gate.kdl --out runs/gate")
    plan.run("rerun runs/gate --out runs/rerun --trust --exact-only")
    plan.run("run gate.kdl --out runs/slower --set step=3000000000 --only speed/threads=1")
    for number in [1, 2, 3]:
        plan.run(f"run shards.kdl --out runs/shards --shard {number}/3")


def write_served_runs(plan: Plan) -> None:
    for name in ["synthetic", "servers", "tasks", "command"]:
        plan.run(f"run {name}.kdl --out runs/{name}")
    (PROJECT / "requests.log").unlink()
    plan.run("review runs/tasks --from labels.jsonl --by script")
    plan.run("review runs/tasks --by keyboard --label correct", typed="y\nn\nq\n")

    server = subprocess.Popen([sys.executable, HERE / "stand_in_server.py", "--port", str(RUNNING_PORT)])
    try:
        time.sleep(2)
        if server.poll() is not None:
            sys.exit(f"the stand-in server did not start: is port {RUNNING_PORT} taken?")
        plan.run("run running.kdl --out runs/running")
    finally:
        server.terminate()
        server.wait()


def start_held_run(plan: Plan, name: str) -> subprocess.Popen[str]:
    """Starts resume.kdl, and returns once its fourth launch, the first of the phase `held`, is waiting."""
    write("hold", "")
    process = plan.start(f"run resume.kdl --out runs/{name}")
    records = PROJECT / "runs" / name / "records.jsonl"
    while not records.exists() or records.read_text().count('"type":"launch-start"') < 4:
        if process.poll() is not None:
            sys.exit(f"the run ended before it could be stopped:\n{process.communicate()[1]}")
        time.sleep(0.05)
    time.sleep(0.5)
    return process


def write_interrupted_runs(plan: Plan) -> None:
    for name, sent, code in [("stopped", signal.SIGTERM, 143), ("killed", signal.SIGKILL, -signal.SIGKILL)]:
        process = start_held_run(plan, name)
        process.send_signal(sent)
        finish(process, [code])

    # A limit on the size of files cuts the next record short, as a full disk would.
    process = start_held_run(plan, "torn")
    limit = (PROJECT / "runs/torn/records.jsonl").stat().st_size + 100
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, limit))
    (PROJECT / "hold").unlink()
    finish(process, [2, -signal.SIGXFSZ])

    shutil.copytree(PROJECT / "runs/torn", PROJECT / "runs/resumed")
    plan.run("run resume.kdl --out runs/resumed --resume")


def write_goldens(plan: Plan) -> None:
    (PROJECT / "goldens").mkdir()
    plan.run("bless runs/gate runs/rerun --to goldens/gate.json")
    plan.run("bless runs/failures --allow-failed --to goldens/failures.json")
    for name in ["synthetic", "servers", "tasks", "command", "real", "import-llama-bench-json"]:
        plan.run(f"bless runs/{name} --to goldens/{name}.json")


def write_outputs(plan: Plan) -> None:
    """Keeps the outputs for programs that are too large for a snapshot, each with its command and exit code."""
    commands = []
    for run in sorted((PROJECT / "runs").iterdir()):
        for options in ["json", "csv", "json --samples", "csv --samples"]:
            commands.append(f"report runs/{run.name} --format {options}")
    commands.append("report runs/gate runs/slower runs/import-llama-bench-json --format json")
    for path in sorted(PROJECT.rglob("*.kdl")):
        if path.parent.name != "hosts":
            commands.append(f"check {path.relative_to(PROJECT)} --host plans/hosts/dual-socket.kdl --skip-unfit --json")

    # What `check` prints depends on what is installed, so it gets the empty caches that the tests have.
    plan.env |= {"PLAN_CACHE": str(PROJECT / "cache"), "HOME": str(PROJECT / "home"), "HF_HUB_OFFLINE": "1"}
    with (ROOT / "outputs.jsonl").open("w") as outputs:
        for command in commands:
            process = plan.start(command)
            stdout = finish(process, [0, 1, 2, 3]).replace(str(PROJECT), "[dir]")
            print(json.dumps({"command": command, "code": process.returncode, "stdout": stdout}), file=outputs)


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def pack(folder: Path, archive: Path, name: str) -> None:
    with tarfile.open(archive, "w:gz", format=tarfile.GNU_FORMAT) as tar:
        tar.add(folder, name, filter=without_owner)


def store(out: Path) -> None:
    (out / "runs").mkdir(parents=True)
    for run in (PROJECT / "runs").iterdir():
        pack(run, out / "runs" / f"{run.name}.tar.gz", run.name)
    shutil.rmtree(PROJECT / "runs")
    shutil.rmtree(PROJECT / "imports")
    shutil.move(PROJECT / "goldens", out)
    pack(PROJECT, out / "project.tar.gz", ".")
    (out / "outputs.jsonl.gz").write_bytes(gzip.compress((ROOT / "outputs.jsonl").read_bytes()))


def read_arguments(description: str | None) -> tuple[Plan, Path]:
    """Returns the binary to run and the folder to write, if this machine is ready for it."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("binary", type=Path, help="the released `plan`")
    parser.add_argument("out", type=Path, help="a folder that does not exist yet")
    arguments = parser.parse_args()
    if socket.gethostname() != HOST_NAME:
        parser.error(f"the host's name must be `{HOST_NAME}`; README.md shows how to give it one for this script alone")
    for folder in [arguments.out, ROOT]:
        if folder.exists():
            parser.error(f"{folder} exists already")
    return Plan(arguments.binary.resolve()), arguments.out


def main() -> None:
    plan, out = read_arguments(__doc__)
    try:
        lay_out_project()
        write_bench_runs(plan)
        write_served_runs(plan)
        write_interrupted_runs(plan)
        for name, source in IMPORTS.items():
            plan.run(f"import {source} --out runs/import-{name}")
        plan.run("run real.kdl --out runs/real")
        write_goldens(plan)
        write_outputs(plan)
        store(out)
    finally:
        shutil.rmtree(ROOT)


if __name__ == "__main__":
    main()
