#!/usr/bin/env python3
"""Takes the protocol's safeguards out, one at a time, and checks that the simulator notices.

The libraries are compiled once in a temporary folder, with a switch at each safeguard, and linked
in place of the usual ones. With one switched off, the mixed scenario must end in wrong bits, a
hang, or an error that nothing allows, on a seed that passes with the safeguard in place.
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

from seeds import HARMS, SIMULATOR, TOP, pieces_of, simulate

TAKEN_OUT = """
#include <cstdlib>
#include <string_view>
static const char* const kTakenOut = std::getenv("WEIR_SIM_WITHOUT");
static bool is_taken_out(std::string_view name) { return name == kTakenOut; }
"""


@dataclass(frozen=True)
class Safeguard:
    name: str
    source: str
    code: str  # An expression, or a statement with its semicolon.
    without: str

    def check(self) -> None:
        if (count := (TOP / self.source).read_text().count(self.code)) != 1:
            sys.exit(
                f"{self.name}: the patch no longer applies, since {self.source} has this {count} "
                f"times: {self.code}\nUpdate it in {Path(__file__).name}."
            )

    def patch(self, text: str) -> str:
        is_out = f'is_taken_out("{self.name}")'
        if self.code.endswith(";"):
            return text.replace(self.code, f"if ({is_out}) {{{self.without}}} else {{{self.code}}}")
        return text.replace(self.code, f"({is_out} ? ({self.without}) : ({self.code}))")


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
        "job-key",
        "dataplane/aggregate/tree_table.cpp",
        "if (header.key != params.key) return Verdict::kWrongKey;",
        "",
    ),
    Safeguard(
        "epoch-at-lane",
        "dataplane/aggregate/lane.cpp",
        "header.epoch != ring_.epoch()",
        "header.epoch > ring_.epoch()",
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
        "sequence-wrap",
        "dataplane/aggregate/slot_ring.cpp",
        "wire::precedes(received, sequence)",
        "received < sequence",
    ),
    Safeguard(
        "keep-for-absent",
        "dataplane/aggregate/direct_path.cpp",
        "slot.note_request(header)",
        "[&] { auto own = header; own.received = sequence; return slot.note_request(own); }()",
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
        "(flags & wire::kReplayed) == 0",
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
        "reproducible && depends_on_order(call_)",
        "false",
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
        "calls_.progress_at() + timeout()",
        "kNever",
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


def build_with_switches(safeguards: list[Safeguard], build: Path, scratch: Path) -> Path:
    for safeguard in safeguards:
        patched = scratch / safeguard.source
        patched.parent.mkdir(parents=True, exist_ok=True)
        text = (patched if patched.exists() else TOP / safeguard.source).read_text()
        patched.write_text(safeguard.patch(text))

    # A library's units include its sources, so the whole library is compiled again.
    libraries = {"/".join(Path(each.source).parts[:2]) for each in safeguards}
    link = shlex.split(run_in(build, ["ninja", "-t", "commands", "-s", SIMULATOR]))
    for number, entry in enumerate(json.loads((build / "compile_commands.json").read_text())):
        library = "/".join(Path(entry["file"]).parts[:2])
        if library not in libraries:
            continue
        source, compiled = scratch / f"{number}.cpp", scratch / f"{number}.o"
        files = re.findall(rf"{library}/[^>]+", (build / entry["file"]).read_text())
        source.write_text(TAKEN_OUT + "".join(f'#include "{file}"\n' for file in files))
        paths = {"-c": source, "-o": compiled, "-MF": scratch / "unit.d"}
        command = replace_values(shlex.split(entry["command"]), paths)
        run_in(build, [*command, "-iquote", str(scratch), "-O1", "-w"])
        link.insert(link.index("-o"), str(compiled))
    link = [word for word in link if str(Path(word).parent) not in libraries]
    program = scratch / "mixed_test"
    run_in(build, replace_values(link, {"-o": program}))
    return program


def is_noticed(safeguard: Safeguard, program: Path, last_seed: int) -> bool:
    os.environ["WEIR_SIM_WITHOUT"] = safeguard.name
    # Other failures, such as misused memory, do not count.
    harmed = next(
        (each for each in pieces_of(program, 1, last_seed) if each.failure in HARMS), None
    )
    if harmed is None:
        print(f"{safeguard.name}: FAILED: none of {last_seed} seeds showed any harm")
        return False
    os.environ["WEIR_SIM_WITHOUT"] = ""
    if simulate(program, harmed.last, harmed.last).failure:
        print(f"{safeguard.name}: FAILED: seed {harmed.last} fails with the safeguard in place too")
        return False
    print(f"{safeguard.name}: {harmed.failure} at seed {harmed.last}", flush=True)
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
        safeguard.check()
    chosen = [by_name[name] for name in by_name if name in (arguments.names or by_name)]
    with tempfile.TemporaryDirectory() as scratch:
        program = build_with_switches(chosen, build, Path(scratch))
        noticed = [is_noticed(each, program, arguments.seeds) for each in chosen]
    return 0 if all(noticed) else 1


if __name__ == "__main__":
    sys.exit(main())
