// The outputs of a switch's or a controller's job logic, and the answers that need no job.
#pragma once

#include <cstdint>
#include <string_view>

#include "dataplane/wire/net/address.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::jobs {

class ControlIo {
 public:
  // Sends a copy of the datagram from the UDP port of `lane`. The datagram may be lost.
  virtual void send(const wire::Path& path, uint16_t lane, wire::Bytes datagram) = 0;
  // Returns an unpredictable number other than 0.
  virtual uint64_t random() = 0;
  virtual void log(std::string_view line) = 0;
  // What the ranks' errors call this end.
  virtual std::string_view name() const { return "the switch"; }

  template <typename Message>
  void send_message(const wire::Path& path, uint8_t version, const Message& message) {
    send(path, 0, wire::encode(message, version).bytes());
  }

  // Answers an abort or a leaving heartbeat, so that its sender stops repeating it.
  template <typename Message>
  void acknowledge_leave(const wire::Path& path, const Message& message) {
    send_message(path, message.preamble.version,
                 wire::Status{.may_leave = 1, .nonce = message.nonce});
  }

  // These two need a datagram that is at least as long as an Echo.
  void answer_wrong_version(const wire::Path& path, wire::Bytes datagram);
  void answer_echo(const wire::Path& path, uint16_t lane, wire::Bytes datagram, uint32_t mtu,
                   uint16_t lanes);

 protected:
  ~ControlIo() = default;
};

// Returns nothing unless the datagram is an abort with a known cause.
std::optional<wire::Abort> parse_abort(wire::Bytes datagram);

}  // namespace weir::jobs
