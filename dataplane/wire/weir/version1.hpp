// Translates wire version 1 to and from today's messages. Only the codecs in this folder call it.
#pragma once

#include "dataplane/wire/weir/control.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::wire::v1 {

inline constexpr uint8_t kVersion = 1;

// As in header.hpp.
std::optional<Bytes> decode(Bytes datagram, Header& header);
void encode(const Header& header, std::byte* to);
Bytes encode_body(const Header& header, Bytes body);
size_t telemetry_offset(const Preamble& preamble);

// The other control messages have the same layout in both versions.
Join decode(Join join);
ControlDatagram encode(Join join);
ControlDatagram encode(const Admit& admit);

}  // namespace weir::wire::v1
