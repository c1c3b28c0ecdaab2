"""Run a campaign through a real two-node Slurm on loopback, with one job requeued on the way.

Usage: on_slurm.py PLAN_BINARY

It needs Debian's slurmctld, slurmd, slurm-client and munge. The daemons are its own children, in a temporary folder.
"""

import getpass
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

PLAN = Path(sys.argv[1]).resolve()
REAL = Path("tests/fixtures").resolve()

CAMPAIGN = """
slurm { partition "bench"; time "10m" }
phase "threads" { workload "bench"; engine "new"; prompt-tokens 16; gen-tokens 4; threads 1 2; launches 2 }
phase "requeued" { workload "bench"; engine "new"; prompt-tokens 16; gen-tokens 4; launches 4; cooldown "2s" }
phase "confirm" { best-of "threads" metric="prefill_tok_s" }
"""


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, (argv, done.stdout, done.stderr)
    return done.stdout


def until(what, look, seconds=180):
    deadline = time.monotonic() + seconds
    while not look():
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def configuration(folder):
    host, user, ports = socket.gethostname().split(".")[0], getpass.getuser(), free_ports(3)
    nodes = "".join(
        f"NodeName=n{number} NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[number]} CPUs=2 RealMemory=1000\n"
        for number in (1, 2)
    )
    return f"""ClusterName=plan
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ReturnToService=2
{nodes}PartitionName=bench Nodes=n1,n2 State=UP
"""


def start_cluster(folder, stack):
    def daemon(name, *argv):
        log = stack.enter_context((folder / f"{name}.log").open("w"))
        process = stack.enter_context(subprocess.Popen(argv, stdout=log, stderr=log))
        stack.callback(process.terminate)

    key = folder / "munge.key"
    key.write_bytes(os.urandom(128))
    key.chmod(0o600)
    own = [f"--{name}={folder}/munge.{name.split('-')[0]}" for name in ["socket", "key-file", "pid-file", "seed-file"]]
    daemon("munged", "munged", "--foreground", "--force", *own)
    until("munged", (folder / "munge.socket").exists)
    (folder / "slurm.conf").write_text(configuration(folder))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    daemon("slurmctld", "slurmctld", "-D")
    for node in ["n1", "n2"]:
        (folder / f"spool-{node}").mkdir()
        daemon(node, "slurmd", "-D", "-N", node)
    idle = ["sinfo", "--noheader", "--Node", "--states=idle", "--format=%t"]
    until("two idle nodes", lambda: subprocess.run(idle, capture_output=True, text=True).stdout.split() == ["idle"] * 2)
    stack.callback(lambda: until("the jobs to end", lambda: not run("squeue", "--noheader")))
    stack.callback(run, "scancel", "--partition=bench")


def campaign(folder):
    (folder / "p.kdl").write_text((REAL / "real.kdl").read_text().replace("../..", str(Path.cwd())) + CAMPAIGN)
    (folder / "p.manifest.json").write_text((REAL / "real.manifest.json").read_text())
    out, chain = folder / "out", folder / "out/shard-2/records.jsonl"
    array = run(PLAN, "run", folder / "p.kdl", "--slurm", "--locked", "--out", out).split()[2].rstrip(":")
    until("both nodes to have a job", lambda: len(set(run("squeue", "--noheader", "--format=%N").split())) == 2)
    until("a finished launch", lambda: chain.exists() and '"launch-end"' in chain.read_text())
    run("scontrol", "requeue", f"{array}_2")
    until("the jobs to finish", lambda: not run("squeue", "--noheader"), seconds=400)

    verdict = json.loads(run(PLAN, "verify", out, "--json"))
    assert len(verdict["shards"]) == 3 and verdict["cases"]["completed"] == 4, verdict
    records = [json.loads(line) for line in chain.read_text().splitlines()]
    kinds = [record["type"] for record in records if record["type"] in ("launch-end", "resume")]
    assert kinds.count("launch-end") == 4 and 0 < kinds.index("resume") < 4, kinds
    cases = {case["name"]: case for case in json.loads(run(PLAN, "report", out, "--format", "json"))["cases"]}
    best = max(["threads/threads=1", "threads/threads=2"], key=lambda name: cases[name]["metrics"]["prefill_tok_s"]["mean"])
    assert cases["confirm"]["winner"] == best and cases["requeued"]["launches"] == 4, cases
    run(PLAN, "diff", out, out, "--exact-only")


with tempfile.TemporaryDirectory() as name, ExitStack() as cleanup:
    # The two nodes are one machine, so their jobs take turns through this lock.
    os.environ.update(PLAN_LOCK=f"{name}/lock", PATH=os.environ["PATH"] + ":/usr/sbin")
    try:
        start_cluster(Path(name), cleanup)
        campaign(Path(name))
    except AssertionError:
        for log in Path(name).rglob("*.log"):
            print(f"--- {log.name}", *log.read_text().splitlines()[-20:], sep="\n")
        raise
print("on_slurm: ok")
