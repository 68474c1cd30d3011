// The `roce` keys of the switch file.
#pragma once

#include <cstdint>
#include <optional>

namespace weir::roce {

// The most receive buffers that one lane's queue pairs hold for messages that have not ended.
inline constexpr uint32_t kHeldPacketsPerLane = 256;

struct Settings {
  std::optional<uint8_t> dscp;  // For results and ACKs. The default is each rank's own.
  uint8_t cnp_dscp = 48;
};

}  // namespace weir::roce
