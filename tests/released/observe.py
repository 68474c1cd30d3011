"""Uses a weir program as an operator does, and returns what scripts may depend on.

record.py saves these observations for a release, and test_interface.py repeats them on today's
program. Results are filed under the line or request that gave them, so add lines and change none.
"""

import json
import re
import shlex
import socket
from dataclasses import dataclass
from pathlib import Path

from tests.released.agents import Agents
from tests.released.fabric import Fabric
from tests.released.releases import HERE, Release
from tests.support.managed import Managed, request
from tests.support.process import DEADLINE, Processes, wait_until

FILES = HERE / "files"


@dataclass
class Setup:
    processes: Processes  # These have the weir program in PATH, and `folder` as XDG_RUNTIME_DIR.
    folder: Path
    release: Release
    rank_program: Path

    def managed(self, **settings):
        return Managed(self.processes, self.folder, self.rank_program, **settings)

    def weir(self, *words, **options):
        return self.processes.run("weir", *words, **options)


def shape_of(value):
    """Replaces the values of JSON data by their types, and merges the items of each list.

    A null has no known type and becomes {}, which whatever comes later contains.
    """
    if isinstance(value, dict):
        return {key: shape_of(item) for key, item in value.items()}
    if isinstance(value, list):
        merged = {}
        for item in value:
            merged = merge(merged, shape_of(item))
        return {"[]": merged}
    return {str: "text", bool: "flag", int: "number", float: "number"}.get(type(value), {})


def merge(first, second):
    if isinstance(first, dict) and isinstance(second, dict):
        return {key: merge(first.get(key, {}), second.get(key, {})) for key in first | second}
    return first or second


def words_of(text):
    """A text's labels and headings. Units go with their numbers, because they vary too."""
    bare = re.sub(r"[^\s=]*[\d/]\S*( ([kKMG]i?)?(B|bit/s)\b| (ns|us|µs|ms|s|min|h)\b)?", "", text)
    return dict.fromkeys(re.findall(r"[A-Za-z][\w-]*", bare), 1)


def output_of(text):
    return (
        shape_of(json.loads(text.splitlines()[0] if "}\n{" in text else text))
        if text.startswith("{")
        else words_of(text)
    )


def flags(setup, command=""):
    """Every command's flags, with whether each takes a value, and its default if that is a word."""
    text = setup.weir(*command.split(), "--help").stdout
    found = {command: {}}
    options = text.partition("\nOptions:\n")[2]
    for names, value, rest in re.findall(
        r"(?m)^  (-\S+(?: --\S+)?)( \S+)?  (.*(?:\n   .*)*)", options
    ):
        default = re.search(r"\(default:?\s+(\S+)\)", rest)
        for name in names.split(", "):
            found[command][name] = {"takes_value": bool(value)}
            if default:
                found[command][name]["default"] = default[1]
    for name in re.findall(r"(?m)^  (\w+)  ", text.partition("\nCommands:\n")[2]):
        found |= flags(setup, f"{command} {name}".strip())
    return found


# The lab and dpu commands need root and change the machine, so only their flags are checked.
COMMANDS = """
--version
run -n 1 --counters -- true
run -n 2 -- weir bench allreduce -b 1K -e 3K -i 1K -n 2 -w 1 -c 1 -d half -o max
run --ranks 2 --loss 1% --duplicate 1% --reorder 1% --seed 2 -- weir bench reduce
    --minbytes 1K --maxbytes 4K --stepfactor 2 --iters 2 --warmup_iters 1 --check 1
    --datatype int64 --op avg --root 1 --non-blocking --json
run -n 2 -- weir bench allreduce -b 1K -e 1K -n 4 --compute 1ms --slow 1:2 --quorum 1
    --grace 1ms --max-lag 2 --dynamic --json
run -n 2 -- weir bench allreduce -b 1K -e 1K -n 4 --compute 1ms --slow-at-random 50%:2
    --seed 3 --json
plan {conf}/fabrics/star.yaml
plan {conf}/fabrics/star.yaml --dot
plan {conf}/fabrics/leaf-spine.yaml --objective rate --method ecmp --seed 2 --trees 1 --json
plan {conf}/fabrics/star.yaml --method exact --time-limit 5s --min-rate 1Mbit --one-way --json
plan {conf}/fabrics/parts.yaml --objective traffic --method fast --one-level --json
place {conf}/fabrics/placement.yaml --trace {files}/trace.csv --json
place {conf}/fabrics/placement.yaml --trace {files}/trace.csv --policy all --weights all --seed 2
    --seeds 2 --load 80% --min-share 50% --memory 8MiB --json --summary
cli --switch {socket} --json --command 'show switch'
cli -s {socket} -c 'show memory'
cli -s {socket} --file {folder}/script
cli -s {url} --token-file {files}/token.txt -c 'show routes'
doctor --switch {address} --config {conf}/switches/socket.yaml --json
"""

