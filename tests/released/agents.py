"""Agents of three hosts on loopback, and their state files."""

import json
import time
from pathlib import Path

from tests.support.process import free_udp_port

HOSTS = ["h0", "h1", "h2"]


class Agents:
    def __init__(self, processes, folder):
        self._processes = processes
        self._env = None
        self.state = folder / "state"
        self.state.mkdir()
        self.file = folder / "agents.json"
        port = free_udp_port()
        hosts = {
            host: {"role": "host", "gpus": 4, "cpus": 16, "address": f"127.0.0.{number}"}
            for number, host in enumerate(HOSTS, start=1)
        }
        fabric = {
            "version": 1,
            "nodes": {"s0": {"role": "switch", "memory": "64MiB"}} | hosts,
            "links": [{"ends": [host, "s0"], "rate": "10Gbit"} for host in HOSTS],
            "agents": {"port": port, "token": "secret"},
        }
        self.file.write_text(json.dumps(fabric))

    def set_clock(self, time_of_day):
        """Gives the agents and their clients that time, so that recorded leases are still valid."""
        libraries = list(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
        assert libraries, "libfaketime is missing: run tools/check released"
        self._env = {
            "LD_PRELOAD": libraries[0],
            "FAKETIME": f"{round(time_of_day - time.time()):+}",
            "FAKETIME_DONT_FAKE_MONOTONIC": 1,
        }

    def start(self):
        command = ["weir", "agent", "--config", self.file, "--state", self.state, "--round", "20ms"]
        self.running = [
            self._processes.spawn(*command, "--host", host, env=self._env) for host in HOSTS
        ]
        for agent in self.running:
            agent.wait_for("is ready")
        return self

    def submit(self, words, status=0):
        command = ["weir", "submit", "--config", self.file, *words.split()]
        return self._processes.run(*command, status=status, env=self._env)

    def jobs(self):
        """What a restart must keep of each job, by name."""
        jobs = json.loads(self.submit("--list --json").stdout)["jobs"]
        changing = ("seconds_left", "reason")
        return {job["name"]: {key: job[key] for key in job if key not in changing} for job in jobs}
