#include "nic/transport/verbs/connection.hpp"

#include <bit>

#include "dataplane/base/text.hpp"
#include "nic/transport/error.hpp"

namespace weir::host::verbs {
namespace {

using namespace std::chrono_literals;
using Answer = wire::Connected::Answer;

constexpr Duration kRetryInterval = 25ms;
// Shorter than the lease, so that this more precise error comes first.
constexpr Duration kConnectTimeout = 8s;

}  // namespace

Connection::Connection(const Port& port, const QueuePair::Shape& shape,
                       const Connector::Request& request, Time now)
    : port_(port),
      shape_(shape),
      parent_(request.parent),
      admit_(request.admit),
      served_lanes_(request.lanes),
      give_up_at_(now + kConnectTimeout),
      lanes_(admit_.params.lanes) {}

std::string Connection::describe() const {
  if (state_ != State::kConnected) return "UDP to " + to_string(parent_);
  const QueuePair* const first = lanes_.front().queue_pair.get();
  return fmt::format("{} to {}{}", port_.describe(), to_string(parent_.address),
                     first != nullptr ? fmt::format(", path MTU {}", first->path_mtu()) : "");
}

void Connection::on_answer(const wire::Connected& answer) {
  if (answer.lane >= lanes_.size()) return;
  Lane& lane = lanes_[answer.lane];
  if (!lane.queue_pair || lane.queue_pair->is_connected() || answer.attempt != lane.attempt) return;
  was_answered_ = true;
  if (answer.answer == Answer::kPortHasNoRoce) {
    return stop(State::kWithoutRoce,
                "its port is a kernel socket, which cannot carry RoCE, or shares a NIC whose RoCE "
                "the kernel keeps; see `weir doctor -c` there, or set WEIR_TRANSPORT=udp");
  }
  if (answer.answer == Answer::kNoQueuePairLeft) return on_error("it has no queue pair left");
  if (answer.answer != Answer::kYes || !std::has_single_bit(answer.path_mtu) ||
      answer.path_mtu < wire::kMinPathMtu || answer.path_mtu > port_.path_mtu) {
    return on_error("it does not agree to this rank's queue pair");
  }
  try {
    lane.queue_pair->connect(parent_.address, answer);
    lane.due = {};
  } catch (const Error& error) {
    lane.queue_pair.reset();
    on_error(error.what());
  }
}

// Retry an error on a connection that has worked before, since its link may come back.
void Connection::on_error(const std::string& reason) {
  if (state_ == State::kConnecting) stop(State::kFailed, reason);
}

void Connection::stop(State state, const std::string& reason) {
  state_ = state;
  failure_ = fmt::format("no RoCE to the switch at {}: {}", to_string(parent_), reason);
  lanes_.clear();
  is_connecting_ = false;
}

void Connection::advance(Link& udp, Time now) {
  bool all_work = true;
  try {
    for (size_t index = 0; index < lanes_.size(); ++index) all_work &= advance(index, udp, now);
  } catch (const Error& error) {
    return on_error(error.what());
  }
  is_connecting_ = !all_work;
  if (state_ != State::kConnecting) return;
  if (all_work) {
    state_ = State::kConnected;
  } else if (now >= give_up_at_) {
    on_error(explain_silence());
  }
}

bool Connection::advance(uint16_t index, Link& udp, Time now) {
  if ((served_lanes_ >> index & 1) == 0) return true;
  Lane& lane = lanes_[index];
  if (lane.queue_pair && lane.queue_pair->failure() != nullptr) lane.queue_pair.reset();
  if (lane.queue_pair && lane.queue_pair->has_heard()) return true;
  if (now < lane.due) return false;
  lane.due = now + kRetryInterval;
  if (!lane.queue_pair) {
    ++lane.attempt;
    lane.queue_pair = std::make_unique<QueuePair>(port_, shape_);
  }
  if (lane.queue_pair->is_connected()) {
    const Packet probe;
    lane.queue_pair->send({&probe, 1});
  } else {
    wire::Connect request = lane.queue_pair->request();
    request.lane = index;
    request.nonce = admit_.nonce;
    request.attempt = lane.attempt;
    udp.send_one(parent_, {wire::bytes_of(request), {}});
  }
  return false;
}

std::string Connection::explain_silence() const {
  if (!was_answered_)
    return fmt::format("it did not answer a request to connect in {}", in_seconds(kConnectTimeout));
  return fmt::format(
      "UDP gets through, but nothing came back on {} in {}; UDP port {} must reach the switch and "
      "return (see its 'show drops')",
      port_.describe(), in_seconds(kConnectTimeout), wire::kRocePort);
}

size_t Connection::send(uint16_t lane, std::span<const Packet> packets) {
  QueuePair* const queue_pair = lane < lanes_.size() ? lanes_[lane].queue_pair.get() : nullptr;
  return queue_pair != nullptr && queue_pair->has_heard() ? queue_pair->send(packets) : 0;
}

size_t Connection::receive(Receiver& receiver) {
  size_t count = 0;
  for (const Lane& lane : lanes_) {
    if (!lane.queue_pair) continue;
    count += lane.queue_pair->receive(receiver);
    is_connecting_ |= lane.queue_pair->failure() != nullptr;
  }
  return count;
}

bool Connection::arm() {
  bool armed_any = false;
  for (const Lane& lane : lanes_) armed_any |= lane.queue_pair && lane.queue_pair->arm();
  return armed_any;
}

}  // namespace weir::host::verbs