SUBMISSIONS = """
train --workers 6 --gpus 1 --cpus 0.5 --per-host 3 --rate 2Gbit --min-rate 1Gbit --memory 8MiB
    --policy drf --weights bandwidth --for 1h --wait 60s --agent h1 --json
--list --format json
--list --format fabric
--list --format hostfile train
--list --format torchrun train
train --release
"""


def lines_of(text):
    return re.sub(r"\n +", " ", text).strip().splitlines()


def commands(setup):
    token = (FILES / "token.txt").read_text().strip()
    switch = setup.managed(management={"listen": "127.0.0.1:0", "token": token}).start()
    (setup.folder / "script").write_text("# A comment.\nSHOW jobs\n")
    places = {
        "conf": setup.release.source / "conf",
        "files": FILES,
        "folder": setup.folder,
        "socket": switch.socket,
        "url": "http://{}:{}".format(*switch.tcp),
        "address": switch.address,
    }
    found = {}
    for line in lines_of(COMMANDS):
        words = [word.format(**places) for word in shlex.split(line)]
        found[line] = output_of(setup.weir(*words).stdout)

    agents = Agents(setup.processes, setup.folder).start()
    for line in lines_of(SUBMISSIONS):
        found[f"submit {line}"] = output_of(agents.submit(line).stdout)

    collector = setup.processes.spawn(
        *["weir", "collect", "--listen", "127.0.0.1:0", "--count", 1, "--rows", 2, "--dscp", 23],
        *["--udp-port", 5555, "--fabric", agents.file, "--output", setup.folder / "log", "--json"],
    )
    queue = {"rate": "20Mbit", "ecn": {"kmin": "1KiB", "kmax": "1MiB"}}
    reporting = setup.managed(
        ports={"udp": {"socket": "127.0.0.1:0", "queue": queue}},
        telemetry={"collector": collector.wait_for(r"listening.*(127\.0\.0\.1:\d+)\n")[1]},
    )
    reporting.start().start_job(world=1).joined().sum().finish()
    assert collector.wait() == 0, collector
    found["collect --json"] = output_of((setup.folder / "log").read_text())
    return found


def busy_switch(setup):
    """Returns a switch that has a port of each mode, and a running job that has made a sum."""

    def memif(number, **keys):
        return {"memif": {"socket": str(setup.folder / "ports.sock"), "id": number}} | keys

    ports = {
        "udp": {"socket": "127.0.0.1:0"},
        "down": memif(0, mode="bridge"),
        "up": memif(1, mode="routed", address="10.0.0.1/24"),
    }
    switch = setup.managed(ports=ports).start()
    switch.start_job().joined().sum()
    return switch


SHELL_LINES = """
show switch
show config
show cores
show memory
show port summary all
show port info all
show port stats udp
show port xstats 0
clear port stats all
clear port xstats down
port config mtu down 4200
port config rate down 25Gbit
port config limit down 8MiB
port config ecn down 100KB 400KB 10%
show queues
clear drops
show drops
show jobs
show job all
show stragglers
show slots
mac add 02:00:00:00:00:07 vlan 1 port down
clear macs
show macs
mac del 02:00:00:00:00:07 vlan 1
route add 10.9.0.0/16 via 10.0.0.2 10.0.0.3
show routes
route del 10.9.0.0/16
neighbour add 10.0.0.7 02:00:00:00:00:08
show neighbours
neighbor del 10.0.0.7
neighbour add 10.0.0.8 02:00:00:00:00:09
neighbour del 10.0.0.8
capture start capture.pcapng port down count 10 size 1MiB snaplen 128
show capture
capture stop
job abort job reason 'it is late'
stop
start
load script
quit
exit
drain
"""


