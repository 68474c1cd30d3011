"""The shell, attached to a real switch and inside one."""

import json
import os
import re
import select
import shlex
import signal
import termios
import time

import pytest

from tests.support.process import DEADLINE, wait_until
from tests.support.tree import TOP


def mtus(switch):
    return [port["mtu"] for port in switch.get("/v1/ports")["ports"]]


def test_every_show_command_works_in_text_and_json(managed):
    switch = managed().start()
    switch.start_job().joined().sum()
    forms = re.findall(r"^  (show .*?)(?:  |$)", switch.do("help"), re.MULTILINE)
    assert len(forms) > 15
    commands = [re.sub("PORT|QUEUE", "0", re.sub("PORTS|JOBS", "all", form)) for form in forms]
    for command in commands:
        assert switch.do(command).strip(), command
    answers = switch.cli("--json", input="\n".join(commands)).stdout.splitlines()
    assert len([json.loads(answer) for answer in answers]) == len(commands)


def test_the_manual_has_every_command(managed):
    manual = (TOP / "docs/management.md").read_text()
    forms = re.findall(r"^  (\S.*?)(?:  |$)", managed().start().do("help"), re.MULTILINE)
    assert len(forms) > 30
    assert [form for form in forms if f"`{form}`" not in manual] == []


def test_port_statistics_read_as_in_testpmd(managed):
    switch = managed().start()
    switch.start_job(memif=True).joined().sum().finish()
    (counts,) = switch.get("/v1/ports/m1/stats")["ports"]
    assert counts["rx_bytes"] > 4 * 30000
    shown = switch.do("show port stats m1", "show port stats 2")
    assert shown.count("# NIC statistics for port 2 (m1) #") == 2
    assert shown.count("Throughput (since last show)") == 1
    assert re.search(
        rf"RX-packets: {counts['rx_packets']} .* RX-bytes: +{counts['rx_bytes']}\n", shown
    )

    assert switch.do("clear port stats all").count("cleared") == 3
    assert switch.do("show port stats all").count("RX-packets: 0 ") == 3


def test_shown_config_loads_again_with_its_changes(managed, run, tmp_path):
    switch = managed().start()
    switch.do("port config mtu m0 4200", "port config rate m1 '25 Gb/s'")
    switch.do("port config limit m1 8MiB", "port config ecn m1 100KB 400KB 10%")
    (tmp_path / "saved.yaml").write_text(switch.do("show config"))
    checked = run("weir", "switch", "-c", tmp_path / "saved.yaml", "--check", "--json")
    ports = json.loads(checked.stdout)["ports"]
    assert ports["m0"]["mtu"] == 4200
    ecn = {"kmin": "100kB", "kmax": "400kB", "pmax": "10%"}
    assert (
        json.dumps(ports["m1"]["queue"]).lower()
        == json.dumps({"rate": "25Gbit", "limit": "8MiB", "ecn": ecn}).lower()
    )


def test_tables_change(managed, runtime_dir):
    def memif(id):
        return {"memif": {"socket": str(runtime_dir / "tables.sock"), "id": id}}

    ports = {
        "down": memif(0) | {"mode": "bridge"},
        "up": memif(1) | {"mode": "routed", "address": "10.0.0.1/24"},
    }
    switch = managed(ports=ports).start()
    shown = ("show macs", "show routes", "show neighbours")
    rows = (
        r"1 +02:00:00:00:00:07 +down +yes",
        r"10\.9\.0\.0/16 +10\.0\.0\.2,10\.0\.0\.3",
        r"10\.0\.0\.7 +02:00:00:00:00:08 +up +yes",
    )
    switch.do(
        "mac add 02:00:00:00:00:07 vlan 1 port down",
        "route add 10.9.0.0/16 via 10.0.0.2 10.0.0.3",
        "neighbor add 10.0.0.7 02:00:00:00:00:08",
        "clear macs",
    )
    text = switch.do(*shown)
    assert all(re.search(row, text) for row in rows), text
    assert "192.0.2.1" in switch.do("route add default via 192.0.2.1", status=1)

    switch.do("mac del 02:00:00:00:00:07 vlan 1", "route del 10.9.0.0/16", "neighbour del 10.0.0.7")
    text = switch.do(*shown)
    assert not any(re.search(row, text) for row in rows), text


