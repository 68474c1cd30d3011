// A switch process: the real tree table and registry, watched as they use memory and the network.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "ctrl/jobs/registry.hpp"
#include "dataplane/aggregate/backlog.hpp"
#include "dataplane/aggregate/intake.hpp"
#include "tests/sim/checked_memory.hpp"
#include "tests/sim/network.hpp"

namespace weir::sim {

struct SwitchModel {
  jobs::Policy policy;
  uint16_t lanes = 1;
  uint16_t port = wire::kDefaultUdpPort;
  uint32_t mtu = 9000;
  Duration control_delay = std::chrono::microseconds(50);  // From a lane to the registry.
  double fault_loss = 0;                                   // The ring to the registry is full.
  double memory_shortage = 0;  // Every free buffer is still in a transmit queue.
  Duration packet_time{};      // What a packet costs its lane's core. With 0, the core is no limit.
  Duration poll_time{};  // The most that an idle core takes to see a packet. More come meanwhile.
  uint32_t ring_packets = 1024;  // Each core's receive ring.
  bool host_refuses = false;     // Its kernel answers for its ports while it is down.
  bool is_in_rank = false;
};

// The switch has one port for each node that talks to it.
class Switch final : jobs::Environment, aggregate::LaneIo {
 public:
  Switch(Network& network, Node node, SwitchModel model, Random random);
  ~Switch();

  // The process dies without telling anyone, and starts again with no state.
  void kill();
  void start();
  // As SIGSTOP and SIGCONT do.
  void stop() { is_stopped_ = true; }
  void resume();
  jobs::Installed install(const jobs::Installation& installation);
  // Other trees take the memory that is not reserved, for a lease or until a job needs room.
  void reserve_all_but(uint64_t bytes);
  // Closes the peer's port, as when a memif peer dies.
  void close_port(Node peer);

  Node node() const { return node_; }
  bool is_up() const { return registry_ != nullptr; }
  jobs::Registry& registry() { return *registry_; }
  const SwitchModel& model() const { return model_; }
  size_t buffers_in_use() const { return memory_.buffers_in_use(); }
  uint64_t count(aggregate::Verdict verdict) const {
    return verdicts_[static_cast<size_t>(verdict)];
  }

  // The packets that have reached it, also those that found a ring full.
  uint64_t arrivals() const { return arrivals_; }
  // Its cores take no packets for so long, as when the process is not scheduled.
  void starve(Duration span) { starved_until_ = now() + span; }
  uint64_t ring_overflows() const { return ring_overflows_; }
  uint64_t chunks_of_zeros() const { return chunks_of_zeros_; }

  bool knows_every_path = false;

 private:
  struct Peer {
    int64_t credit_bytes = 0;
    bool has_echoed = false;
    std::set<uint64_t> challenges;
  };

  struct Core {
    aggregate::Backlog backlog;
    aggregate::Intake intake;
    std::deque<Datagram> ring;
    std::vector<Datagram> burst;
    bool is_busy = false;
  };

  wire::Endpoint lane_endpoint(uint16_t lane) const {
    return {address_of(node_), static_cast<uint16_t>(model_.port + lane)};
  }
  void arrive(Core& core, Datagram&& datagram);
  void take_burst(Core& core);
  void receive(Core& core, std::span<Datagram> burst);
  void run_control();
  wire::Path path_of(const Datagram& datagram) const;
  uint16_t lane_of(const Datagram& datagram) const {
    return static_cast<uint16_t>(datagram.to.port - model_.port);
  }
  void tick();
  void end_reservations();
  Peer& peer_at(const wire::Endpoint& endpoint) {
    return peers_[number_of({endpoint.address, network_.process_of(endpoint).port})];
  }
  void transmit(const wire::Path& path, uint16_t lane, wire::Bytes head, wire::Bytes body);
  uint64_t reservation_for(wire::Endpoint rank) const;
  void check_memory(wire::Header header, wire::Endpoint from);
  Time now() const override { return network_.scheduler().now(); }

  void send(const wire::Path& path, uint16_t lane, wire::Bytes datagram) override;
  std::optional<wire::Path> path_to(const wire::Endpoint& parent,
                                    std::optional<wire::Ipv4> via) override;
  uint32_t mtu(const wire::Path& /*path*/) const override { return model_.mtu; }
  bool installs_late() const override { return model_.is_in_rank; }
  void synchronize() override {}
  aggregate::SlotMemory& slot_memory() override { return *this; }
  uint64_t random() override;
  void log(std::string_view /*line*/) override {}

  aggregate::Buffer acquire() override;
  void release(aggregate::Buffer buffer) override { memory_.release(buffer); }
  void send_result(const wire::Path& path, const wire::Header& header, aggregate::Buffer payload,
                   uint32_t bytes) override;
  void send(const wire::Path& path, const wire::Header& header, wire::Bytes body) override;
  void raise(const aggregate::Fault& fault) override;

  Network& network_;
  const Node node_;
  const SwitchModel model_;
  Random random_;
  CheckedMemory memory_;
  aggregate::TreeTable trees_;
  std::unique_ptr<jobs::Registry> registry_;
  std::deque<Core> cores_;
  uint64_t arrivals_ = 0;
  uint64_t ring_overflows_ = 0;
  uint64_t chunks_of_zeros_ = 0;
  Time starved_until_;

  const aggregate::Intake* current_ = nullptr;  // The one at work.
  std::map<uint64_t, uint64_t> reservations_;   // By a tree's key and number.
  std::unordered_map<uint64_t, Peer> peers_;    // By address and process.
  std::deque<Datagram> for_control_;
  bool is_ticking_ = false;
  bool is_stopped_ = false;
  std::vector<Datagram> unread_;   // While it is stopped.
  std::vector<uint32_t> fillers_;  // The ids of reserve_all_but()'s trees.
  std::array<uint64_t, aggregate::kVerdictNames.size()> verdicts_{};
};

}  // namespace weir::sim
