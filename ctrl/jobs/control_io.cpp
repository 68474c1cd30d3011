#include "ctrl/jobs/control_io.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

namespace weir::jobs {

void ControlIo::answer_wrong_version(const wire::Path& path, wire::Bytes datagram) {
  if (wire::parse<wire::WrongVersion>(datagram)) return;  // Two servers would answer forever.
  wire::WrongVersion answer;
  std::memcpy(answer.quoted.data(), datagram.data() + sizeof(wire::Preamble), answer.quoted.size());
  send_message(path, wire::kVersion, answer);
}

void ControlIo::answer_echo(const wire::Path& path, uint16_t lane, wire::Bytes datagram,
                            uint32_t mtu, uint16_t lanes) {
  auto echo = wire::load<wire::Echo>(datagram.data());
  echo.preamble.type = wire::Type::kEchoReply;
  echo.mtu = static_cast<uint16_t>(std::min<uint32_t>(mtu, UINT16_MAX));
  echo.lanes = lanes;
  std::vector<std::byte> reply(datagram.size());
  wire::store(reply.data(), echo);
  send(path, lane, reply);
}

std::optional<wire::Abort> parse_abort(wire::Bytes datagram) {
  const auto abort = wire::parse<wire::Abort>(datagram);
  return abort && wire::failure_in(*abort).cause == abort->cause ? abort : std::nullopt;
}

}  // namespace weir::jobs
