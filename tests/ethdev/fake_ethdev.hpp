// An Ethernet device that behaves like a NIC, with the test at the far end of its cable.
//
// It has several queues, RX rings that take their buffers from the caller's pool and drop when they
// are full, TX rings that fill up and free late, rx_queue_count, RSS and flow rules. It drops
// what is beyond its MTU or for another MAC address. model.hpp has what differs between NICs.
//
// Distributions do not ship DPDK's headers for drivers. So a net_null device lends it a place in
// DPDK's table of ports, and it then replaces that port's burst functions. The linker sends the
// control calls in meson.build here first, and those for any other device go on to DPDK.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tests/ethdev/model.hpp"

namespace weir::test {

// Any thread may call it. It must outlive the program that opens it.
class FakeEthdev {
 public:
  using Frame = std::vector<std::byte>;
  struct State;

  explicit FakeEthdev(const NicModel& model = {});
  FakeEthdev(const FakeEthdev&) = delete;
  FakeEthdev& operator=(const FakeEthdev&) = delete;
  ~FakeEthdev();

  // DPDK's device arguments, with which a program opens it.
  const std::string& device() const;

  // The frames arrive all at once. One whose RX ring is full is missed.
  void deliver(std::span<const Frame> frames);
  void deliver(const Frame& frame) { deliver({&frame, 1}); }
  // Gets the frames that the port leaves to the kernel, on the thread that delivers them.
  void on_kernel_frame(std::function<void(const Frame&)> hook);
  // Sends one frame from a TX ring, if any waits there. Until then the frame holds its descriptor.
  std::optional<Frame> take();

  size_t flow_rules() const;
  uint64_t missed() const;
  bool is_promiscuous() const;
  size_t rx_waiting(uint16_t queue) const;

  // Runs on the polling thread before each RX burst, so a test can pace or stall that thread.
  void before_rx_burst(std::function<void(uint16_t queue)> hook);

 private:
  std::unique_ptr<State> state_;
};

}  // namespace weir::test
