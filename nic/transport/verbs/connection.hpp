// A rank's queue pairs in one tree. The connection opens one to each lane that its thread serves,
// proves that RoCE gets there and back, and replaces any that fails.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "dataplane/wire/weir/control.hpp"
#include "nic/transport/verbs/queue_pair.hpp"

namespace weir::host::verbs {

class Connection {
 public:
  enum class State : uint8_t {
    kConnecting,
    kConnected,  // Every lane has answered, at least once.
    kWithoutRoce,
    kFailed,
  };

  // The port must outlive it.
  Connection(const Port& port, const QueuePair::Shape& shape, const Connector::Request& request,
             Time now);

  State state() const { return state_; }
  const std::string& failure() const { return failure_; }
  const wire::Admit& admit() const { return admit_; }
  std::string describe() const;

  void on_answer(const wire::Connected& answer);
  // Whether a queue pair is being opened or replaced, and so needs advance().
  bool is_connecting() const { return is_connecting_; }
  // Sends the requests and probes that are due.
  void advance(Link& udp, Time now);

  // These work as in Link and Transport.
  size_t send(uint16_t lane, std::span<const Packet> packets);
  size_t receive(Receiver& receiver);
  // False if all were armed already.
  bool arm();

 private:
  struct Lane {
    std::unique_ptr<QueuePair> queue_pair;
    uint32_t attempt = 0;
    Time due;
  };

  // True if the lane works.
  bool advance(uint16_t index, Link& udp, Time now);
  void on_error(const std::string& reason);
  void stop(State state, const std::string& reason);
  std::string explain_silence() const;

  const Port& port_;
  const QueuePair::Shape shape_;
  const wire::Endpoint parent_;
  const wire::Admit admit_;
  const uint64_t served_lanes_;  // A bit for each.
  const Time give_up_at_;
  std::vector<Lane> lanes_;
  State state_ = State::kConnecting;
  std::string failure_;
  bool is_connecting_ = true;
  bool was_answered_ = false;
};

}  // namespace weir::host::verbs
