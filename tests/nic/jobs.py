"""Switch files, and jobs whose ranks check every value."""

import itertools
import json

_numbers = itertools.count()
# `weir bench` fails if a value is wrong. The last size takes many full chunks.
BENCH = ("weir", "bench", "allreduce", "-b", 4, "-e", "256K", "-f", 256, "-n", 2, "-w", 1)


def switch_file(ports, **settings):
    management = {"socket": "off", "telemetry": "off"}
    # An emulated machine may keep a rank waiting for long.
    aggregation = {"memory": "16MiB", "lease": "60s"}
    defaults = {"version": 1, "aggregation": aggregation, "management": management}
    return json.dumps(defaults | {"ports": ports} | settings)


def start_job(places, switch, command=BENCH):
    """Starts a rank in each place: a namespace or a guest, or one paired with more variables."""
    job = {"WEIR_SWITCH": switch, "WEIR_WORLD_SIZE": len(places), "WEIR_JOB": f"j{next(_numbers)}"}
    ranks = []
    for rank, place in enumerate(places):
        machine, more = place if isinstance(place, tuple) else (place, {})
        env = job | {"WEIR_RANK": rank, "WEIR_TIMEOUT": 90, "WEIR_DEBUG": 1} | more
        ranks.append(machine.spawn(*command, env=env))
    return ranks


def finish(ranks):
    assert [rank.wait() for rank in ranks] == [0] * len(ranks), ranks
    return ranks


def sum_exactly(places, switch):
    return finish(start_job(places, switch))


def dpdk_rank(device, address, mtu=1500, **more):
    settings = {"WEIR_DPDK_DEVICE": device, "WEIR_DPDK_ADDRESS": address, "WEIR_DPDK_MTU": mtu}
    return {"WEIR_TRANSPORT": "dpdk"} | settings | more


def counters_of(switch):
    """Stops a switch that was started with --json, and returns its counts by name."""
    assert switch.stop() == 0, switch
    summary = json.loads(next(line for line in switch.output.splitlines() if line.startswith("{")))
    received = {port["name"]: port["rx_packets"] for port in summary["ports"]}
    return summary["drops"] | summary["events"] | received
