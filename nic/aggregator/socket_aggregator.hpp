// A switch's aggregation and job logic on one kernel socket, for a rank's process.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "ctrl/jobs/registry.hpp"
#include "dataplane/aggregate/backlog.hpp"
#include "dataplane/aggregate/intake.hpp"
#include "dataplane/socket/error_queue.hpp"
#include "dataplane/trains/result_trains.hpp"
#include "nic/aggregator/heap_slots.hpp"
#include "nic/transport/fork_guard.hpp"
#include "nic/transport/scratch.hpp"

namespace weir::host {

// It has one lane. Only one thread may call at a time.
class SocketAggregator final : jobs::Environment, aggregate::LaneIo {
 public:
  // The socket is from bind_lane(). Ranks' errors call the aggregator by `name`.
  SocketAggregator(Descriptor socket, jobs::Policy policy, std::string name);

  int descriptor() const { return socket_.get(); }
  // Admits the ranks that have this token too. Until it has one, it answers nobody.
  void add_token(const std::string& token);
  // Handles a burst, if one has come.
  void receive();
  // Call it about ten times a second.
  void tick(Time now);
  // Takes a part in a controller's tree. Returns why it cannot, or nothing.
  std::string install(const jobs::Installation& installation);
  // Tells the ranks of its jobs why their trees end.
  void stop(const wire::Failure& failure);
  void stop_for_lack_of_memory() noexcept;

 private:
  struct Buffers {
    ReceiveBatch received{16};
    ResultTrains trains;
    std::array<std::byte, Train::kMaxBytes> sums;
  };

  void take(const wire::Path& path, wire::Bytes datagram, bool is_marked);
  void flush_sums();
  void send_trains(const wire::Path& path, std::span<const Train> trains);
  void send_one(const wire::Path& path, wire::Bytes head, wire::Bytes body);
  bool await_room();

  void send(const wire::Path& path, uint16_t lane, wire::Bytes datagram) override;
  uint64_t random() override;
  void log(std::string_view /*line*/) override {}
  std::string_view name() const override { return name_; }
  std::optional<wire::Path> path_to(const wire::Endpoint& parent,
                                    std::optional<wire::Ipv4> via) override {
    return wire::Path{.local_address = via.value_or(wire::Ipv4()), .remote = parent};
  }
  bool installs_late() const override { return true; }
  uint32_t mtu(const wire::Path& path) const override;
  void synchronize() override {}
  aggregate::SlotMemory& slot_memory() override { return *this; }

  aggregate::Buffer acquire() override;
  void release(aggregate::Buffer buffer) override { slots_.release(buffer); }
  void send_result(const wire::Path& path, const wire::Header& header, aggregate::Buffer payload,
                   uint32_t bytes) override;
  void send_results(aggregate::ResultBatch& batch) override;
  void send(const wire::Path& path, const wire::Header& header, wire::Bytes body) override;
  void raise(const aggregate::Fault& fault) override { faults_.push_back(fault); }
  Time now() const override { return now_; }

  const Descriptor socket_;
  const ForkGuard fork_guard_{socket_.get()};
  const std::string name_;
  const bool uses_gso_;
  ErrorQueue errors_;
  aggregate::Backlog backlog_;
  bool is_backlogged_ = false;
  Scratch<Buffers> scratch_;
  Buffers* buffers_ = nullptr;  // During receive().
  Train sums_;  // On their way up, in `buffers_`. They leave before any other packet.
  wire::Path sums_path_;
  Time now_;
  Time summed_at_;
  std::vector<aggregate::Fault> faults_;  // They wait until no lane is in use.

  HeapSlots slots_;
  aggregate::TreeTable trees_;
  aggregate::Intake intake_{trees_, 0, *this};
  jobs::Registry registry_;
};

}  // namespace weir::host
