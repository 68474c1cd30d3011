#include "nic/host/first_ranks.hpp"

#include <algorithm>

#include "dataplane/base/text.hpp"
#include "nic/host/board.hpp"
#include "nic/host/rewording.hpp"

namespace weir::host::shm {
namespace {

// An idle job reads its packets once in each heartbeat.
constexpr Duration kGrace = wire::kHeartbeatInterval + std::chrono::milliseconds(50);

// A host that lacks a piece or has another looks the same here, whichever of its ranks is at fault.
// The job of all ranks names that one, but may first wait for others to report.
Duration grace_for(weir_status status, Duration timeout) {
  if (status != WEIR_ERR_TIMEOUT && status != WEIR_ERR_MISMATCH) return kGrace;
  return kGrace + std::min<Duration>(timeout / 4, std::chrono::seconds(2));
}

}  // namespace

FirstRanks::FirstRanks(std::shared_ptr<Communicator> communicator, const Hosts& hosts,
                       const Region& region)
    : hosts_(hosts),
      header_(region.header()),
      job_(std::move(communicator), Bell(header_.bell), region.member(0).has_left) {
  publish();
}

void FirstRanks::start(const Operation& operation, bool /*is_alone*/) {
  try {
    job_->start(operation);
  } catch (const Error&) {
    if (!job_.has_failed()) throw;
  }
}

uint64_t FirstRanks::true_rank(uint64_t host) const {
  return host < hosts_.count() ? hosts_.ranks_on(host).front() : host;
}

Observations FirstRanks::observe() const {
  Observations seen = job_->observe();
  int& latest = seen.lateness.latest_rank;
  if (latest >= 0) latest = static_cast<int>(true_rank(latest));
  for (weir_tree_signals& tree : seen.trees) {
    if (tree.rank >= 0) tree.rank = static_cast<long>(true_rank(tree.rank));
  }
  return seen;
}

void FirstRanks::publish() { write_board(header_, observe()); }

std::optional<Error> FirstRanks::failure(const Operation* oldest, Time now) {
  if (!job_.has_failed()) return std::nullopt;
  failed_at_ = std::min(failed_at_, now);
  try {
    job_->check();
  } catch (const Error& error) {
    const Duration timeout = oldest != nullptr ? oldest->timeout : Duration();
    if (now - failed_at_ < grace_for(error.status(), timeout)) return std::nullopt;
    const std::string text =
        renumber(error.what(), "rank ", [this](uint64_t host) { return true_rank(host); });
    const std::string reason =
        oldest != nullptr ? replace_call(text, mention(oldest->call),
                                         fmt::format("a piece of call {}", oldest->call.number + 1))
                          : replace_call(text, "a call", "a call");
    return Error(error.status(), "between hosts, " + reason);
  }
  return std::nullopt;
}

}  // namespace weir::host::shm
