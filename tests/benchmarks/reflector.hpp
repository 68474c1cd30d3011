// A transport that plays the switch of a job of one rank, on the rank's own thread.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>
#include <vector>

#include "dataplane/socket/doorbell.hpp"
#include "dataplane/wire/weir/run.hpp"
#include "nic/transport/transport.hpp"

namespace weir::host {

// One rank's sum is its input, so each result points at its contribution's payload.
class Reflector final : public Transport {
 public:
  explicit Reflector(const wire::TreeParams& params) : params_(params) {}

  // The time that it has taken from its thread. Any thread may read it.
  Duration spent() const { return Duration(spent_.load(std::memory_order_relaxed)); }

  size_t send(const wire::Endpoint& /*to*/, std::span<const Packet> packets) override {
    const Time start = Clock::now();
    for (auto rest = packets; !rest.empty();) rest = rest.subspan(reflect_run(rest));
    spent_.store((spent() + (Clock::now() - start)).count(), std::memory_order_relaxed);
    return packets.size();
  }

  size_t receive(Receiver& receiver) override {
    for (const auto& answer : std::exchange(answers_, {})) receiver.on_datagram(answer, false);
    const size_t first = received_ % kRing;
    const size_t count = std::min({sent_ - received_, kRing - first, kBurst});
    if (count != 0) receiver.on_burst({&results_[first], count});
    received_ += count;
    return count;
  }

  void sleep(Duration span) override {
    std::vector<pollfd> none;
    if (sent_ == received_ && answers_.empty()) doorbell_.sleep(none, span);
  }
  void wake() override { doorbell_.ring(); }
  Duration spin() const override { return std::chrono::microseconds(300); }
  Limits limits(const wire::Endpoint& /*to*/) const override {
    return {wire::kIpUdpBytes + uint32_t{wire::kHeaderBytes} + params_.chunk_bytes, kRing};
  }
  std::optional<std::string> breakdown() const override { return std::nullopt; }
  const char* name() const override { return "reflector"; }
  std::string describe() const override { return {}; }

 private:
  static constexpr size_t kRing = 256;
  static constexpr size_t kBurst = 64;

  size_t reflect_run(std::span<const Packet> packets) {
    const wire::Bytes first = packets.front().head;
    wire::Header header;
    if (!wire::decode(first, header)) answer(first);
    if (first.size() != wire::kHeaderBytes || header.type != wire::Type::kContribution) return 1;
    header.type = wire::Type::kResult;
    header.flags = wire::kLastArrival;
    header.completions = header.sequence + 1;
    header.released = header.received;
    const wire::HeaderBytes result = wire::encode(header);
    uint32_t count = 0;
    for (; count < packets.size() &&
           wire::continues_run(first.data(), packets[count].head.data(), count);
         ++count) {
      const size_t place = sent_++ % kRing;
      wire::encode_in_run(result.data(), count, headers_[place].data());
      results_[place] = {headers_[place], packets[count].body};
    }
    return count;
  }

  void answer(wire::Bytes request) {
    const auto add = [&](const auto& message) {
      const auto encoded = wire::encode(message, wire::kVersion);
      answers_.emplace_back(encoded.bytes().begin(), encoded.bytes().end());
    };
    if (const auto join = wire::parse<wire::Join>(request)) {
      add(wire::Admit{.nonce = join->nonce, .params = params_, .lease_ms = 10'000});
    } else if (const auto beat = wire::parse<wire::Heartbeat>(request)) {
      add(wire::Status{.is_ready = 1, .nonce = beat->nonce, .progress = beat->progress});
    }
  }

  const wire::TreeParams params_;
  std::array<wire::HeaderBytes, kRing> headers_{};
  std::array<Arrival, kRing> results_{};
  size_t sent_ = 0;
  size_t received_ = 0;
  std::vector<std::vector<std::byte>> answers_;
  std::atomic<Duration::rep> spent_{0};
  Doorbell doorbell_;
};

}  // namespace weir::host
