// The ICMP errors that a UDP socket's datagrams have met.
#pragma once

#include <atomic>
#include <optional>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/wire/weir/refusal.hpp"

namespace weir {

// Each error makes the socket's next send or receive fail, or end early. Only then need the queue
// be read. Until it is, poll() reports the socket as ready.
class ErrorQueue {
 public:
  static void enable(const Descriptor& socket);

  // Any thread may call.
  void note_failure() { may_have_errors_.store(true, std::memory_order_relaxed); }
  bool may_have_errors() const { return may_have_errors_.load(std::memory_order_relaxed); }
  // Calls take(peer, refusal) for the refusals, and drops the other errors, which say nothing of a
  // peer's life.
  template <typename Take>
  void drain(const Descriptor& socket, Take take) {
    constexpr int kMostAtOnce = 64;
    may_have_errors_ = false;
    for (int count = 0; count < kMostAtOnce; ++count) {
      const std::optional<Error> error = read(socket);
      if (!error) return;
      if (error->refusal) take(error->peer, *error->refusal);
    }
    note_failure();
  }

 private:
  struct Error {
    wire::Endpoint peer;
    std::optional<wire::Refusal> refusal;
  };

  static std::optional<Error> read(const Descriptor& socket);

  std::atomic<bool> may_have_errors_{false};
};

}  // namespace weir
