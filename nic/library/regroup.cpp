#include "nic/library/regroup.hpp"

#include <algorithm>
#include <set>

#include "dataplane/base/text.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {
namespace {

uint16_t own_place(const Communicator& old, std::span<const int> members) {
  std::set<int> seen;
  for (const int member : members) {
    if (member == WEIR_NEW_RANK) continue;
    if (member < 0 || member >= old.world()) {
      throw Error(WEIR_ERR_ARGUMENT, fmt::format("members has {}, and the old ranks are 0 to {}",
                                                 member, old.world() - 1));
    }
    if (!seen.insert(member).second)
      throw Error(WEIR_ERR_ARGUMENT, fmt::format("members has rank {} twice", member));
  }
  if (!seen.contains(old.rank()))
    throw Error(WEIR_ERR_ARGUMENT, fmt::format("members lacks this rank, which is {}", old.rank()));
  return static_cast<uint16_t>(std::ranges::find(members, old.rank()) - members.begin());
}

// Groups that come from one job at the same time get different names, and no name grows too long.
std::string name_after(const std::string& old, std::span<const int> members) {
  constexpr size_t kSuffixBytes = 9;
  std::string lineage = old;
  for (const int member : members) lineage += fmt::format(" {}", member);
  const std::string stem =
      old.substr(0, std::min(old.rfind('~'), wire::kMaxJobNameBytes - kSuffixBytes));
  return fmt::format("{}~{:08x}", stem, stable_hash(lineage));
}

// The old rendezvous may have died with its rank, and the first member is known to live.
void meet_at_first_member(Setup& setup, const Communicator& old, int first) {
  const Roster& roster = old.roster();
  if (roster.empty()) {
    throw Error(
        WEIR_ERR_ARGUMENT,
        "the old job has no ranks' trees, so the new one needs a switch or options->rendezvous");
  }
  TreeSettings& meeting = setup.settings.trees.front();
  const auto rank = static_cast<uint16_t>(first);
  meeting = {.endpoint = aggregator_of(roster, rank, old.rank(), meeting.endpoint.address),
             .role = Role::kRendezvous,
             .token = roster[rank].token()};
  setup.transport.switches = {meeting.endpoint};
}

}  // namespace

Setup setup_for_members(const Communicator& old, std::span<const int> members, const char* job,
                        const weir_options* options) {
  const Identity identity{static_cast<long>(members.size()), own_place(old, members)};
  const bool has_newcomers = std::ranges::count(members, WEIR_NEW_RANK) != 0;
  const bool has_name = job != nullptr && *job != '\0';
  if (has_newcomers && !has_name)
    throw Error(WEIR_ERR_ARGUMENT, "job is null, and a new rank needs the job's name to join");
  const std::string name = has_name ? job : name_after(old.settings().job, members);
  Setup setup = make_setup(identity, name.c_str(), options, &old.setup());
  if (setup.settings.has_switches() || setup.has_own_meeting) return setup;
  if (has_newcomers) {
    throw Error(WEIR_ERR_ARGUMENT,
                "a job with no switch needs options->rendezvous to take a new rank");
  }
  meet_at_first_member(setup, old, members.front());
  return setup;
}

}  // namespace weir::host
