// A switch that does all that one can, on ports whose other ends a fuzz target holds.
#pragma once

#include <functional>

#include "ctrl/switch/switch.hpp"
#include "dataplane/port/port.hpp"
#include "tests/fuzz/target.hpp"

namespace weir::fuzz {

inline constexpr wire::Mac kHeldMac{{2, 0, 0, 0, 0, 1}};

// Its collector is on one of its own networks, so no report leaves through the kernel.
config::SwitchConfig held_switch();

class HeldPort final : public pipeline::Port {
 public:
  explicit HeldPort(uint16_t id);

  // The next poll takes it. It is lent, as memif's are, unless there is a buffer.
  pipeline::Frame waiting;
  std::function<void()> on_poll = [] {};
  std::vector<Buffer> sent;

 private:
  uint32_t poll(uint16_t queue, pipeline::Receiver& receiver,
                pipeline::PortCounters& counters) override;
  uint32_t transmit(uint16_t queue, std::span<rte_mbuf*> frames,
                    pipeline::PortCounters& counters) override;
  std::byte* reserve(uint16_t /*queue*/, uint32_t bytes) override {
    return sent.emplace_back(bytes).data();
  }
};

}  // namespace weir::fuzz
