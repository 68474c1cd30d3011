"""Each figure in docs/limits.md is that of a constant in the code."""

import re

from tests.support.tree import TOP

# In the order of the table. A word is a constant's name, or text that comes before the number.
SOURCES = """
dataplane/wire/weir/call.hpp kMaxRanks
dataplane/wire/weir/rank_aggregator.hpp kMaxRanksWithRankTrees
nic/protocol/roster.hpp kMaxRankTrees
dataplane/wire/weir/control.hpp kMaxJobNameBytes
dataplane/wire/weir/tree_params.hpp kMaxTrees
nic/library/setup.cpp kMaxThreads
nic/library/tickets.hpp kMaxCallsInFlight
nic/library/registrations.hpp kMaxBuffers
nic/python/weir/_driver.py _MAX_IN_FLIGHT
dataplane/wire/weir/call.hpp kMaxCount kMinChunkBytes kMaxChunkBytes
dataplane/wire/weir/control.hpp Text<
nic/protocol/failover/epoch_manager.cpp kMaxFailovers
nic/protocol/quorum/residuals.cpp kMaxResiduals
nic/library/quorum_params.cpp kMaxGraceSeconds
ctrl/jobs/rendezvous.cpp kMaxPendingJobs kMaxJoinRequests kMaxListed
ctrl/jobs/job_table.hpp kMaxEndedJobs
ctrl/config/switch_config.hpp kMaxPorts kMaxBondMembers
dataplane/wire/weir/tree_params.hpp kMaxLanes
ctrl/config/switch_terms.hpp kMaxTenants kMaxListed kMaxMacs
ctrl/config/switch_config.hpp kMaxRoutes kMaxNextHops
dataplane/forward/neighbour_table.hpp kCapacity
ctrl/switch/net/neighbours.cpp kMaxHeldForOne kMaxHeld
ctrl/switch/net/slow_path.hpp errors_{std::chrono::milliseconds( echoes_{std::chrono::microseconds(
dataplane/egress/egress_queue.hpp kMaxFrames
dataplane/runtime/dataplane.cpp kJobRingSize
dataplane/runtime/dataplane.hpp kSteeredRingSize
dataplane/runtime/dataplane.cpp kCoreRingSize
ctrl/switch/net/pins.hpp kCapacity
dataplane/roce/table.hpp kCapacity
dataplane/roce/settings.hpp kHeldPacketsPerLane
dataplane/memif/link.hpp kMaxRingLog2
ctrl/controller/rank_server.cpp kMaxJobs
ctrl/jobs/job_table.hpp kMaxEndedJobs
dataplane/wire/weir/plan.hpp kMaxParts
ctrl/plan/planner.hpp kDefaultTrees
dataplane/wire/weir/tree_params.hpp kMaxTrees
ctrl/plan/planner.hpp kMaxTrees
ctrl/plan/model/hops.cpp kMostSwitches
ctrl/place/cluster.hpp kMaxAgents
ctrl/place/job.hpp kMaxSlots
ctrl/place/state.hpp kMaxJobs
ctrl/place/replay/trace.hpp kMaxTraceJobs kMaxTraceBytes
ctrl/place/service/state_file.cpp kMaxStateBytes
ctrl/http/router.hpp kMaxBodyBytes
ctrl/switch/api/switch_routes.cpp kMaxTreeBytes
ctrl/http/connection.hpp kMaxHeaderBytes
ctrl/config/json_screen.hpp kMaxJsonDepth
ctrl/api/tree_json.cpp kMaxBodyValues kMaxPinValues
ctrl/http/server.cpp kTimeout kThreadsPerListener
ctrl/http/client.cpp kMaxAnswerBytes
ctrl/shell/script.cpp kMaxScriptBytes kMaxSteps kMaxLoads kMaxDepth kMaxLoadedBytes
ctrl/shell/parser.hpp kMaxLineBytes
tools/weir/collect/summary.hpp kCapacity
ctrl/config/document.hpp kMaxFileBytes kMaxScalarBytes kMaxDepth kMaxValues kMaxExpandedBytes
ctrl/config/fabric.cpp kMaxFabricRanks
ctrl/config/spelling.cpp kMaxNameBytes
tools/weir/bench/step_times.cpp kMaxRows kMaxBytes
dataplane/wire/weir/call.hpp kMaxRanks
tools/weir/bench/step_times.cpp kMaxCells
ctrl/csv/table.cpp kMaxRowCells kMaxRowBytes
tools/weir/commands/run.cpp kMaxRanks
tools/weir/lab/layout.hpp kMaxNodes
tools/weir/lab/layout.cpp kMaxSegments kMaxAddresses
ctrl/config/fabric.cpp std::chrono::seconds(
tools/weir/lab/delay_line.hpp kMaxBytes
tools/weir/lab/state_directory.cpp kMaxLabNameBytes
"""


def value_of(path, word):
    found = re.search(rf"\b{re.escape(word)}(?: = ([^;#\n]+)|(\d+))", (TOP / path).read_text())
    assert found, f"{path} has no {word}"
    text = found[1] or found[2]
    if "wire::kMaxRanks" in text:
        text = text.replace(
            "wire::kMaxRanks", str(value_of("dataplane/wire/weir/call.hpp", "kMaxRanks"))
        )
    value = eval(re.sub(r"\w+\{|\}|'|(?<=\d)[sU]\b", "", text), {})
    return 2**value if word.endswith("Log2") else value


def documented():
    table = (TOP / "docs/limits.md").read_text().partition("## Limits")[2]
    for subject, cell in re.findall(r"^\| (.*?) \|(.*?)\|", table, re.MULTILINE):
        for power, digits, unit in re.findall(r"(2\^)?(\d+(?:,\d{3})*)( [KMG]iB)?", cell):
            number = (
                int(digits.replace(",", "")) << {"": 0, " KiB": 10, " MiB": 20, " GiB": 30}[unit]
            )
            yield subject, 2**number if power else number


def test_the_figures_are_the_codes():
    lines = [line.split() for line in SOURCES.strip().splitlines()]
    sources = [(path, word) for path, *words in lines for word in words]
    for (subject, figure), source in zip(documented(), sources, strict=True):
        assert figure == value_of(*source), (subject, source)
