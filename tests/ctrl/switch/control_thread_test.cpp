#include "ctrl/switch/control_thread.hpp"

#include <gtest/gtest.h>

#include <future>
#include <latch>

#include "ctrl/switch/daemon/eal.hpp"
#include "ctrl/switch/daemon/workers.hpp"
#include "tests/ctrl/switch/rig.hpp"
#include "tests/ctrl/switch/scripted_rank.hpp"

namespace weir::test {
namespace {

// A port with one rank behind it, which joins and then falls silent. Its device hangs in status().
class HangingPort final : public pipeline::Port {
 public:
  HangingPort() : Port(0, 1500) { traits_.mac = kSwitchMac; }

  std::atomic<bool> should_join{false};
  mutable std::latch has_hung{1};
  std::latch may_return{1};

 private:
  uint32_t poll(uint16_t /*queue*/, pipeline::Receiver& receiver,
                pipeline::PortCounters& /*counters*/) override {
    if (!should_join.exchange(false)) return 0;
    std::array<std::byte, 1500> bytes{};
    pipeline::Frame join{{bytes.data(), rank_.write_join(bytes.data())}};
    receiver.receive(id(), {&join, 1}, false);
    return 1;
  }

  uint32_t transmit(uint16_t /*queue*/, std::span<rte_mbuf*> frames,
                    pipeline::PortCounters& /*counters*/) override {
    for (rte_mbuf* const frame : frames) {
      if (!rank_.admit()) rank_.hear(pipeline::bytes_of(*frame).subspan(kDatagramOffset));
      rte_pktmbuf_free(frame);
    }
    should_join = !rank_.admit();
    return frames.size();
  }

  pipeline::PortStatus status() const override {
    has_hung.count_down();
    may_return.wait();
    return {};
  }

  ScriptedRank rank_{1, 0, 1024};
};

TEST(ControlThread, AdmitsJobsAndEndsLeasesWhileManagementHoldsTheOtherLocks) {
  control::start_eal(
      {.footprint = {.hugepages = config::Hugepages::kOff, .table_bytes = 64 << 20}});
  config::SwitchConfig config = config::resolve(config::SwitchConfig{
      .aggregation = {.memory_bytes = 16 << 20, .lease = std::chrono::seconds(1)},
      .ports = {{.name = "p0", .kind = config::PortKind::kMemif, .device = "/unused"}}});
  const control::Assembly assembly(
      config, {}, [](uint16_t, const pipeline::Pools&) { return std::make_unique<HangingPort>(); });
  pipeline::Dataplane& dataplane = *assembly.dataplane;
  auto& port = static_cast<HangingPort&>(*dataplane.ports[0]);
  control::NetworkService network(config, dataplane, Clock::now());
  control::JobManager jobs(config, dataplane, network.paths());
  control::PortManager ports(config, dataplane, jobs);
  const control::Workers workers(dataplane, {});
  const control::ControlThread control(config, dataplane, jobs, network);

  const std::lock_guard table_request(network.mutex());
  const auto port_request = std::async(std::launch::async, [&] { ports.status(0); });
  port.has_hung.wait();
  port.should_join = true;
  EXPECT_NO_THROW({
    wait_until("the admission", [&] { return jobs.totals().jobs_admitted == 1; });
    wait_until("the lease to end", [&] { return jobs.totals().jobs_running == 0; });
  });
  port.may_return.count_down();
  port_request.wait();
}

}  // namespace
}  // namespace weir::test
