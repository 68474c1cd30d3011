// A real switch whose ports are DPDK's ring devices, with the test at their other ends.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ctrl/switch/switch.hpp"
#include "tests/ctrl/switch/frames.hpp"

struct rte_ring;

namespace weir::test {

// Throws if the condition has not come true after a long time.
void wait_until(const std::string& what, const std::function<bool()>& condition);

class Rig {
 public:
  static constexpr uint32_t kRingFrames = 64;

  static void start_dpdk();

  // Each port of kind kDevice gets a ring device with `queues` queues, and a MAC if it has none.
  explicit Rig(config::SwitchConfig config, uint16_t queues = 1);
  ~Rig();

  Switch* operator->() const { return switch_.get(); }

  // In mbufs of `segment_bytes`, chained. It waits for room.
  void send(uint16_t port, wire::Bytes frame, uint16_t segment_bytes = 12000);
  // The next frame of any queue. It waits for one.
  Frame receive(uint16_t port);
  // Whether nothing has come, once the switch has dealt with all that was sent.
  bool is_quiet(uint16_t port);

  uint64_t dropped(const std::string& reason) const;
  uint64_t counted(const std::string& event) const;
  void await_drops(const std::string& reason, uint64_t count = 1) const;
  // Has the bridge learn a MAC address.
  void announce(uint16_t port, const wire::Mac& source, uint16_t tag = 0);

  // Of the last frame received: where its second segment was, or null.
  const void* shared_part = nullptr;

 private:
  struct Wire {
    std::string device;
    std::vector<rte_ring*> to_switch;
    std::vector<rte_ring*> from_switch;
  };

  std::vector<Wire> wires_;
  std::unique_ptr<Switch> switch_;
};

}  // namespace weir::test
