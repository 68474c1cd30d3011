#include "nic/nccl/policy.hpp"

#include <climits>

#include "dataplane/base/text.hpp"
#include "nic/library/variable.hpp"

namespace weir::nccl {

Policy Policy::from_environment() {
  Policy policy;
  const auto read = [](const char* name, long least, uint64_t& value) {
    if (const host::Variable given{name})
      value = static_cast<uint64_t>(given.integer(least, LONG_MAX));
  };
  read("WEIR_NCCL_MIN_HOSTS", 2, policy.min_hosts);
  read("WEIR_NCCL_MIN_BYTES", 0, policy.min_bytes);
  read("WEIR_NCCL_GBPS", 1, policy.gbps);
  return policy;
}

bool Policy::prefers_weir(uint64_t hosts, uint64_t bytes, double rival_microseconds) const {
  if (hosts < min_hosts || bytes < min_bytes) return false;
  return gbps == 0 ||
         8e-3 * static_cast<double>(bytes) / static_cast<double>(gbps) < rival_microseconds;
}

std::string Policy::describe(uint64_t hosts) const {
  if (hosts < min_hosts) {
    return fmt::format("the tuner leaves CollNet out: hosts are {}, and WEIR_NCCL_MIN_HOSTS is {}",
                       hosts, min_hosts);
  }
  return fmt::format("the tuner chooses CollNet for allreduces from {} bytes{}", min_bytes,
                     gbps == 0 ? "" : fmt::format(", if {} Gbit/s beat NCCL's estimate", gbps));
}

}  // namespace weir::nccl
