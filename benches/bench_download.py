"""Whether a download is hashed as it arrives.

If it were hashed afterwards, plan would use a whole pass of SHA-256 between the last byte and its exit. CPU time is
compared, since the wall time can be mostly the disk's. It includes syncing the file, and the check before the launch.
"""

import json
import os
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from figures import Row, interleaved, medians, shown
from processes import cpu_seconds, measure, started
from runs import timed_run
from stand_ins import bench_plan, weights

COMMIT = "0" * 40


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        pin = self.server.pin
        self.send_response(200)
        self.end_headers()
        if "/resolve/" in self.path:
            with open(f"model/{pin['path']}", "rb") as file:
                self.connection.sendfile(file)
            self.server.on_last_byte()
        elif "/tree/" in self.path:
            entry = {"type": "file", "path": pin["path"], "lfs": {"oid": pin["sha256"], "size": pin["size"]}}
            self.wfile.write(json.dumps([entry]).encode())
        else:
            self.wfile.write(json.dumps({"sha": COMMIT}).encode())

    def log_message(self, *_):
        pass


@contextmanager
def mock_hub(pin):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.pin = pin
        threading.Thread(target=hub.serve_forever).start()
        try:
            yield hub
        finally:
            hub.shutdown()


def after_last_byte(plan, hub):
    for folder in ["hub", "cache", "run"]:
        shutil.rmtree(folder, ignore_errors=True)
    home, marks = os.path.abspath("hub"), []
    env = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGINGFACE_"))}
    env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": home}
    argv = [plan, "run", bench_plan("remote", model='hub="org/name"'), "--out", "run"]
    hub.on_last_byte = lambda: marks.append((time.monotonic(), cpu_seconds(process.pid)))
    with started(argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        said = process.stderr.read()
        _, status, used = os.wait4(process.pid, 0)
    assert status == 0, said
    ((wall_s, cpu_s),) = marks
    return {"wall_s": time.monotonic() - wall_s, "cpu_s": used.ru_utime + used.ru_stime - cpu_s}


def download(options, raw):
    mebibytes = 128 if options.quick else 1024
    local = bench_plan("local", model=f'path="{weights(Path("model/m.bin"), mebibytes)}"')
    hash_alone = lambda: measure(options.plan, "lock", local, "--update", "m")
    hash_alone()
    (pin,) = json.loads(Path("local.manifest.json").read_text())["models"]["m"]["files"]
    with mock_hub(pin) as hub:
        trials = {
            "after": lambda: after_last_byte(options.plan, hub),
            "tiny": lambda: timed_run(options.plan, bench_plan("tiny")),
            "hash": hash_alone,
        }
        raw |= interleaved(trials, options.repeats)
    after, tiny, whole = medians(raw).values()
    # What any run takes is not the download's.
    after = {key: after[key] - tiny[key] for key in after}
    ratio = after["cpu_s"] / whole["cpu_s"]
    yield Row(
        f"Work after the last byte of a {mebibytes:,} MiB download",
        f"{shown(after['cpu_s'])} s of CPU in {shown(after['wall_s'])} s",
        f"its SHA-256 alone {shown(whole['cpu_s'])} s of CPU",
        f"{shown(ratio)} of that",
        "under 0.2",
        ratio < 0.2,
    )