def shell(setup):
    """Runs each line on two switches, for its text and for its JSON."""
    found = {line: {} for line in lines_of(SHELL_LINES)}
    (setup.folder / "script").write_text("show memory\n")
    for form, options in {"text": [], "json": ["--json"]}.items():
        switch = busy_switch(setup)
        forms = re.findall(r"(?m)^  (\S.*?)(?:  |$)", switch.do("help"))
        for line in lines_of(SHELL_LINES):
            found[line][form] = output_of(switch.cli(*options, "-c", line, cwd=setup.folder).stdout)
        (setup.folder / "capture.pcapng").unlink()
        switch.process.stop()
    return found | {"help": dict.fromkeys(forms, 1)}


SWITCH_REQUESTS = """
GET /
GET /v1/switch
GET /v1/config
GET /v1/config.yaml
GET /v1/ports
GET /v1/ports/up
PATCH /v1/ports/down {"mtu": 4200}
GET /v1/ports/all/stats
GET /v1/ports/udp/xstats
DELETE /v1/ports/1/stats
PATCH /v1/ports/down/queue {"rate_bps": "25Gbit", "limit_bytes": "8MiB", "kmin_bytes": 100000,
    "kmax_bytes": 400000, "pmax": 0.1}
GET /v1/ports/all/queue
GET /v1/drops
DELETE /v1/drops
GET /v1/cores
GET /v1/cores/0
GET /v1/memory
GET /v1/jobs
GET /v1/jobs/all
GET /v1/jobs/job
GET /v1/overview
GET /v1/stragglers
PUT /v1/macs/1/02:00:00:00:00:07 {"port": "down"}
DELETE /v1/macs
GET /v1/macs
DELETE /v1/macs/1/02:00:00:00:00:07
PUT /v1/routes/10.9.0.0/16 {"via": ["10.0.0.2", "10.0.0.3"]}
GET /v1/routes
DELETE /v1/routes/10.9.0.0/16
PUT /v1/neighbours/10.0.0.7 {"mac": "02:00:00:00:00:08"}
GET /v1/neighbours
DELETE /v1/neighbours/10.0.0.7
POST /v1/capture {"path": "FOLDER/capture.pcapng", "port": "down", "max_packets": 10,
    "max_bytes": "1MiB", "snap_bytes": 128}
GET /v1/capture
DELETE /v1/capture
PUT /v1/pins/7 {"pins": [{"source": "10.1.0.1", "destination": "10.9.0.1", "tag": 7,
    "via": "10.0.0.2"}]}
GET /v1/aggregator
PUT /v1/pins/7 {"pins": []}
GET /v1/jobs/absent
PATCH /v1/ports/down {"mut": 1}
GET /v1/drain
DELETE /v1/jobs/job {"reason": "it is late"}
PATCH /v1/switch {"forwarding": false}
POST /v1/drain
"""

CONTROLLER_REQUESTS = """
GET /
GET /v1/jobs
GET /v1/trees
GET /v1/plan
GET /v1/fabric
DELETE /v1/jobs/JOB {"reason": "it is late"}
"""


def answer_to(address, line, **places):
    for name, value in places.items():
        line = line.replace(name, str(value))
    response = request(address, *line.split(" ", 2))
    return {
        "status": response.status,
        "type": response.headers["Content-Type"],
        "version": response.headers["Weir-Api-Version"],
        "body": shape_of(response.json),
    }


