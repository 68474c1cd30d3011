#!/usr/bin/env python3
"""Prints a fabric with random jobs, for the planners' benchmarks and tests."""

import argparse
import random
from dataclasses import dataclass, field

LINK_GBIT = 100


@dataclass
class Topology:
    switches: list[str] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)
    links: list[tuple[str, str]] = field(default_factory=list)

    def add_rack(self, switch: str, hosts: int) -> None:
        self.switches.append(switch)
        for _ in range(hosts):
            self.hosts.append(f"h{len(self.hosts)}")
            self.links.append((self.hosts[-1], switch))


def leaf_spine(hosts: int, per_rack: int, uplinks: int) -> Topology:
    spines = [f"spine{number}" for number in range(uplinks)]
    topology = Topology(switches=list(spines))
    for number, first in enumerate(range(0, hosts, per_rack)):
        topology.add_rack(f"leaf{number}", min(per_rack, hosts - first))
        topology.links += [(f"leaf{number}", spine) for spine in spines]
    return topology


def fat_tree(hosts: int, per_rack: int, uplinks: int) -> Topology:
    """A pod has as many racks, and as many switches above them, as a switch has uplinks."""
    topology = Topology(switches=[f"core{number}" for number in range(uplinks * uplinks)])
    for number, first in enumerate(range(0, hosts, per_rack)):
        above = [f"pod{number // uplinks}_agg{place}" for place in range(uplinks)]
        if number % uplinks == 0:
            topology.switches += above
            topology.links += [
                (above[core // uplinks], f"core{core}") for core in range(uplinks**2)
            ]
        topology.add_rack(f"edge{number}", min(per_rack, hosts - first))
        topology.links += [(f"edge{number}", switch) for switch in above]
    return topology


KINDS = {"leaf-spine": leaf_spine, "fat-tree": fat_tree}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("kind", choices=KINDS)
    add("--hosts", type=int, default=64, help="each is in one job")
    add("--jobs", type=int, default=8, help="of equal size")
    add("--per-rack", type=int, default=8, help="hosts")
    add("--uplinks", type=int, default=4, help="of each switch below the top")
    add("--aggregating", type=float, default=1, help="the share of switches that have memory")
    add("--memory", default="64MB", help="of each of those")
    add("--aggregate-rate", help="of each of those")
    add("--parts", type=int, default=0, help="for each job, of 2 to 30 MB")
    add("--uneven", action="store_true", help="give links between switches random rates")
    add("--no-roots", action="store_true", help="let the planner choose the roots")
    add("--seed", type=int, default=1, help="of all random choices")
    arguments = parser.parse_args()
    if min(arguments.jobs, arguments.per_rack, arguments.uplinks) < 1:
        parser.error("--jobs, --per-rack and --uplinks must be at least 1")
    if arguments.hosts < 3 * arguments.jobs:
        parser.error("each job needs 3 hosts")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    draw = random.Random(arguments.seed)
    topology = KINDS[arguments.kind](arguments.hosts, arguments.per_rack, arguments.uplinks)
    count = max(1, round(arguments.aggregating * len(topology.switches)))
    aggregating = set(draw.sample(topology.switches, count))
    limits = f", memory: {arguments.memory}"
    if arguments.aggregate_rate:
        limits += f", aggregate_rate: {arguments.aggregate_rate}"

    print("version: 1\nnodes:")
    for switch in topology.switches:
        print(f"  {switch}: {{role: switch{limits if switch in aggregating else ''}}}")
    for host in topology.hosts:
        print(f"  {host}: {{role: host}}")
    print("links:")
    hosts = set(topology.hosts)
    for low, high in topology.links:
        is_uneven = arguments.uneven and low not in hosts
        gbit = draw.choice((25, 40, 50, 100, 200)) if is_uneven else LINK_GBIT
        print(f"  - {{ends: [{low}, {high}], rate: {gbit}Gbit}}")
    print("jobs:")
    draw.shuffle(topology.hosts)
    for number in range(arguments.jobs):
        workers = topology.hosts[number :: arguments.jobs]
        keys = "" if arguments.no_roots else f", root: {workers.pop()}"
        if arguments.parts:
            sizes = ", ".join(f"{draw.randint(2, 30)}MB" for _ in range(arguments.parts))
            keys += f", parts: [{sizes}]"
        print(f"  job{number}: {{workers: [{', '.join(workers)}]{keys}}}")


if __name__ == "__main__":
    main()
