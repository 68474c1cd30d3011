#!/usr/bin/env python3
"""Takes the protocol's safeguards out, one at a time, and checks that the simulator notices.

For each, one library is compiled with a patched file in a temporary folder, and linked ahead of
the others. The mixed scenario must then end in a wrong result or a hang, on a seed that passes
with the safeguard in place.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
SIMULATOR = "tests/sim/sim_test"

HARMS = {
    "a wrong result": r"has a wrong result|has other bits",
    # A job that stands still ends at its deadline, unless that is what was taken out.
    "a hang": r"hangs after|nothing allows that(?s:.*)timed out after",
}


@dataclass(frozen=True)
class Safeguard:
    name: str
    source: str
    code: str
    without: str

    def patched(self) -> str:
        text = (TOP / self.source).read_text()
        if (count := text.count(self.code)) != 1:
            sys.exit(
                f"{self.name}: the patch no longer applies, since {self.source} has this {count} "
                f"times: {self.code}\nUpdate it in {Path(__file__).name}."
            )
        return text.replace(self.code, self.without)


SAFEGUARDS = (
    Safeguard(
        "duplicate-chunk",
        "dataplane/aggregate/lane.cpp",
        "slot.is_closed() || slot.overlaps(header.members)",
        "slot.is_full() || (header.members.count > 1 && slot.overlaps(header.members))",
    ),
    Safeguard(
        "overlapping-sum",
        "dataplane/aggregate/lane.cpp",
        "slot.is_closed() || slot.overlaps(header.members)",
        "slot.is_full() || (header.members.count < 2 && slot.overlaps(header.members))",
    ),
    Safeguard(
        "stale-sequence",
        "dataplane/aggregate/slot_ring.cpp",
        "return Verdict::kStaleSequence;",
        "return Verdict::kTaken;",
    ),
    Safeguard(
        "sequence-wrap",
        "dataplane/aggregate/slot_ring.cpp",
        "if (wire::precedes(sequence, oldest_))",
        "if (sequence < oldest_)",
    ),
    Safeguard(
        "job-key",
        "dataplane/aggregate/tree_table.cpp",
        "if (header.key != params.key) return Verdict::kWrongKey;",
        "",
    ),
    Safeguard(
        "epoch-at-lane",
        "dataplane/aggregate/lane.cpp",
        "if (header.epoch != ring_.epoch()",
        "if (header.epoch > ring_.epoch()",
    ),
    Safeguard(
        "epoch-at-rank",
        "nic/protocol/reliability/channel_group.cpp",
        "header.epoch != target->epoch()",
        "header.epoch > target->epoch()",
    ),
    Safeguard(
        "keep-result",
        "dataplane/aggregate/slot_ring.cpp",
        "wire::precedes(received, sequence) ? received : sequence",
        "wire::precedes(received, sequence) ? sequence : received",
    ),
    Safeguard(
        "keep-for-absent",
        "dataplane/aggregate/direct_path.cpp",
        "const bool is_first = slot.note_request(header);",
        "auto own = header; own.received = sequence; const bool is_first = slot.note_request(own);",
    ),
    Safeguard(
        "replay-result",
        "nic/protocol/call/replay_log.cpp",
        "return operation.call.collective == wire::Collective::kAllreduce;",
        "return false;",
    ),
    Safeguard(
        "replay-scales",
        "nic/protocol/call/payloads.cpp",
        "(plain.flags & wire::kReplayed) == 0",
        "true",
    ),
    Safeguard(
        "negative-zero",
        "dataplane/aggregate/slot.cpp",
        "std::exchange(has_folded_zeros_, true)",
        "folded_weight_ != 0",
    ),
    Safeguard(
        "keep-copy",
        "nic/protocol/call/call_queue.cpp",
        "next.transfer.replay.detach(operation, rank_, world_);",
        "",
    ),
    Safeguard(
        "buffer-overlap",
        "nic/protocol/call/call_queue.cpp",
        "if (must_wait(next.operation)) return nullptr;",
        "",
    ),
    Safeguard(
        "residual",
        "nic/protocol/quorum/proxy_calls.cpp",
        "residuals_.add(made.call, proxy.params.tag, made.send);",
        "",
    ),
    Safeguard(
        "outcome-stands",
        "nic/protocol/failover/epoch_manager.cpp",
        "rounds_.on_new_epoch();",
        "rounds_.cancel();",
    ),
    Safeguard(
        "segment-outcome",
        "nic/protocol/membership/segmenter.cpp",
        "state_.has_drained ? 0 : outcome.backlogs[tree]",
        "state_.has_drained ? 0 : trees()[tree].pace.backlog()",
    ),
    Safeguard(
        "segments-restart",
        "nic/protocol/failover/epoch_manager.cpp",
        "striper_.cancel();",
        "",
    ),
    Safeguard(
        "released-only",
        "nic/protocol/reliability/release_log.hpp",
        "std::min(released - range.first_sequence, range.count)",
        "range.count",
    ),
    Safeguard(
        "fixed-order",
        "dataplane/aggregate/slot.cpp",
        "reproducible && depends_on_order(",
        "false && depends_on_order(",
    ),
    Safeguard(
        "dead-tree",
        "nic/protocol/membership/tree.cpp",
        "return now - doubted_since_ >= grace;",
        "return false;",
    ),
    Safeguard(
        "deadline",
        "nic/protocol/watchdog.cpp",
        "const Time due = calls_.progress_at() + timeout();",
        "const Time due = kNever;",
    ),
)


def run_in(folder: Path, command: list[str]) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def replace_values(command: list[str], values: dict[str, Path]) -> list[str]:
    return [
        str(values.get(before, word)) for before, word in zip(["", *command], command, strict=False)
    ]


def build_without(safeguard: Safeguard, build: Path, scratch: Path) -> Path:
    source, compiled, program = scratch / "unit.cpp", scratch / "unit.o", scratch / "sim_test"
    patched = scratch / safeguard.source
    patched.parent.mkdir(parents=True)
    patched.write_text(safeguard.patched())
    # A library is one unit that includes its sources, so the whole library is compiled again.
    library = "/".join(Path(safeguard.source).parts[:2])
    entry = next(
        entry
        for entry in json.loads((build / "compile_commands.json").read_text())
        if entry["file"].startswith(f"{library}/")
    )
    files = re.findall(rf"{library}/[^>]+", (build / entry["file"]).read_text())
    source.write_text("".join(f'#include "{file}"\n' for file in files))
    paths = {"-c": source, "-o": compiled, "-MF": scratch / "unit.d"}
    command = replace_values(shlex.split(entry["command"]), paths)
    run_in(build, [*command, "-iquote", str(scratch), "-O1", "-w"])

    link = shlex.split(run_in(build, ["ninja", "-t", "commands", "-s", SIMULATOR]))
    link.insert(link.index("-o"), str(compiled))
    run_in(build, replace_values(link, {"-o": program}))
    return program


def simulate(program: Path, seeds: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [program, "--gtest_filter=Mixed.*"],
        # A report of this run would pass for one of the suite's own.
        env={**os.environ, "WEIR_SIM_SEEDS": seeds, "GTEST_OUTPUT": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )


def find_harm(program: Path, last_seed: int) -> tuple[str, int] | None:
    """The first harm, and its seed. Other failures, such as misused memory, do not count."""
    seed = 0
    while seed < last_seed:
        output = simulate(program, f"{seed + 1}-{last_seed}").stdout
        failed = re.search(r"To repeat it: WEIR_SIM_SEEDS=(\d+)", output)
        if not failed:
            break
        seed = int(failed[1])
        for harm, sign in HARMS.items():
            if re.search(sign, output):
                return harm, seed
    return None


def is_noticed(safeguard: Safeguard, build: Path, last_seed: int) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        found = find_harm(build_without(safeguard, build, Path(scratch)), last_seed)
    if found is None:
        print(f"{safeguard.name}: FAILED: none of {last_seed} seeds ended in {' or '.join(HARMS)}")
        return False
    harm, seed = found
    if simulate(build / SIMULATOR, str(seed)).returncode != 0:
        print(f"{safeguard.name}: FAILED: seed {seed} fails with the safeguard in place too")
        return False
    print(f"{safeguard.name}: {harm} at seed {seed}", flush=True)
    return True


def main() -> int:
    by_name = {safeguard.name: safeguard for safeguard in SAFEGUARDS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(by_name)}; or all")
    parser.add_argument("--build", type=Path, default=TOP / "build", help="with the tests built")
    parser.add_argument("--seeds", type=int, default=20_000, help="the most to try for each")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    if unknown := [name for name in arguments.names if name not in by_name]:
        parser.error(f"no safeguard is called {unknown[0]}; they are: {', '.join(by_name)}")
    if not (build / SIMULATOR).exists():
        parser.error(f"{build / SIMULATOR} is missing; run `tools/build --tests {SIMULATOR}`")

    # Every patch must apply, also those that are not tried.
    for safeguard in SAFEGUARDS:
        safeguard.patched()
    names = arguments.names or by_name
    noticed = [is_noticed(by_name[name], build, arguments.seeds) for name in names]
    return 0 if all(noticed) else 1


if __name__ == "__main__":
    sys.exit(main())
