// A receiver whose exceptions do not pass through the transport.
#pragma once

#include <exception>
#include <utility>

#include "nic/transport/transport.hpp"

namespace weir::host {

// A transport still has buffers to return after a burst, and its device may serve other
// communicators.
class GuardedReceiver : private Receiver {
 protected:
  ~GuardedReceiver() = default;

  // Throws what take_burst() has thrown, once the transport has returned.
  size_t receive_from(Transport& transport) {
    const size_t packets = transport.receive(*this);
    if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
    return packets;
  }

 private:
  virtual void take_burst(std::span<const Arrival> burst) = 0;

  void on_burst(std::span<const Arrival> burst) final {
    try {
      if (!thrown_) take_burst(burst);
    } catch (const std::exception&) {
      thrown_ = std::current_exception();
    }
  }

  std::exception_ptr thrown_;
};

}  // namespace weir::host
