// Connects one core's RoCE queue pairs to the pipeline: it turns packets into datagrams, and
// datagrams into packets.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "dataplane/aggregate/result_batch.hpp"
#include "dataplane/nodes/roce_framer.hpp"

namespace weir::pipeline {

// Frees the mbuf behind a message's body.
inline void release_body(const roce::Body& body) {
  rte_pktmbuf_free_seg(static_cast<rte_mbuf*>(body.handle));
}

class RoceEndpoint final : private roce::Output {
 public:
  struct Message {
    roce::Connection* connection = nullptr;
    roce::Message parts;
    bool marked = false;
  };

  RoceEndpoint(Core& core, FaultInjector& faults);

  // Takes a whole IPv4 packet, and whether its ICRC is right. Returns the message that it
  // completes, if any, which the caller must release before the packet goes.
  std::optional<Message> receive(const Datagram& packet, bool is_intact);
  void release(const Message& message) { message.connection->queue_pair.release_message(*this); }

  // Returns the working queue pair that replaces UDP on this path, or null.
  roce::Connection* connection_for(const wire::Path& path, uint16_t tree, uint16_t child) const {
    roce::Connection* const found = table_.find(tree, child, core_.id, path);
    return found != nullptr && found->has_path && !found->queue_pair.has_failed() ? found : nullptr;
  }
  // Sends a child's results of a batch, between begin_batch() and end_batch(). Returns false if the
  // child has no working queue pair.
  bool send_results(aggregate::ResultBatch& batch, uint16_t child);
  void begin_batch() { framer_.begin_batch(); }
  void end_batch() { framer_.end_batch(); }
  // These work like LaneIo's. The messages leave with the next flush().
  void send_result(roce::Connection& connection, wire::Header header, aggregate::Buffer payload,
                   uint32_t bytes);
  void send(roce::Connection& connection, wire::Header header, wire::Bytes body);

  // Call it after each burst, so that a burst sends one ACK and requests one.
  void flush() {
    if (!to_flush_.empty() || core_.now >= deadline_) transmit();
  }
  Cycles deadline() const { return deadline_; }

 private:
  void send(const wire::RoceHeaders& headers, wire::Bytes head, const roce::Body& body,
            wire::Bytes part) override {
    framer_.send({*sender_, headers, head, body, part});
  }
  void* hold() override;
  void release(const roce::Body& body) override { release_body(body); }

  std::nullopt_t drop(uint16_t port, Drop reason) {
    core_.count(port, reason);
    return std::nullopt;
  }
  // These may change the header's flags and telemetry. `hop` is the port's stamp, or null.
  void post_result(roce::Connection& connection, wire::Header& header, const wire::Telemetry* hop,
                   aggregate::Buffer payload, uint32_t bytes);
  bool post(roce::Connection& connection, wire::Header& header, const wire::Telemetry* hop,
            const roce::Body& body);
  void mark_for_flush(roce::Connection& connection);
  void transmit();
  void transmit(roce::Connection& connection, Time now);
  Time now() const {
    return Time(Duration(static_cast<int64_t>(static_cast<double>(core_.now) * ns_per_cycle_)));
  }

  Core& core_;
  RoceFramer framer_;
  const Pools& pools_;
  const roce::Table& table_;
  const double ns_per_cycle_;
  roce::Connection* sender_ = nullptr;  // The connection that send() builds frames for.
  rte_mbuf* arriving_ = nullptr;        // Has the packet that is being received, unless it is lent.

  // These hold queue pair numbers, since the control plane may remove a connection between rounds.
  std::vector<uint32_t> to_flush_;
  std::vector<uint32_t> timed_;
  Cycles deadline_ = kNoDeadline;  // No later than the first of timed_.
};

}  // namespace weir::pipeline
