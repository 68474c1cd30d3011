#include "dataplane/runtime/tap.hpp"

#include <algorithm>

namespace weir::pipeline {
namespace {

constexpr uint32_t kBuffers = 2048;

}  // namespace

Tap::Tap(uint16_t cores, std::optional<uint16_t> port, uint32_t snap_bytes)
    : port_(port),
      snap_bytes_(std::min(snap_bytes, Pools::kFrameBytes)),
      pool_("capture", kBuffers + cores * Pool::kStrandedPerThread, sizeof(Record) + snap_bytes_,
            {.on_heap = false}),
      copies_(cores, kBuffers) {}

void Tap::record(uint16_t core, uint16_t port, bool is_inbound, wire::Bytes head,
                 wire::Bytes tail) {
  if (port_ && port != *port_) return;
  const Record record{rte_rdtsc(), static_cast<uint32_t>(head.size() + tail.size()), port,
                      is_inbound};
  head = head.first(std::min<size_t>(head.size(), snap_bytes_));
  tail = tail.first(std::min<size_t>(tail.size(), snap_bytes_ - head.size()));
  if (Packet copy = pool_.allocate(sizeof record + head.size() + tail.size())) {
    std::byte* const to = bytes_of(*copy).data();
    wire::store(to, record);
    std::copy(tail.begin(), tail.end(), std::copy(head.begin(), head.end(), to + sizeof record));
    if (copies_.post(core, std::move(copy))) return;
  }
  missed_.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace weir::pipeline
