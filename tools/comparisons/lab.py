"""A lab for the length of a comparison."""

import json
import os
import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import NamedTemporaryFile
from typing import Any

from tools.comparisons.commands import WEIR, output_of
from tools.comparisons.model import ComparisonError

_numbers = count()


def management_get(socket_path: str, route: str) -> Any:
    """The JSON that a switch's API gives for a route."""
    with closing(HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(60)
        connection.sock.connect(socket_path)
        connection.request("GET", route)
        response = connection.getresponse()
        body = response.read().decode()
    if response.status != HTTPStatus.OK:
        raise ComparisonError(f"{route} gave status {response.status}: {body}")
    return json.loads(body)


@dataclass(frozen=True)
class Lab:
    name: str
    status: Mapping[str, Any]

    def launcher(self, job: str) -> list[object]:
        """The start of a command that runs a rank on each of the job's workers."""
        return ["env", "WEIR_SWITCH=", WEIR, "lab", "run", job, "--name", self.name, "--"]

    def run(self, job: str, *command: object, env: Mapping[str, str] | None = None) -> str:
        """The standard output of the job's ranks."""
        return output_of(*self.launcher(job), *command, env=env)

    def on(self, node: str) -> list[object]:
        """The start of a command that runs on the node."""
        return [WEIR, "lab", "exec", node, "--name", self.name, "--"]

    def exec(self, node: str, *command: object) -> str:
        return output_of(*self.on(node), *command)

    def use_cubic(self, hosts: Iterable[str]) -> None:
        """Selects CUBIC, Linux's usual default, since a ring is slower under BBR."""
        for host in hosts:
            route = self.exec(host, "ip", "route", "show", "dev", "eth0").split()
            self.exec(host, "ip", "route", "change", *route, "dev", "eth0", "congctl", "cubic")

    def change(self, *words: object) -> None:
        """Runs `weir lab link` or `weir lab kill`."""
        output_of(WEIR, "lab", *words, "--name", self.name)

    def get(self, node: str, route: str) -> Any:
        return management_get(self.status["nodes"][node]["switch"]["management"], route)

    def ask_controller(self, route: str) -> Any:
        return management_get(self.status["controller"]["management"], route)

    @contextmanager
    def new_controller(self, *arguments: object) -> Iterator[None]:
        """Runs a controller in place of the lab's."""
        output_of(WEIR, "lab", "kill", "controller", "--name", self.name)
        config = self.status["controller"]["config"]
        command = [*self.on("controller"), WEIR, "controller", "-c", config, *arguments]
        with Popen([str(word) for word in command], stderr=PIPE, text=True) as process:
            try:
                if not any("is ready" in line for line in process.stderr or ()):
                    raise ComparisonError("the controller did not start")
                yield
            finally:
                process.terminate()


@contextmanager
def lab_of(fabric: Path | Mapping[str, Any], *options: object) -> Iterator[Lab]:
    """`fabric` is a fabric file, or what one would hold."""
    name = f"compare-{os.getpid()}-{next(_numbers)}"
    try:
        with NamedTemporaryFile("w") as file:
            if not isinstance(fabric, Path):
                json.dump(fabric, file)
                file.flush()
                fabric = Path(file.name)
            status = output_of(WEIR, "lab", "up", fabric, "--name", name, "--json", *options)
        yield Lab(name, json.loads(status))
    finally:
        output_of(WEIR, "lab", "down", "--name", name)
