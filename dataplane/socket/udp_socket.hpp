// A kernel UDP socket for control messages.
#pragma once

#include <array>
#include <optional>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/wire/bytes.hpp"
#include "dataplane/wire/net/address.hpp"

namespace weir {

class UdpSocket {
 public:
  explicit UdpSocket(wire::Endpoint endpoint);

  int descriptor() const { return socket_.get(); }
  wire::Endpoint endpoint() const { return endpoint_; }

  // For one thread. The bytes last until the next call. None if nothing waits.
  std::optional<wire::Bytes> receive(wire::Path& path);
  // For any thread. It leaves from the address to which the peer sent, and may be lost.
  void send(const wire::Path& path, wire::Bytes datagram) const;

 private:
  static constexpr size_t kMaxDatagramBytes = 9216;

  Descriptor socket_;
  wire::Endpoint endpoint_;
  std::array<std::byte, kMaxDatagramBytes> buffer_{};
};

}  // namespace weir
