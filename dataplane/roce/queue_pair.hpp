// The switch's end of an RC or UC connection: a state machine with no I/O and no clock.
#pragma once

#include "dataplane/roce/requester.hpp"
#include "dataplane/roce/responder.hpp"

namespace weir::roce {

class QueuePair {
 public:
  explicit QueuePair(const Params& params)
      : params_(params), responder_(params_), requester_(params_) {}
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;

  const Params& params() const { return params_; }
  bool has_failed() const { return has_failed_; }

  // The caller must have checked the packet's ICRC and sender. With kMessage, `message` is a
  // datagram that lasts as long as the packet, and until release_message() or the next call.
  Verdict receive(const wire::RocePacket& packet, bool marked, Time now, Output& output,
                  Message& message);
  void release_message(Output& output) { responder_.release(output); }
  // Queues a message. Returns false, and does not keep the body, if there is no room.
  bool post(const wire::Header& header, const Body& body);
  // Call it after a burst of receive() and post() calls, and at the deadline. Returns how many
  // packets it retransmitted.
  uint32_t transmit(Time now, Output& output) {
    responder_.acknowledge(output);
    return requester_.transmit(now, output);
  }
  Time deadline() const { return requester_.deadline(); }
  // Releases all bodies, and rejects all later packets.
  void fail(Output& output);

 private:
  void notify(Time now, Output& output);

  const Params params_;
  Responder responder_;
  Requester requester_;
  Time next_cnp_at_;
  bool has_failed_ = false;
};

}  // namespace weir::roce
