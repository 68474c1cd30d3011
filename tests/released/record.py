"""Records a release's interface from a build of it, into tests/released/recorded/.

Usage: python -m tests.released.record COMMIT BUILD_FOLDER

COMMIT must be in commits.txt.
"""

import contextlib
import functools
import json
import os
import socketserver
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from tests.released.agents import Agents
from tests.released.fabric import Fabric
from tests.released.observe import OBSERVATIONS, Setup
from tests.released.releases import RELEASES
from tests.support.process import Processes


def versions(setup):
    switch = setup.managed().start().get("/v1/switch")
    return {key: switch[key] for key in ("version", "wire_version")}


def agent_state(setup):
    """The files of agents that have a placed and a queued job, with the time of day."""
    agents = Agents(setup.processes, setup.folder).start()
    agents.submit("placed -n 10 --cpus 1.5 --rate 3Gbit --agent h0 --wait 60s")
    agents.submit("queued -n 3 --per-host 1 --rate 2Gbit --agent h1", status=1)
    jobs = agents.jobs()
    for agent in agents.running:
        agent.stop()
    files = {path.name: path.read_bytes().hex() for path in sorted(agents.state.iterdir())}
    return {"time": int(time.time()), "jobs": jobs} | files


@contextlib.contextmanager
def proxy(path, switch, on_install):
    """Passes API requests from the socket at `path` on to the switch."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if (self.command, self.path) == ("POST", "/v1/trees"):
                on_install(json.loads(body))
            response = switch.request(self.command, self.path, body)
            self.send_response_only(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.text.encode())

        do_GET = do_POST = do_PUT = do_DELETE = relay

    with socketserver.ThreadingUnixStreamServer(str(path), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield path
        finally:
            server.shutdown()


def installed_tree(setup):
    """The bodies of the controller's POST /v1/trees for a job of one tree, by switch."""
    bodies = {}
    with Fabric(setup.processes, setup.folder, setup.managed) as fabric:
        for name, switch in fabric.switches.items():
            path = setup.folder / f"{name}-proxy.sock"
            keep = functools.partial(bodies.setdefault, name)
            fabric.management[name] = fabric.enter_context(proxy(path, switch, keep))
        fabric.start_controller().start_job().joined().sum().finish()
        fabric.controller.stop()
    return bodies


def save(path, recording):
    """Writes one entry a line, which keeps the files short and their diffs readable."""
    entries = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in recording.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{\n" + ",\n".join(entries) + "\n}\n")


def main(commit, build):
    known = [release for release in RELEASES if release.commit.startswith(commit)]
    if len(known) != 1 or not (build / "tools/weir/weir").exists():
        sys.exit(__doc__)
    (release,) = known
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("WEIR_")
    }
    environment["PATH"] = f"{build / 'tools/weir'}:{environment['PATH']}"
    environment["LD_LIBRARY_PATH"] = build / "nic"
    for observe in [*OBSERVATIONS, versions, agent_state, installed_tree]:
        with (
            tempfile.TemporaryDirectory(prefix="weir-") as name,
            Processes(environment | {"XDG_RUNTIME_DIR": name}) as processes,
        ):
            rank = Path(name, "rank")
            source = release.source / "tests/support/prompted_rank.c"
            paths = [f"-I{release.folder}/include", f"-L{build}/nic"]
            processes.run("cc", source, "-o", rank, *paths, "-lweir")
            path = release.recording_path(observe.__name__)
            save(path, observe(Setup(processes, Path(name), release, rank)))
            print(f"wrote {path}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]).resolve())
