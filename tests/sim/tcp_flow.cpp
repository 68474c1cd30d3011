#include "tests/sim/tcp_flow.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::sim {
namespace {

using FloatSeconds = std::chrono::duration<double>;

constexpr double kCubicBeta = 0.7;
constexpr double kCubicScale = 0.4;
constexpr Duration kTcpTimeout = std::chrono::milliseconds(400);
// The first byte stays 0, so that no link takes a packet for one of Weir's.
constexpr size_t kNumber = 1;
constexpr size_t kDelivered = kNumber + sizeof(uint64_t);
constexpr size_t kAckBytes = kDelivered + sizeof(uint64_t);

Datagram numbered(wire::Endpoint from, wire::Endpoint to, uint64_t number, uint64_t delivered,
                  size_t bytes) {
  Datagram datagram{from, to, std::vector<std::byte>(bytes)};
  wire::store(&datagram.bytes[kNumber], number);
  wire::store(&datagram.bytes[kDelivered], delivered);
  return datagram;
}

uint64_t number_of(const Datagram& datagram) {
  return wire::load<uint64_t>(&datagram.bytes[kNumber]);
}

}  // namespace

TcpFlow::TcpFlow(Network& network, Node from, Node to, uint32_t packet_bytes, Habits habits)
    : network_(network),
      packet_bytes_(packet_bytes),
      habits_(habits),
      sender_(network.bind_any(from, [this](const Datagram& ack) { on_ack(ack); })),
      receiver_(network.bind_any(to, [this](const Datagram& got) {
        ++delivered_;
        if (habits_.uses_ecn && got.marked) ++marked_;
        network_.send(
            numbered(receiver_, sender_, number_of(got), delivered_ - marked_, kAckBytes));
      })) {
  watch();
}

void TcpFlow::on_ack(const Datagram& ack) {
  const uint64_t number = number_of(ack);
  const uint64_t lost = number + 1 - wire::load<uint64_t>(&ack.bytes[kDelivered]);
  const uint64_t oldest = next_ - in_flight_.size();
  if (number < oldest) return;
  const auto acked = in_flight_.begin() + static_cast<ptrdiff_t>(number - oldest);
  const FloatSeconds round_trip = now() - *acked;
  in_flight_.erase(in_flight_.begin(), acked + 1);
  if (std::exchange(lost_, lost) != lost && number > recovery_end_) on_loss();
  if (number >= recovery_end_) grow(round_trip.count());
  window_ = std::min(window_, habits_.most_window);
  send();
}

void TcpFlow::on_loss() {
  peak_ = window_ < peak_ ? window_ * (1 + kCubicBeta) / 2 : window_;
  reno_ = window_ = std::max(2.0, kCubicBeta * window_);
  const FloatSeconds to_peak(std::cbrt(std::max(0.0, peak_ - window_) / kCubicScale));
  peak_at_ = now() + std::chrono::duration_cast<Duration>(to_peak);
  recovery_end_ = next_;
}

void TcpFlow::grow(double round_trip_seconds) {
  if (peak_ == 0) {
    ++window_;
    return;
  }
  const double seconds = FloatSeconds(now() - peak_at_).count() + round_trip_seconds;
  reno_ += 3 * (1 - kCubicBeta) / (1 + kCubicBeta) / window_;
  const double target = std::max(reno_, peak_ + kCubicScale * std::pow(seconds, 3));
  window_ += std::clamp((target - window_) / window_, 0.0, 0.5);
}

void TcpFlow::send() {
  while (static_cast<double>(in_flight_.size() + 1) <= window_) {
    in_flight_.push_back(now());
    network_.send(numbered(sender_, receiver_, next_++, 0, packet_bytes_ - wire::kIpUdpBytes));
  }
}

void TcpFlow::watch() {
  if (!in_flight_.empty() && now() - in_flight_.front() > kTcpTimeout) {
    in_flight_.clear();
    on_loss();
  }
  send();
  network_.scheduler().after(kTcpTimeout / 4, [this] { watch(); });
}

}  // namespace weir::sim
