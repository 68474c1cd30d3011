// A memif client's control socket, which does the handshake and detects that the server has gone.
#pragma once

#include <optional>
#include <string>

#include "dataplane/memif/channel.hpp"
#include "nic/transport/fork_guard.hpp"
#include "nic/transport/transport.hpp"

namespace weir::host {

class MemifControl {
 public:
  // Connects to the server's port with that id. The constructor and request() throw Error.
  explicit MemifControl(const MemifAddress& address);
  ~MemifControl();

  // Sends a message, with a descriptor unless it is negative, and awaits the answer.
  template <typename Message>
  void request(const Message& message, int descriptor = -1) {
    if (const auto refusal = exchange(wire::bytes_of(message), descriptor)) fail(*refusal);
  }

  int descriptor() const { return socket_->get(); }
  bool has_hung_up() const { return memif::has_hung_up(**socket_); }

 private:
  void connect();
  // These return the reason if the server disconnects.
  std::optional<std::string> exchange(wire::Bytes message, int descriptor);
  std::optional<std::string> await_answer();
  [[noreturn]] void fail(const std::string& reason) const;

  MemifAddress address_;
  std::optional<PrivateDescriptor> socket_;
};

}  // namespace weir::host
