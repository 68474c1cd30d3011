#include "tests/sim/trace.hpp"

#include <cstdlib>

#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::sim {

void trace(Time now, std::string_view event, const Datagram& datagram) {
  static const bool is_on = std::getenv("WEIR_SIM_TRACE") != nullptr;
  if (!is_on || datagram.bytes.size() < sizeof(wire::Preamble)) return;
  const wire::Type type = wire::load<wire::Preamble>(datagram.bytes.data()).type;
  fmt::print("{:.6f} {} {} > {} type {}",
             std::chrono::duration<double>(now.time_since_epoch()).count(), event,
             to_string(datagram.from), to_string(datagram.to), static_cast<int>(type));
  wire::Header header;
  if (const auto body = wire::is_control(type) ? std::nullopt : decode(datagram.bytes, header)) {
    fmt::print(" key {:04x} epoch {}/{} sequence {} flags {:#x}", header.key >> 48,
               header.epoch.attempt, header.epoch.recovery_tree, header.sequence, header.flags);
    if (wire::carries_chunk(type)) {
      fmt::print(" call {} kind {} chunk {} bytes {}", header.call.number,
                 static_cast<int>(header.call.kind), header.call.chunk, body->size());
    }
  }
  fmt::print("\n");
}

}  // namespace weir::sim
