"""`weir switch` as a process: how it starts, idles and stops, and the ports that need no root."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.process import wait_until

UDP = {"udp": {"socket": "127.0.0.1:0"}}
ENDLESS = ("-b", "1M", "-e", "1M", "-n", "1000000")


def switch_file(ports, **settings):
    return json.dumps({"version": 1, "name": f"test{os.getpid()}", "ports": ports} | settings)


def memif_ports(path, count, **settings):
    return {f"m{n}": {"memif": {"socket": str(path), "id": n}} | settings for n in range(count)}


def udp_address(switch):
    return switch.wait_for(r"UDP (\S+:\d+)")[1]


def last_counters(switch):
    assert switch.stop() == 0, switch
    return json.loads(switch.stdout)


@pytest.fixture
def start_ranks(spawn):
    def start(address, transports, *options, memif=""):
        shared = {"WEIR_SWITCH": address, "WEIR_WORLD_SIZE": len(transports), "WEIR_TIMEOUT": 100}
        return [
            spawn(
                *("weir", "bench", "allreduce", *options),
                env=shared
                | {"WEIR_RANK": rank, "WEIR_TRANSPORT": transport, "WEIR_MEMIF": f"{memif}#{rank}"},
            )
            for rank, transport in enumerate(transports)
        ]

    return start


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_ordinary_user_runs_it_and_it_leaves_nothing(
    spawn, no_root, tmp_path, runtime_dir, number
):
    path = tmp_path / "switch.yaml"
    path.write_text(switch_file(UDP | memif_ports(runtime_dir / "memif", 2)))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{runtime_dir}")
        manager.settimeout(120)
        notify = {"NOTIFY_SOCKET": f"@{runtime_dir}"}
        switch = spawn(*no_root, "weir", "switch", "-c", path, env=notify)
        assert manager.recv(100) == b"READY=1"
    assert list(runtime_dir.glob("dpdk/*/dpdk_telemetry.v2"))
    switch.send_signal(number)
    assert switch.wait() == 0, switch
    assert switch.stderr.count("ready") == 1
    assert switch.stderr.count("ordinary memory") <= 1
    assert "EAL" not in switch.stderr
    assert "drops: none" in switch.stdout
    assert [left.name for left in runtime_dir.rglob("*")] in ([], ["weir"])


@pytest.mark.parametrize(
    ("config", "arguments", "words"),
    [
        (switch_file({}), (), "port"),
        (switch_file({"p": {"device": "net_nonesuch0"}}), (), "port p: .*net_nonesuch0"),
        (switch_file({"p": {"interface": "nonesuch0"}}), (), "no interface 'nonesuch0'"),
        (switch_file({"p": {"interface": "lo"}}), (), "CAP_NET_RAW"),
        (switch_file(memif_ports("/nonesuch/memif", 1)), (), "/nonesuch/memif: No such file"),
        (switch_file(UDP, cores=[1023]), (), "CPU 1023"),
        (switch_file(UDP, hugepages="on", aggregation={"memory": "60GiB"}), (), "vm.nr_hugepages"),
        (switch_file(UDP), ("--", "--nonesuch"), "DPDK did not start .*--nonesuch"),
    ],
)
def test_what_cannot_start_says_why(run, no_root, tmp_path, config, arguments, words):
    path = tmp_path / "switch.yaml"
    path.write_text(config)
    failed = run(*no_root, "weir", "switch", "-c", path, *arguments, status=1)
    assert re.search(words, failed.stderr), failed


def test_a_socket_in_use_is_refused_and_a_stale_one_taken(start_switch, run, tmp_path, runtime_dir):
    ports = memif_ports(runtime_dir / "memif", 1)
    quiet = {"socket": "off", "telemetry": "off"}
    first = start_switch(switch_file(ports, management=quiet))
    assert "in use" in run("weir", "switch", "-c", tmp_path / "switch0.yaml", status=1).stderr
    first.send_signal(signal.SIGKILL)
    first.wait()
    start_switch(switch_file(ports, management=quiet))


def test_eal_arguments_win(start_switch):
    cpu = max(os.sched_getaffinity(0))
    switch = start_switch(switch_file(UDP, cores=3), "--", f"--lcores=0@{cpu}", "--no-huge")
    tasks = Path(f"/proc/{switch.pid}/task").iterdir()
    cores = [task for task in tasks if "weir-core" in (task / "comm").read_text()]
    assert [os.sched_getaffinity(int(core.name)) for core in cores] == [{cpu}]


@pytest.mark.parametrize("polled", [{}, {"ring": {"device": "net_ring0"}}], ids=["woken", "polled"])
def test_an_idle_switch_takes_under_3_percent_of_a_core(start_switch, runtime_dir, polled):
    switch = start_switch(switch_file(UDP | memif_ports(runtime_dir / "memif", 16) | polled))

    def seconds_used():
        tasks = Path(f"/proc/{switch.pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

    def is_idle():
        before = seconds_used()
        time.sleep(1)
        return seconds_used() - before < 0.03

    wait_until(is_idle, "an idle second", timeout=30)


def test_both_transports_share_a_job_on_two_cores_despite_faults(
    start_switch, start_ranks, runtime_dir
):
    memif = runtime_dir / "memif"
    faults = {"loss": 0.02, "duplicate": 0.02, "reorder": 0.05}
    ports = {"udp": {"socket": "127.0.0.1:0"}} | memif_ports(memif, 2)
    switch = start_switch(switch_file(ports, cores=2, faults=faults), "--json")
    sizes = ("-b", "4", "-e", "4M", "-f", "32", "-n", "2", "-w", "0")
    for rank in start_ranks(udp_address(switch), ["dpdk", "dpdk", "udp"], *sizes, memif=memif):
        assert rank.wait() == 0, rank

    counters = last_counters(switch)
    packets = sum(port["rx_packets"] for port in counters["ports"])
    for direction in ("in", "out"):
        assert 0.01 < counters["drops"][f"injected_loss_{direction}"] / packets < 0.03
    for event in ("injected_duplicate", "injected_reorder", "steered"):
        assert counters["events"][event] > 0
    assert all(core["packets"] > 0 for core in counters["cores"])


def test_it_outlives_killed_memif_peers_and_tells_jobs_when_it_stops(
    start_switch, start_ranks, runtime_dir
):
    memif = runtime_dir / "memif"
    switch = start_switch(switch_file(UDP | memif_ports(memif, 2)))

    def running_pair(number):
        ranks = start_ranks(udp_address(switch), ["dpdk", "dpdk"], *ENDLESS, memif=memif)
        wait_until(lambda: switch.stderr.count("started") == number, "the job to start")
        return ranks

    for life in (1, 2, 3):
        survivor, victim = running_pair(life)
        victim.send_signal(signal.SIGKILL)
        assert survivor.wait() == 1
        assert "rank 1" in survivor.stderr

    ranks = running_pair(4)
    assert switch.stop() == 0
    for rank in ranks:
        assert rank.wait() == 1
        assert "the switch was stopped" in rank.stderr


@pytest.mark.skipif(not shutil.which("dpdk-testpmd"), reason="dpdk-testpmd is not installed")
def test_dpdks_memif_client_gets_jumbo_frames_through_small_buffers(
    start_switch, spawn, run, runtime_dir, tmp_path
):
    from scapy.all import Ether, rdpcap, wrpcap

    sizes = [60, 2048, 2049, 9014, 61, 4096, 62]
    header = bytes(Ether(dst="02:00:00:00:00:0b", src="02:00:00:00:00:0a", type=0x88B5))
    frames = [header + os.urandom(size - len(header)) for size in sizes]
    wrpcap(str(tmp_path / "in.pcap"), [Ether(frame) for frame in frames])
    memif = runtime_dir / "memif"
    pcap = f"net_pcap0,rx_pcap={tmp_path}/in.pcap,tx_pcap={tmp_path}/out.pcap"
    # What testpmd sends by port 0 is bridged back to its port 1, and from there to its file.
    switch = start_switch(switch_file(memif_ports(memif, 2, mode="bridge")))
    shell = (
        "weir",
        "cli",
        "--switch",
        switch.wait_for(r"management is on (/\S+)")[1],
        "--json",
        "-c",
    )
    run(*shell, f"capture start {tmp_path}/seen.pcapng port m1")
    link = f"socket={memif},socket-abstract=no"
    testpmd = spawn(
        *("stdbuf", "-oL", "dpdk-testpmd", "--no-huge", "--no-shconf", "--no-pci", "-m", "256"),
        f"--lcores=(0,1)@{min(os.sched_getaffinity(0))}",
        f"--vdev={pcap}",
        # In buffers of an mbuf's size, DPDK 24.11 would overlap the parts of a jumbo frame.
        *(f"--vdev=net_memif{n},id={n},{link},bsize=1024" for n in (0, 1)),
        f"--vdev=net_pcap1,tx_pcap={tmp_path}/back.pcap",
        *("--", "-i", "--total-num-mbufs=4096", "--no-flush-rx", "--disable-link-check"),
        env={"RUNTIME_DIRECTORY": runtime_dir},
        stdin=subprocess.PIPE,
    )

    def are_up():
        ports = json.loads(run(*shell, "show port info all").stdout)["ports"]
        return all(port["link_up"] for port in ports)

    wait_until(are_up, "both links")
    testpmd.popen.stdin.write(b"start\n")
    testpmd.popen.stdin.flush()
    back = tmp_path / "back.pcap"
    whole = 24 + 16 * len(sizes) + sum(sizes)  # With the headers of pcap.
    wait_until(lambda: back.exists() and back.stat().st_size >= whole, "the frames")
    run(*shell, "capture stop")
    testpmd.popen.stdin.close()
    for path in (back, tmp_path / "seen.pcapng"):
        assert [bytes(frame) for frame in rdpcap(str(path))] == frames
