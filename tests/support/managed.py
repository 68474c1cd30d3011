"""A real switch as its operator sees it, and jobs that a test steps through it."""

import http.client
import itertools
import json
import socket
import subprocess
from types import SimpleNamespace

from tests.support.process import DEADLINE, wait_until

_numbers = itertools.count()


def connect(address):
    """To the path of a Unix socket, or to (host, port)."""
    connection = socket.socket(socket.AF_INET if isinstance(address, tuple) else socket.AF_UNIX)
    connection.settimeout(DEADLINE)
    connection.connect(address if isinstance(address, tuple) else str(address))
    return connection


def request(address, method, path, body=None, headers=None):
    client = http.client.HTTPConnection("localhost")
    with connect(address) as client.sock:
        sent = json.dumps(body) if isinstance(body, dict) else body
        client.request(method, path, sent, headers or {})
        response = client.getresponse()
        text = response.read().decode()
    is_json = response.getheader("Content-Type") == "application/json"
    data = json.loads(text) if is_json else None
    return SimpleNamespace(status=response.status, headers=response.headers, text=text, json=data)


class Job:
    def __init__(self, ranks):
        self.ranks = ranks
        self._sums = 0

    def joined(self):
        for rank in self.ranks:
            rank.wait_for("joined")
        return self

    def tell(self, order, ranks=None):
        for rank in self.ranks if ranks is None else ranks:
            rank.popen.stdin.write(order.encode())

    def sum(self):
        self.tell("s")
        self._sums += 1
        for rank in self.ranks:
            rank.wait_for(f"summed {self._sums}$")
        return self

    def finish(self):
        for rank in self.ranks:
            rank.popen.stdin.close()
        assert [rank.wait() for rank in self.ranks] == [0] * len(self.ranks), self.ranks

    def errors(self):
        assert [rank.wait() for rank in self.ranks] == [1] * len(self.ranks), self.ranks
        return [rank.stderr for rank in self.ranks]


class Managed:
    """Has the ports "udp", "m0" and "m1", unless `settings` has others."""

    def __init__(self, processes, folder, rank_program, **settings):
        number = next(_numbers)
        self._processes = processes
        self._rank_program = rank_program
        self.socket = folder / f"api{number}.sock"
        self.memif = folder / f"memif{number}.sock"
        self.file = folder / f"switch{number}.json"
        self.env = {"RUNTIME_DIRECTORY": folder}
        memifs = {f"m{id}": {"memif": {"socket": str(self.memif), "id": id}} for id in range(2)}
        config = {
            "version": 1,
            "name": f"test{number}",
            "hugepages": "off",
            "ports": {"udp": {"socket": "127.0.0.1:0"}} | memifs,
        } | settings
        config["management"] = {"socket": str(self.socket)} | settings.get("management", {})
        self.file.write_text(json.dumps(config))

    def start(self):
        self.process = self._processes.spawn("weir", "switch", "-c", self.file, env=self.env)
        self.process.wait_for(r"\bready\b.*\n")
        return self

    @property
    def address(self):
        return self.get("/v1/ports/udp")["ports"][0]["device"]

    @property
    def tcp(self):
        found = self.process.wait_for(r"http://([\d.]+):(\d+)")
        return found[1], int(found[2])

    def request(self, *arguments, **options):
        return request(self.socket, *arguments, **options)

    def get(self, path):
        response = self.request("GET", path)
        assert response.status == 200, response
        return response.json

    def jobs(self, state="running"):
        return [job for job in self.get("/v1/jobs/all")["jobs"] if job["state"] == state]

    def wait_for_no_jobs(self):
        wait_until(lambda: not self.jobs(), "the jobs to end")

    def cli(self, *arguments, **options):
        return self._processes.run("weir", "cli", "--switch", self.socket, *arguments, **options)

    def do(self, *commands, **options):
        """What the commands print, on either stream."""
        arguments = itertools.chain.from_iterable(("-c", command) for command in commands)
        return self.cli(*arguments, **options).output

    def start_job(self, name="job", *, world=2, ranks=None, memif=False, **env):
        env = {"WEIR_SWITCH": self.address, "WEIR_JOB": name, "WEIR_WORLD_SIZE": world} | env
        if memif:
            env |= {"WEIR_TRANSPORT": "dpdk"}

        def start(rank):
            own = {"WEIR_RANK": rank, "WEIR_MEMIF": f"{self.memif}#{rank}" if memif else None}
            return self._processes.spawn(
                self._rank_program, env=env | own, stdin=subprocess.PIPE, bufsize=0
            )

        return Job([start(rank) for rank in (range(world) if ranks is None else ranks)])
