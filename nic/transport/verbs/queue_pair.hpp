// A rank's queue pair to one lane, with a registered ring each way. The switch can write only to
// the inbound ring, never to the caller's memory. wire/roce/connect.hpp describes the messages.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "dataplane/wire/roce/connect.hpp"
#include "nic/transport/verbs/port.hpp"

namespace weir::host::verbs {

class QueuePair {
 public:
  struct Shape {
    wire::Service service{};
    uint8_t traffic_class = 0;
    uint32_t datagram_bytes = 0;
    uint32_t in_flight = 0;  // Chunks.
  };

  // The most chunks in flight that one queue pair on the device has room for.
  static uint32_t most_in_flight(const Device& device);
  // The memory that its rings lock for each chunk in flight.
  static uint32_t locked_bytes(uint32_t datagram_bytes);

  // Throws Error, as does connect(). The port must outlive it.
  QueuePair(const Port& port, const Shape& shape);
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;

  // The caller fills in the nonce, the lane and the attempt.
  wire::Connect request() const;
  void connect(wire::Ipv4 remote, const wire::Connected& answer);

  // Returns how many it took. An empty one asks for an empty answer.
  size_t send(std::span<const Packet> packets);
  // Returns how many completions there were.
  size_t receive(Receiver& receiver);

  // Has the next completion raise an event. False if it already would.
  bool arm();
  // Reads all of a device's events.
  static void disarm_woken(const Device& device);

  bool is_connected() const { return path_mtu_ != 0; }
  uint32_t path_mtu() const { return path_mtu_; }
  bool has_heard() const { return has_heard_; }
  // Why it has stopped working, or null.
  const char* failure() const { return failure_; }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(std::byte* memory) const;
  };

  std::byte* inbound_slot(uint32_t number) const {
    return memory_.get() + size_t{number & (inbound_slots_ - 1)} * slot_bytes_;
  }
  std::byte* outbound_slot(uint32_t number) const {
    return memory_.get() + size_t{inbound_slots_ + (number & (outbound_slots_ - 1))} * slot_bytes_;
  }
  void register_rings();
  void modify(ibv_qp_attr attributes, int mask, const std::string& what);
  void watch_silence();
  void post_receives(uint32_t count);
  // Fills in one or two pieces, and returns how many there are.
  int gather(const Packet& packet, std::byte* slot, ibv_sge* pieces) const;
  // Returns the message's datagram, or nothing. On UC that is a copy, the `index`th of its burst.
  wire::Bytes read_slot(uint32_t number, uint32_t bytes, size_t index);

  const Port& port_;
  const Shape shape_;
  const uint32_t slot_bytes_;
  const uint32_t outbound_slots_;
  const uint32_t inbound_slots_;
  const uint32_t first_psn_;

  std::unique_ptr<std::byte, Unmap> memory_;
  Owned<ibv_mr, ibv_dereg_mr> inbound_;
  Owned<ibv_mr, ibv_dereg_mr> outbound_;
  Owned<ibv_cq, ibv_destroy_cq> completions_;
  Owned<ibv_qp, ibv_destroy_qp> queue_pair_;
  std::vector<std::byte> copies_;

  uint32_t remote_key_ = 0;
  uint32_t path_mtu_ = 0;
  uint32_t sent_ = 0;
  uint32_t completed_ = 0;
  uint32_t read_ = 0;        // The switch may reuse the slots of all messages before it.
  uint32_t unanswered_ = 0;  // Calls of send().
  Time doubted_since_;
  bool is_armed_ = false;
  bool has_heard_ = false;
  const char* failure_ = nullptr;
};

}  // namespace weir::host::verbs
