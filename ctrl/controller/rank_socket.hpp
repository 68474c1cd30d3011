// The kernel UDP socket on which ranks reach the controller.
#pragma once

#include <array>
#include <optional>

#include "ctrl/config/switch_config.hpp"
#include "dataplane/wire/address.hpp"
#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/descriptor.hpp"

namespace weir::controller {

class RankSocket {
 public:
  explicit RankSocket(wire::Endpoint endpoint);

  int descriptor() const { return socket_.get(); }
  wire::Endpoint endpoint() const { return endpoint_; }

  // For one thread. The bytes last until the next call. None if nothing waits.
  std::optional<wire::Bytes> receive(wire::Path& path);
  // For any thread. It leaves from the address that the rank spoke to, and may be lost.
  void send(const wire::Path& path, wire::Bytes datagram) const;

 private:
  Descriptor socket_;
  wire::Endpoint endpoint_;
  std::array<std::byte, config::kMaxMtu> buffer_{};
};

}  // namespace weir::controller