def test_exit_statuses(managed):
    switch = managed().start()
    # A mistake anywhere runs nothing.
    assert "did you mean 'stats'?" in switch.do(
        "port config mtu 0 2000", "show port stast 0", status=2
    )
    assert mtus(switch) == [9000, 9000, 9000]
    # A refusal ends the run where it is.
    commands = [f"port config mtu {port} 2000" for port in ("0", "m7", "2")]
    assert "there is no port 'm7'" in switch.do(*commands, status=1)
    assert mtus(switch) == [2000, 9000, 9000]
    # Piped lines go on, as in sh.
    piped = switch.cli(
        input="nonsense\nport config mtu 1 3000\nquit\nport config mtu 2 3000", status=2
    )
    assert piped.stdout == ""
    assert mtus(switch) == [2000, 3000, 9000]


SCRIPT = '# Jumbo frames off\n\nPORT Config MTU\tUDP 1500   # é\n  load "more files/rest.txt"'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_scripts_as_people_save_them(managed, tmp_path, encoding):
    switch = managed().start()
    (tmp_path / "more files").mkdir()
    (tmp_path / "more files/rest.txt").write_text("port\u00a0config mtu \u201cm0\u201d 4000\r")
    (tmp_path / "main.txt").write_text(SCRIPT, encoding=encoding, newline="\r\n")
    switch.cli("-f", tmp_path / "main.txt")
    assert mtus(switch) == [1500, 4000, 9000]


def test_a_bad_script_is_located_and_runs_nothing(managed, tmp_path):
    switch = managed().start()
    script = tmp_path / "script"
    for last_line, status, cause in (
        ("port config mtu 1 huge", 2, f"{script}:2: Bad arguments: MTU: 'huge'"),
        ("load script", 2, "does one load itself?"),
        ("load absent", 1, f"cannot read {tmp_path}/absent"),
        ("#" * (1 << 20), 1, "limit of 1MiB"),
    ):
        script.write_text(f"port config mtu 0 2000\n{last_line}\n")
        assert cause in switch.cli("-f", script, status=status).stderr
    assert mtus(switch) == [9000, 9000, 9000]


def test_finding_the_switch(managed, spawn, run, runtime_dir):
    # Root's switches share one folder with the machine's own, so root tests as nobody.
    user = []
    if os.geteuid() == 0:
        os.chown(runtime_dir, 65534, 65534)
        user = shlex.split(
            "setpriv --reuid=65534 --regid=65534 --clear-groups"
            " --inh-caps=+dac_override --ambient-caps=+dac_override"
        )

    def start(name):
        file = managed(name=name).file
        config = json.loads(file.read_text())
        del config["management"]
        file.write_text(json.dumps(config))
        process = spawn(*user, "weir", "switch", "-c", file)
        process.wait_for(r"\bready\b")
        return process

    def found(*arguments, **options):
        return run(*user, "weir", "cli", "-c", "show switch", *arguments, **options).output

    assert f"no switch has a socket in {runtime_dir}/weir" in found(status=1)
    first = start("first")
    assert (runtime_dir / "weir").stat().st_mode & 0o777 == 0o700
    assert "Name: first" in found()
    start("second")
    assert "--switch: first second" in found(status=2)
    assert "Name: second" in found(env={"WEIR_MANAGEMENT": "second"})
    assert "Name: first" in found("--switch", "first", env={"WEIR_MANAGEMENT": "second"})
    assert "http://HOST:PORT" in found("--switch", "https://127.0.0.1", status=2)
    first.send_signal(signal.SIGKILL)
    first.wait()
    assert "Name: second" in found()


