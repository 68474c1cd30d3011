"""Fabrics for tests, and the way to drive one."""

import json
import re
from pathlib import Path

from tests.support.tree import TOP
from tools.comparisons.lab import management_get

EXAMPLES = TOP / "conf/fabrics"
LEAVES = ("leaf0", "leaf1")
SPINES = ("spine0", "spine1")
# It keeps summing until it is stopped.
ENDLESS = ("weir", "bench", "allreduce", "-b", "256K", "-e", "256K", "-n", "1000000")


def star(hosts, *, role="switch", jobs=None, **link):
    """Hosts h0, h1, ... around s0. By default one job, "all", has every host."""
    names = [f"h{number}" for number in range(hosts)]
    centre = {"role": role, "memory": "32MiB"} if role == "switch" else {"role": role}
    return {
        "version": 1,
        "nodes": {"s0": centre} | {name: {"role": "host"} for name in names},
        "links": [{"ends": [name, "s0"], **link} for name in names],
        "jobs": {job: {"workers": workers} for job, workers in (jobs or {"all": names}).items()},
    }


def leaf_spine(jobs, uplink_rate="20Mbit"):
    """Hosts h0 to h7 on two leaves, under two spines. `jobs` gives each job's hosts by number."""
    hosts = {f"h{number}": LEAVES[number // 4] for number in range(8)}
    return {
        "version": 1,
        "nodes": {name: {"role": "switch", "memory": "16MiB"} for name in LEAVES + SPINES}
        | {name: {"role": "host"} for name in hosts},
        "links": [{"ends": [host, leaf], "rate": "20Mbit"} for host, leaf in hosts.items()]
        + [{"ends": [leaf, spine], "rate": uplink_rate} for leaf in LEAVES for spine in SPINES],
        "jobs": {job: {"workers": [f"h{host}" for host in on]} for job, on in jobs.items()},
    }


def bench(size="256K", iterations=2):
    counts = ("-n", iterations, "-w", 0)
    return ("weir", "bench", "allreduce", "-b", size, "-e", size, *counts, "--json")


def exact(process):
    """The report of a `bench()`, which must have ended well with every value right."""
    assert process.wait() == 0, process
    report = json.loads(process.stdout)
    (row,) = report["results"]
    assert row["out_of_place"]["wrong"] == row["in_place"]["wrong"] == 0
    return report


def running_job(lab):
    """The one job, if all its ranks use its newest plan."""
    jobs = [job for job in lab.ask_controller("/v1/jobs")["jobs"] if job["state"] == "running"]
    return jobs[0] if jobs and jobs[0]["plan_in_use"] == jobs[0]["plan"] != 0 else None


def trees_in_use(lab):
    job = running_job(lab)
    trees = lab.ask_controller("/v1/trees")["trees"]
    return [tree for tree in trees if job and tree["plan"] == job["plan"]]


def nodes_in_use(lab):
    return {node for tree in trees_in_use(lab) for flow in tree["flows"] for node in flow}


def traces(lab):
    return [*Path("/run").glob(f"*-{lab.name}"), *Path("/run/netns").glob(f"*.{lab.name}.*")]


def is_running(pid):
    return Path(f"/proc/{pid}/ns/net").exists()


def resident_bytes(pid):
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def buffers_in_use(lab, node):
    memory = lab.get(node, "/v1/memory")
    pools = sum(pool["in_use"] for pool in memory["pools"])
    return pools, memory["slot_bytes_reserved"], memory["slot_bytes_in_use"]


class Lab:
    def __init__(self, name, processes):
        self.name = name
        self._processes = processes

    def _named(self, env):
        return {"WEIR_LAB": self.name} | (env or {})

    def command(self, *words, env=None, **options):
        return self._processes.run("weir", "lab", *words, env=self._named(env), **options)

    def start(self, *words, env=None):
        return self._processes.spawn("weir", "lab", *words, env=self._named(env))

    def exec(self, node, *command, **options):
        return self.command("exec", node, "--", *command, **options)

    def start_job(self, job, *command, env=None):
        return self.start("run", job, "--", *command, env=env)

    def status(self):
        return json.loads(self.command("status", "--json").stdout)

    def address(self, node):
        return self.command("addr", node).stdout.strip()

    def get(self, node, route):
        return management_get(self.status()["nodes"][node]["switch"]["management"], route)

    def ask_controller(self, route):
        return management_get(self.status()["controller"]["management"], route)

    def restart_controller(self):
        self.command("kill", "controller")
        command = ("weir", "controller", "-c", self.status()["controller"]["config"])
        self.start("exec", "controller", "--", *command).wait_for("is ready")

    def jobs(self, node):
        """Those that run on a node's switch and have summed something, by name."""
        jobs = self.get(node, "/v1/jobs")["jobs"]
        return {job["name"]: job for job in jobs if job["state"] == "running" and job["bytes_in"]}

    def bytes_summed(self, node):
        return self.get(node, "/v1/jobs")["totals"]["bytes_in"]

    def port_counts(self, node, counter):
        return [port[counter] for port in self.get(node, "/v1/ports/all/stats")["ports"]]

    def ping(self, source, target, *options):
        self.exec(source, "ping", "-c", "1", "-i", "0.2", "-w", "60", *options, target)

    def cannot_ping(self, source, target, *options):
        tried = self.exec(source, "ping", "-c", "1", "-W", "0.5", *options, target, status=None)
        return tried.returncode != 0

    def start_iperf(self, source, target, *options):
        server = self.start("exec", target, "--", "iperf3", "--server", "--one-off", "--forceflush")
        server.wait_for("listening")
        return self.start("exec", source, "--", "iperf3", "--client", target, "--json", *options)


def received(iperf):
    """The receiver's totals of a `start_iperf()`."""
    assert iperf.wait() == 0, iperf
    report = json.loads(iperf.stdout)
    assert "error" not in report, report
    return report["end"]["sum_received"]
