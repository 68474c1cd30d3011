// Messages and saved state as bytes. Whatever decodes is safe to give to an agent of that cluster.
#pragma once

#include <optional>

#include "ctrl/place/agent.hpp"
#include "dataplane/wire/bytes.hpp"

namespace weir::place {

using Buffer = std::vector<std::byte>;

Buffer encode(const Message& message);
std::optional<Message> decode(wire::Bytes bytes, const Cluster& cluster);

Buffer encode(const Saved& saved);
std::optional<Saved> decode_saved(wire::Bytes bytes, const Cluster& cluster, AgentId self);

}  // namespace weir::place
