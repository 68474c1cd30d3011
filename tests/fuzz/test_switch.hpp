// The registry and lanes of a switch or of a rank's aggregator, with a queue in place of its ports.
#pragma once

#include <deque>

#include "ctrl/jobs/registry.hpp"
#include "dataplane/base/secret.hpp"
#include "tests/fuzz/target.hpp"

namespace weir::fuzz {

struct Datagram {
  wire::Endpoint from;
  wire::Endpoint to;
  Buffer bytes;
  bool marked = false;
};

using Wire = std::deque<Datagram>;

class TestSwitch final : jobs::Environment, aggregate::LaneIo {
 public:
  static constexpr uint16_t kLanes = 2;

  TestSwitch(wire::Ipv4 address, const std::vector<jobs::Tenant>& tenants, Wire& out,
             const Time& now, bool is_in_rank = false);

  void receive(const Datagram& datagram);
  jobs::Registry& registry() { return registry_; }
  // Call it once every lease has had the time to end.
  void require_empty() const;

  bool has_memory = true;

 private:
  void send(const wire::Path& path, uint16_t lane, wire::Bytes datagram) override;
  std::optional<wire::Path> path_to(const wire::Endpoint& parent,
                                    std::optional<wire::Ipv4> /*via*/) override {
    return wire::Path{.remote = parent};
  }
  uint32_t mtu(const wire::Path& /*path*/) const override { return 1500; }
  bool installs_late() const override { return is_in_rank_; }
  void synchronize() override {}
  aggregate::SlotMemory& slot_memory() override { return *this; }
  uint64_t random() override { return random_secret(); }
  void log(std::string_view line) override;

  aggregate::Buffer acquire() override;
  void release(aggregate::Buffer buffer) override;
  void send_result(const wire::Path& path, const wire::Header& header, aggregate::Buffer payload,
                   uint32_t bytes) override {
    send(path, header, {payload.data, bytes});
  }
  void send(const wire::Path& path, const wire::Header& header, wire::Bytes body) override;
  void raise(const aggregate::Fault& fault) override { faults_.push_back(fault); }
  Time now() const override { return now_; }

  const wire::Ipv4 address_;
  const bool is_in_rank_;
  Wire& out_;
  const Time& now_;
  size_t buffers_ = 0;
  std::vector<aggregate::Fault> faults_;
  aggregate::TreeTable trees_;
  jobs::Registry registry_;
};

// A name or a reason from the network must not forge a line, or steer a terminal.
void require_one_line(std::string_view line);

}  // namespace weir::fuzz
