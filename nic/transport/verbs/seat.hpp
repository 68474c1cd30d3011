// The queue pairs of a rank's seat in one tree: it connects one to each lane, proves that RoCE gets
// there and back, and replaces any that fails.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "dataplane/wire/weir/control.hpp"
#include "nic/transport/verbs/queue_pair.hpp"

namespace weir::host::verbs {

class Seat {
 public:
  enum class State : uint8_t {
    kConnecting,
    kConnected,  // Every lane has answered, at least once.
    kWithoutRoce,
    kFailed,
  };

  // The port must outlive it.
  Seat(const Port& port, const QueuePair::Shape& shape, const wire::Endpoint& parent,
       const wire::Admit& terms, Time now);

  State state() const { return state_; }
  const std::string& failure() const { return failure_; }
  const wire::Endpoint& parent() const { return parent_; }
  const wire::Admit& terms() const { return terms_; }
  std::string describe() const;

  void on_answer(const wire::Connected& answer);
  // Whether advance() has anything to wait for.
  bool is_unsettled() const { return is_unsettled_; }
  // Sends the requests and probes that are due.
  void advance(Link& udp, Time now);

  // As a Link's and a Transport's.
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
  const wire::Admit terms_;
  const Time give_up_at_;
  std::vector<Lane> lanes_;
  State state_ = State::kConnecting;
  std::string failure_;
  bool is_unsettled_ = true;
  bool was_answered_ = false;
};

}  // namespace weir::host::verbs
