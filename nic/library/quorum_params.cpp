#include "nic/library/quorum_params.hpp"

#include <cmath>

#include "nic/library/sized.hpp"
#include "nic/library/variable.hpp"
#include "nic/protocol/call/quorum_call.hpp"

namespace weir::host {
namespace {

constexpr wire::QuorumParams kDefaults{.max_lag = 8, .grace_us = 1000};
constexpr double kMaxGraceSeconds = 3600;

template <typename... Parts>
[[noreturn]] void reject(fmt::format_string<Parts...> reason, Parts&&... parts) {
  throw Error(WEIR_ERR_ARGUMENT, fmt::format(reason, std::forward<Parts>(parts)...));
}

uint32_t to_grace(double seconds) { return static_cast<uint32_t>(std::lround(seconds * 1e6)); }

wire::QuorumParams with_environment(wire::QuorumParams params) {
  if (const Variable lag{"WEIR_QUORUM_MAX_LAG"}) params.max_lag = lag.integer(1, kMaxLag);
  if (const Variable grace{"WEIR_QUORUM_GRACE"}) {
    params.grace_us =
        grace.text() == "0" ? 0 : to_grace(std::min(grace.seconds(), kMaxGraceSeconds));
  }
  params.is_dynamic = Variable("WEIR_QUORUM_DYNAMIC").flag() ? 1 : 0;
  return params;
}

// What the caller has set replaces what is in `params`.
wire::QuorumParams amend(wire::QuorumParams params, const weir_quorum& given, const Settings& job,
                         Duration timeout) {
  if (given.ranks < WEIR_ALL_RANKS || given.ranks > job.world) {
    reject("a quorum of {} is impossible: the job has {} ranks", given.ranks, job.world);
  }
  if (given.max_lag < 0 || given.max_lag > kMaxLag) {
    reject("a quorum's max_lag is {}, not from 1 to {}", given.max_lag, kMaxLag);
  }
  if (!(given.grace >= 0) || given.grace > kMaxGraceSeconds) {
    reject("a quorum's grace is {:g}, not from 0 to {} seconds", given.grace, kMaxGraceSeconds);
  }
  if (given.ranks != 0) params.ranks = given.ranks > 0 ? given.ranks : job.world;
  if (given.max_lag != 0) params.max_lag = static_cast<uint16_t>(given.max_lag);
  if (given.grace != 0) params.grace_us = to_grace(given.grace);
  if (given.dynamic != 0) params.is_dynamic = given.dynamic > 0 ? 1 : 0;
  if (params.ranks != 0 && job.reproducible) {
    reject("a reproducible job can have no quorum, since its sums would depend on timing");
  }
  if (params.ranks != 0 && std::chrono::microseconds(params.grace_us) >= timeout) {
    reject("a quorum's grace of {:g} s is not below the timeout of {}", params.grace_us / 1e6,
           in_seconds(timeout));
  }
  return params;
}

}  // namespace

wire::QuorumParams job_quorum(const weir_quorum& given, const Settings& job) {
  if (given.tag != 0) reject("a job's quorum has no tag; that is for a call");
  wire::QuorumParams params = kDefaults;
  if (const Variable ranks{"WEIR_QUORUM"}; ranks && given.ranks == 0) {
    params.ranks = static_cast<uint16_t>(ranks.integer(1, wire::kMaxRanks));
    if (params.ranks > job.world) ranks.reject(fmt::format("the job has only {} ranks", job.world));
  }
  if (given.ranks != WEIR_ALL_RANKS && (params.ranks != 0 || given.ranks != 0)) {
    return amend(with_environment(params), given, job, job.timeout);
  }
  return {};
}

wire::QuorumParams call_quorum(const weir_quorum* given, weir_quorum of_job, const Settings& job,
                               Duration timeout) {
  const weir_quorum own = read_sized(given, "quorum", "WEIR_QUORUM_INIT");
  of_job.ranks = 0;
  const wire::QuorumParams defaults =
      job.quorum.ranks != 0 ? job.quorum : amend(with_environment(kDefaults), of_job, job, timeout);
  wire::QuorumParams params = amend(defaults, own, job, timeout);
  if (params.ranks == 0)
    reject("neither the call nor the job has a quorum; set quorum->ranks or WEIR_QUORUM");
  params.tag = static_cast<uint32_t>(own.tag);
  return params;
}

}  // namespace weir::host
