#include "dataplane/wire/int/header.hpp"

namespace weir::wire {

IntHop read_hop(const std::byte* from, uint16_t instructions) {
  const auto take = [&](uint16_t bit) -> uint32_t {
    if ((instructions & bit) == 0) return UINT32_MAX;
    from += sizeof(uint32_t);
    return load<BigEndian<uint32_t>>(from - sizeof(uint32_t));
  };
  const auto take_wide = [&](uint16_t bit) {
    const uint64_t high = take(bit);
    return high << 32 | take(bit);
  };
  IntHop hop{.node = take(kIntNode)};
  const uint32_t ports = take(kIntPorts);
  hop.ingress_port = static_cast<uint16_t>(ports >> 16);
  hop.egress_port = static_cast<uint16_t>(ports);
  hop.latency_ns = take(kIntLatency);
  hop.queue_bytes = take(kIntQueue) & IntHop::kUnknownQueue;
  hop.ingress_ns = take_wide(kIntIngressTime);
  hop.egress_ns = take_wide(kIntEgressTime);
  take_wide(kIntLevel2Ports);
  hop.utilisation = take(kIntUtilisation);
  return hop;
}

}  // namespace weir::wire
