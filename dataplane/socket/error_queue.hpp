// The ICMP errors that a UDP socket's datagrams have met.
#pragma once

#include <atomic>
#include <functional>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/wire/weir/refusal.hpp"

namespace weir {

// Each error makes the socket's next send or receive fail, or end early. Only then need the queue
// be read. Until it is, poll() reports the socket as ready.
class ErrorQueue {
 public:
  using Take = std::function<void(const wire::Endpoint& peer, const wire::Refusal&)>;

  static void enable(const Descriptor& socket);

  // Any thread may call.
  void note_failure() { may_have_errors_.store(true, std::memory_order_relaxed); }
  bool may_have_errors() const { return may_have_errors_.load(std::memory_order_relaxed); }
  // Passes on the refusals and drops the other errors, which say nothing of a peer's life.
  void drain(const Descriptor& socket, const Take& take);

 private:
  std::atomic<bool> may_have_errors_{false};
};

}  // namespace weir
