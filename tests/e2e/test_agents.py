"""`weir agent` and `weir submit`, on loopback."""

import json
import signal

import pytest

from tests.support.process import free_udp_port, wait_until

HOSTS = ["h0", "h1", "h2"]


class Agents:
    """Three hosts with 4 GPUs each, on one switch."""

    def __init__(self, processes, folder):
        self._processes, self.folder = processes, folder
        port = free_udp_port()
        hosts = {
            host: {"role": "host", "gpus": 4, "cpus": 16, "address": f"127.0.0.{number}"}
            for number, host in enumerate(HOSTS, start=1)
        }
        self.fabric = {
            "version": 1,
            "nodes": {"s0": {"role": "switch", "memory": "64MiB"}} | hosts,
            "links": [{"ends": [host, "s0"], "rate": "10Gbit"} for host in HOSTS],
            "agents": {"port": port, "token": "secret"},
        }
        self.file = self.write("fabric.json")
        self.running = {}

    def write(self, name, **changes):
        (self.folder / name).write_text(json.dumps(self.fabric | changes))
        return self.folder / name

    def command(self, host, file=None):
        return ("weir", "agent", "-c", file or self.file, "--host", host, "--state", self.folder)

    def start(self, *hosts):
        self.running |= {host: self._processes.spawn(*self.command(host)) for host in hosts}
        for host in hosts:
            self.running[host].wait_for("is ready")

    def kill(self, *hosts):
        for host in hosts:
            self.running[host].send_signal(signal.SIGKILL)
            self.running[host].wait()

    def submit(self, words, status=0, file=None):
        command = ("weir", "submit", "-c", file or self.file, *words.split())
        return self._processes.run(*command, status=status)

    def spawn_submit(self, words):
        return self._processes.spawn("weir", "submit", "-c", self.file, *words.split())

    def place(self, words):
        return json.loads(self.submit(f"{words} --wait 60s --json").stdout)

    def jobs(self):
        listed = json.loads(self.submit("--list --json").stdout)["jobs"]
        return {job["name"]: job for job in listed}


@pytest.fixture
def idle(processes, tmp_path):
    return Agents(processes, tmp_path)


@pytest.fixture
def agents(idle):
    idle.start(*HOSTS)
    return idle


def workers(job):
    return {host["name"]: host["workers"] for host in job["hosts"]}


def test_a_placement_serves_the_planner_mpirun_and_torchrun(agents, run):
    job = agents.place("train -n 6 --cpus 2 --rate 4Gbit --agent h2")
    (first, second) = job["hosts"]
    assert (first["workers"], second["workers"]) == (4, 2)
    assert (job["agent"], job["rate_bps"], job["aggregators"]) == ("h2", 4e9, ["s0"])

    hostfile = agents.submit("train --list --format hostfile").stdout
    assert hostfile == f"{first['address']} slots=4\n{second['address']} slots=2\n"
    lines = agents.submit("train --list --format torchrun").stdout.splitlines()
    assert lines[1] == f"{second['address']} {second['torchrun']}"
    start = f"--nnodes 2 --node-rank 1 --nproc-per-node 2 --master-addr {first['address']} "
    assert second["torchrun"].startswith(start)

    planned = agents.folder / "planned.yaml"
    text = "".join(f"{key}: {json.dumps(value)}\n" for key, value in agents.fabric.items())
    planned.write_text(f"{text}jobs:\n{agents.submit('--list --format fabric').stdout}")
    (tree,) = json.loads(run("weir", "plan", planned, "--json").stdout)["jobs"]["train"]["trees"]
    assert {flow[0] for flow in tree["flows"]} == set(workers(job))
    # A job in the file does not make it another fabric.
    assert "train: placed for 24 h" in agents.submit("--list", file=planned).stdout


