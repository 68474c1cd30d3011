// What tests read from the datagrams that pass them.
#pragma once

#include "dataplane/wire/weir/header.hpp"
#include "tests/sim/link.hpp"

namespace weir::sim {

// A default header for a datagram that has none.
inline wire::Header header_of(const Datagram& datagram) {
  wire::Header header;
  return wire::decode(datagram.bytes, header) ? header : wire::Header();
}

inline bool is_chunk(const Datagram& datagram) {
  return wire::carries_chunk(wire::load<wire::Preamble>(datagram.bytes.data()).type);
}

}  // namespace weir::sim
