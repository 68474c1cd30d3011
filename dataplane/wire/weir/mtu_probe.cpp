#include "dataplane/wire/weir/mtu_probe.hpp"

#include <algorithm>

namespace weir::wire {
namespace {

constexpr uint32_t kRoundsPerStep = 3;
constexpr uint32_t kSizesPerStep = 8;
constexpr Duration kFirstProbeInterval = std::chrono::milliseconds(10);
constexpr Duration kFullLinkInterval = std::chrono::milliseconds(1);

}  // namespace

MtuProbe::MtuProbe(uint64_t nonce, uint32_t most_chunk_bytes)
    : nonce_(nonce), most_(most_chunk_bytes), top_(most_), interval_(kFirstProbeInterval) {}

bool MtuProbe::receive(Bytes datagram) {
  const auto reply = load<Echo>(datagram.data());
  if (reply.preamble.type != Type::kEchoReply) return false;
  if (is_done()) return true;
  most_ = std::min(most_, chunk_bytes_for_mtu(reply.mtu));
  top_ = std::min(top_, most_);
  if (reply.lanes == 0) {
    passed_ = most_;  // No chunk takes the path to a controller.
  } else if (datagram.size() >= kHeaderBytes + kMinChunkBytes) {
    passed_ = std::max(passed_, chunk_bytes_for_mtu(datagram.size() + kIpUdpBytes));
  } else if (datagram.size() == marker_bytes()) {
    end_round();
  }
  return true;
}

void MtuProbe::end_round() {
  if (round_ != 0 && round_ % kRoundsPerStep == 0 && passed_ < top_) {
    const uint32_t least_failed = top_ - (top_ - passed_ - 1) / step_ * step_;
    top_ = least_failed - kChunkMultiple;
    step_ = ((top_ - passed_) / (kSizesPerStep * kChunkMultiple) + 1) * kChunkMultiple;
  }
  ++round_;
  unsent_ = {marker_bytes()};
  if (top_ != most_) unsent_.push_back(kHeaderBytes + most_);
  for (uint32_t size = top_; size > passed_; size -= std::min(size, step_)) {
    unsent_.push_back(kHeaderBytes + size);
  }
  interval_ = kFirstProbeInterval;
}

Time MtuProbe::transmit(const std::function<bool(Bytes)>& send, Time now) {
  if (is_done()) return kNever;
  // Only the short echo is repeated, so a slow peer gets little more. Alone, it also cannot be
  // lost as the end of a train that is too wide.
  if (unsent_.empty() && now >= resend_at_) unsent_ = {marker_bytes()};
  if (unsent_.empty()) return resend_at_;
  for (; !unsent_.empty(); unsent_.pop_back()) {
    std::vector<std::byte> echo(unsent_.back());
    store(echo.data(), Echo{.nonce = nonce_});
    if (!send(echo)) return now + kFullLinkInterval;
  }
  resend_at_ = now + interval_;
  interval_ = std::min<Duration>(2 * interval_, kHeartbeatInterval);
  return resend_at_;
}

}  // namespace weir::wire