def api(setup):
    switch = busy_switch(setup)
    found = {
        f"switch {line}": answer_to(switch.socket, line, FOLDER=setup.folder)
        for line in lines_of(SWITCH_REQUESTS)
    }
    with Fabric(setup.processes, setup.folder, setup.managed) as fabric:
        fabric.start_controller("--objective", "rate", "--method", "exact", "--seed", 2)
        fabric.start_job().joined().sum()
        for line in ("GET /v1/trees", "GET /v1/aggregator", "GET /v1/jobs/all"):
            found[f"leaf {line}"] = answer_to(fabric.switches["leaf0"].socket, line)
        overviews = fabric.get("/v1/overview")["switches"]
        found["controller GET /v1/overview"] = dict.fromkeys(overviews["leaf0"], 1)
        (job,) = fabric.get("/v1/jobs")["jobs"]
        for line in lines_of(CONTROLLER_REQUESTS):
            found[f"controller {line}"] = answer_to(fabric.socket, line, JOB=job["id"])
    return found


def metrics(setup):
    """Prometheus' names, types and labels, and the commands of DPDK's telemetry socket."""
    switch = busy_switch(setup)
    wait_until(lambda: switch.get("/v1/stragglers")["ranks"], "the ranks' lateness")
    text = switch.request("GET", "/metrics").text
    found = {name: {"type": kind} for name, kind in re.findall(r"(?m)^# TYPE (\w+) (\w+)", text)}
    for name, labels in re.findall(r"(?m)^(\w+)\{(.*)\}", text):
        for label, value in re.findall(r'(\w+)="(.*?)"', labels):
            values = found[name].setdefault(f"label {label}", {})
            if label in ("reason", "event", "pool"):
                values[value] = 1

    (path,) = setup.folder.glob("dpdk/*/dpdk_telemetry.v2")
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as telemetry:
        telemetry.settimeout(DEADLINE)
        telemetry.connect(str(path))
        telemetry.recv(16384)

        def ask(command, argument=""):
            telemetry.send(f"{command}{argument}".encode())
            return json.loads(telemetry.recv(16384))[command]

        for command in (command for command in ask("/") if command.startswith("/weir/")):
            found[command] = shape_of(ask(command, ",job" if command == "/weir/job" else ",0"))
    return found


def switch_files(setup):
    """Every setting of each file, with the defaults filled in."""
    found = {}
    for path in [
        *sorted(setup.release.source.glob("conf/switches/*")),
        FILES / "every-key-switch.yaml",
    ]:
        text = setup.weir(
            "switch", "--config", path, "--check", "--json", env={"RUNTIME_DIRECTORY": "/run/weir"}
        ).stdout
        found[path.name] = json.loads(text.replace(str(FILES), "FILES"))
        # A higher default for this limit refuses no job that a release took.
        limits = found[path.name]["aggregation"]
        limits["max_jobs"] = min(limits["max_jobs"], 64)
    return found


def fabric_files(setup):
    """What each file's plan promises. The planner is free to choose among equal trees."""
    found = {}
    # Release 0.1.0 has neither the flag nor aggregators in ranks, which may raise a rate.
    options = {"--json", "--no-rank-trees"} & flags(setup, "plan")["plan"].keys()
    for path in [
        *sorted(setup.release.source.glob("conf/fabrics/*")),
        FILES / "every-key-fabric.yaml",
    ]:
        if not re.search(r"(?m)^jobs:", path.read_text()):
            continue  # COMMANDS opens the file that has only agents.
        plan = json.loads(setup.weir("plan", path, *options).stdout)
        found[path.name] = {
            key: f"{plan[key]:.3g}" for key in ("total_bps", "slowest_bps", "ring_bps")
        }
        for name, job in plan["jobs"].items():
            parts = {part for tree in job["trees"] for part in tree["parts"]}
            hosts = {
                node
                for tree in job["trees"]
                for flow in tree["flows"]
                for node in flow
                if re.fullmatch(r"h\d+", node)
            }
            found[path.name][f"job {name}"] = {
                "parts": len(parts),
                "hosts": " ".join(sorted(hosts)),
            }
    return found


OBSERVATIONS = [flags, commands, shell, api, metrics, switch_files, fabric_files]