class Terminal:
    def __init__(self, spawn, *command, env, streams=">&0"):
        self._master, self._slave = os.openpty()
        self._unread = ""
        self._settings = termios.tcgetattr(self._slave)
        redirected = ("sh", "-c", f'exec "$@" {streams}', "sh", *command)
        self.process = spawn(*redirected, stdin=self._slave, env=env)
        self.expect("weir> ")

    def expect(self, pattern):
        deadline = time.monotonic() + DEADLINE
        while not (match := re.search(pattern, self._unread, re.DOTALL)):
            assert time.monotonic() < deadline, (
                f"no {pattern!r} in {self._unread!r}: {self.process}"
            )
            if select.select([self._master], [], [], 0.1)[0]:
                self._unread += os.read(self._master, 65536).decode()
        self._unread = self._unread[match.end() :]

    def type(self, keys, expected=""):
        os.write(self._master, keys.encode())
        self.expect(expected)

    def ends_with(self, status):
        assert self.process.wait() == status, self.process
        assert termios.tcgetattr(self._slave) == self._settings
        os.close(self._master)
        os.close(self._slave)


@pytest.fixture
def terminal(spawn, tmp_path):
    def open_terminal(*command, env=None, **options):
        return Terminal(spawn, *command, env={"XDG_STATE_HOME": tmp_path} | (env or {}), **options)

    return open_terminal


def test_completion_help_and_history(managed, terminal, tmp_path):
    switch = managed().start()
    switch.start_job("resnet").joined()
    (tmp_path / "script.txt").write_text("show cores")
    shell = terminal("weir", "cli", "--switch", switch.socket)
    shell.type("sh\tpo\tst\tu\t\r", r"show .*port .*stats .*udp .*NIC statistics for port 0")
    shell.type("show job r\t\r", r"Job \d+ \(resnet\)")
    shell.type(f"load {tmp_path}/scr\t\r", "Sleeps")
    shell.type("port config \t", r" ecn\s+limit\s+mtu\s+rate\s.*weir> port config ")
    shell.type("m?", "port config mtu PORT MTU: Set the MTU")
    shell.type("\x03stpo\r")
    shell.process.wait_for("did you mean 'stop'")
    shell.type("how switch\x01s\r", "Forwarding: yes")
    shell.type("\x1b[A\r", "Forwarding: yes")
    shell.type("\x04")
    shell.ends_with(0)

    again = terminal("weir", "cli", "--switch", switch.socket)
    again.type("\x1b[A\r", "Forwarding: yes")
    again.process.send_signal(signal.SIGTERM)
    again.ends_with(0)
    assert switch.process.returncode is None


@pytest.mark.parametrize("ending", ["quit\r", "\x04", "drain\r", signal.SIGTERM])
def test_the_shell_inside_a_switch_ends_with_it(managed, terminal, ending):
    switch = managed()
    shell = terminal("weir", "switch", "-c", switch.file, "-i", env=switch.env)
    shell.type("stop\r")
    wait_until(lambda: not switch.get("/v1/switch")["forwarding"], "forwarding to stop")
    shell.type("start\rshow switch\r", "Forwarding: yes")
    if ending == signal.SIGTERM:
        shell.process.send_signal(ending)
    else:
        shell.type(ending)
    shell.ends_with(0)
    assert not switch.socket.exists()


def test_a_log_line_goes_above_what_is_being_typed(managed, terminal):
    switch = managed()
    shell = terminal("weir", "switch", "-c", switch.file, "-i", env=switch.env, streams=">&0 2>&0")
    shell.type("show sw", "show sw")
    shell.process.send_signal(signal.SIGHUP)
    shell.expect(r"\r\x1b\[K[^\n]*info: reloaded[^\n]*\n[^\n]*weir> show sw")
    shell.type("itch\r", "Forwarding: yes")
    shell.type("quit\r")
    shell.ends_with(0)


def test_a_switch_with_no_socket_takes_piped_commands(managed, run):
    switch = managed(management={"socket": "off"})
    command = ("weir", "switch", "-c", switch.file, "-i")
    shown = run(*command, input="port config mtu m0 2345\nshow port info m0\n", env=switch.env)
    assert "MTU: 2345" in shown.stdout
    assert "no port" in run(*command, input="show port info 9", env=switch.env, status=1).stderr
