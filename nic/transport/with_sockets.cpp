#include "nic/transport/with_sockets.hpp"

#include <future>
#include <mutex>
#include <utility>

#include "dataplane/wire/weir/preamble.hpp"
#include "nic/transport/signals_blocked.hpp"
#include "nic/transport/udp.hpp"

namespace weir::host {
namespace {

// While the device carries the data, the sockets get only the answers to heartbeats.
constexpr Duration kIdlePollInterval = std::chrono::milliseconds(1);
constexpr Duration kReopenInterval = std::chrono::milliseconds(500);

bool has_chunks(std::span<const Packet> packets) {
  return !packets.empty() &&
         wire::load<wire::Preamble>(packets.front().head.data()).type == wire::Type::kContribution;
}

// Such a job's data takes one of the two at a time, and the thread sleeps on that one.
class WithSockets final : public Transport {
 public:
  WithSockets(std::unique_ptr<Transport> device, std::function<std::unique_ptr<Transport>()> reopen)
      : device_(std::move(device)), reopen_(std::move(reopen)) {}

  size_t send(const wire::Endpoint& to, std::span<const Packet> packets) override {
    if (is_broken_) return packets.size();
    if (has_chunks(packets)) uses_sockets_ = false;
    return device_->send(to, packets);
  }
  Link& to_ranks() override { return to_ranks_; }

  size_t receive(Receiver& receiver) override {
    size_t count = device_->receive(receiver);
    const Time now = Clock::now();
    if (&active() != device_.get() || now - polled_at_ >= kIdlePollInterval) {
      polled_at_ = now;
      count += sockets_->receive(receiver);
    }
    if (is_broken_) reopen(now);
    return count;
  }

  void sleep(Duration span) override { active().sleep(span); }
  void wake() override {
    sockets_->wake();
    const std::lock_guard lock(mutex_);
    device_->wake();
  }
  Duration spin() const override { return active().spin(); }
  bool wakes() const override { return active().wakes(); }
  std::optional<std::string> breakdown() const override {
    auto reason = device_->breakdown();
    is_broken_ = reason.has_value();
    return reason;
  }

  Connector* connector() override { return device_->connector(); }
  Limits limits(const wire::Endpoint& to) const override { return device_->limits(to); }
  Limits limits_to_ranks() override { return sockets_->limits_to_ranks(); }
  void register_buffer(wire::Bytes buffer) override { device_->register_buffer(buffer); }
  void deregister_buffer(wire::Bytes buffer) override { device_->deregister_buffer(buffer); }
  const char* name() const override { return device_->name(); }
  std::string describe() const override { return device_->describe(); }

 private:
  struct ToRanks final : Link {
    explicit ToRanks(WithSockets& both) : owner(both) {}
    size_t send(const wire::Endpoint& to, std::span<const Packet> packets) override {
      if (has_chunks(packets)) owner.uses_sockets_ = true;
      return owner.sockets_->to_ranks().send(to, packets);
    }
    WithSockets& owner;
  };

  Transport& active() const { return uses_sockets_ || is_broken_ ? *sockets_ : *device_; }

  // A switch that hangs keeps the opener waiting for as long as a lease, so that is another thread.
  void reopen(Time now) {
    if (!reopened_.valid()) {
      if (now - reopened_at_ < kReopenInterval) return;
      const SignalsBlocked blocked;
      reopened_ = std::async(std::launch::async, reopen_);
    }
    if (reopened_.wait_for(Duration()) != std::future_status::ready) return;
    reopened_at_ = now;
    std::unique_ptr<Transport> device = reopened_.get();
    if (!device) return;
    is_broken_ = false;
    const std::lock_guard lock(mutex_);
    device_.swap(device);
  }

  std::mutex mutex_;  // Keeps wake() from a device that is being replaced.
  std::unique_ptr<Transport> device_;
  const std::function<std::unique_ptr<Transport>()> reopen_;
  const std::unique_ptr<Transport> sockets_ = open_udp({});
  ToRanks to_ranks_{*this};
  bool uses_sockets_ = false;
  mutable bool is_broken_ = false;
  Time polled_at_;
  Time reopened_at_;
  std::future<std::unique_ptr<Transport>> reopened_;
};

}  // namespace

std::unique_ptr<Transport> with_sockets(std::unique_ptr<Transport> device,
                                        std::function<std::unique_ptr<Transport>()> reopen) {
  return std::make_unique<WithSockets>(std::move(device), std::move(reopen));
}

}  // namespace weir::host
