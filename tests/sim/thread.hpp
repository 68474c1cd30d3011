// One of a rank's threads: a UDP port, and a loop that runs a little after each cause.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "nic/protocol/reliability/channel_group.hpp"
#include "tests/sim/heap.hpp"
#include "tests/sim/network.hpp"

namespace weir::sim {

struct ThreadModel {
  Node host = 0;
  Duration latency{};                 // The most between a cause and the reaction to it.
  uint64_t transmit_queue_bytes = 0;  // With more than this queued, the link is full.
};

class Thread : public host::Link {
 public:
  Thread(Network& network, ThreadModel model, Random random,
         const std::function<bool(const Datagram&)>& blocks);
  virtual ~Thread() = default;

  wire::Endpoint endpoint() const { return endpoint_; }
  void stop() { is_stopped_ = true; }
  void resume();
  // With `is_refused`, the host's kernel tells whoever sends to the port.
  void end(bool is_refused);
  // NAT gives it a new port at this address. What comes to the old one is lost, or refused.
  void remap(wire::Ipv4 address, bool old_one_refuses);
  void wake_by(Time time);
  void wake_soon() { wake_by(now() + random_.up_to(model_.latency)); }

 protected:
  virtual void on_burst(std::span<const host::Arrival> burst) = 0;
  virtual void run() = 0;
  Time now() const { return network_.scheduler().now(); }

 private:
  size_t send(const wire::Endpoint& to, std::span<const host::Packet> packets) override;
  wire::Endpoint bind(wire::Ipv4 address);
  void receive(Datagram&& datagram);
  void read();
  void set_alarm();
  void on_alarm();

  Network& network_;
  const ThreadModel model_;
  Random random_;
  const std::function<bool(const Datagram&)>& blocks_;
  wire::Endpoint endpoint_;
  std::vector<Datagram> unread_;
  std::vector<host::Arrival> burst_;
  Time wake_at_ = kNever;
  std::vector<Time> alarms_;  // Its events in the scheduler, the earliest last.
  bool is_stopped_ = false;
  bool has_ended_ = false;
};

// A thread other than the session's. Orders and reports are as late as any reaction.
class GroupThread final : public Thread, public host::RemoteGroup {
 public:
  GroupThread(Network& network, ThreadModel model, Random random,
              const std::function<bool(const Datagram&)>& blocks, Thread& session, Heap& heap)
      : Thread(network, model, random, blocks), session_(session), heap_(heap) {
    network.add_to_process(endpoint(), session.endpoint());
  }

  // Whether an allocation has failed on it, once. From then on it only serves visits.
  bool take_failure() { return is_broken_ && !std::exchange(was_failure_taken_, true); }

 private:
  void post(const host::Order& order) override;
  void visit(const std::function<void(host::ChannelGroup&)>& work) override;
  void collect(host::Report& report) override {
    if (!is_broken_) report.take(group_.report);
  }
  void on_burst(std::span<const host::Arrival> burst) override {
    attempt([&] { group_.receive(burst, now()); });
  }
  void attempt(const std::function<void()>& work);
  void run() override;
  void take_orders();

  Thread& session_;
  Heap& heap_;
  bool is_broken_ = false;
  bool was_failure_taken_ = false;
  host::ChannelGroup group_;
  std::vector<host::Order> orders_;
};

}  // namespace weir::sim