def test_a_job_queues_with_its_reason_until_a_release_or_the_end_of_a_term(agents):
    agents.place("first -n 3 --per-host 1 --rate 8Gbit")
    narrow = agents.submit("second -n 2 --per-host 1 --rate 8Gbit --for 1s", status=1)
    assert "leaves it 2 Gbit/s, and it needs 6 Gbit/s" in narrow.stderr
    assert not narrow.stdout
    large = agents.spawn_submit("third -n 12 --wait 100s --agent h1")
    large.wait_for("CPUs and GPUs for 9 of its 12 workers")
    agents.submit("first --release")
    assert large.wait() == 0
    agents.submit("third --release")
    wait_until(lambda: not agents.jobs(), "the second job to run out")
    assert "job 'second' ends: its term is over" in agents.running["h0"].stderr


def test_concurrent_submissions_share_no_gpu(agents):
    submissions = [
        agents.spawn_submit(f"on-{host} -n 4 --agent {host} --wait 100s --json") for host in HOSTS
    ]
    taken = dict.fromkeys(HOSTS, 0)
    for submission in submissions:
        assert submission.wait() == 0, submission
        for host, count in workers(json.loads(submission.stdout)).items():
            taken[host] += count
    assert taken == dict.fromkeys(HOSTS, 4)


def test_leases_and_the_queue_outlive_their_agents(agents):
    before = agents.place("kept -n 10 --agent h0 --for 1h")
    agents.submit("waits -n 3 --agent h1", status=1)
    agents.kill(*HOSTS)
    agents.start(*HOSTS)
    renewed = agents.place("kept -n 10 --for 2h")
    assert renewed["hosts"] == before["hosts"]
    assert renewed["seconds_left"] > 3600
    assert "exists with other options" in agents.submit("kept -n 2", status=1).stderr
    assert agents.jobs()["waits"]["state"] == "queued"

    # The owners let go with its origin dead, and the origin learns of it when it is back.
    agents.kill("h0")
    assert "agent 'h0' does not answer" in agents.submit("kept --release").stderr
    assert "h0" not in workers(agents.place("waits -n 3"))
    agents.start("h0")
    agents.running["h0"].wait_for("job 'kept' ends: it was released")


def test_another_token_is_not_heard(agents):
    stranger = agents.write("other.json", agents=agents.fabric["agents"] | {"token": "other"})
    assert "no agent answers" in agents.submit("job -n 1", status=1, file=stranger).stderr
    agents.running["h0"].wait_for("signed with another token")
    assert not agents.jobs()


def test_an_agent_does_not_start_on_promises_that_it_cannot_read(agents, run):
    agents.place("job -n 12")
    assert "Address already in use" in run(*agents.command("h0"), status=1).stderr
    assert agents.running["h0"].stop() == 0
    smaller = agents.write("smaller.json", links=agents.fabric["links"] * 2)
    assert "other nodes or links" in run(*agents.command("h0", smaller), status=1).stderr
    state = agents.folder / "h0.leases"
    state.write_bytes(state.read_bytes()[:-1])
    assert "h0.leases is damaged" in run(*agents.command("h0"), status=1).stderr


def test_wrong_calls_name_their_cause(agents, run):
    for words, status, cause in [
        ("job", 2, "give the number of workers"),
        ("job -n 1025", 2, "from 1 to 1024"),
        ("a/b -n 1", 2, "is not a name"),
        ("job -n 1 --policy packng", 2, "did you mean 'packing'"),
        ("job -n 1 --rate 1G --min-rate 2G", 2, "at most --rate"),
        ("job -n 1 --agent s0", 1, "'s0' has no agent"),
        ("job -n 13", 1, "can never fit"),
        ("job -n 5 --min-rate 11Gbit", 1, "too few hosts have a link of 11 Gbit/s"),
        ("job --release", 1, "no job is called 'job'"),
    ]:
        assert cause in agents.submit(words, status=status).stderr
    tokenless = agents.write("tokenless.json", agents={})
    assert "token_file" in run(*agents.command("h0", tokenless), status=1).stderr
