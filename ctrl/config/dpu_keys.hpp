// The `dpu` keys of the switch file.
#pragma once

#include <array>
#include <string_view>

#include "ctrl/config/reader.hpp"
#include "ctrl/config/switch_config.hpp"

namespace weir::config {

// In the order of Dpu::Offload.
inline constexpr std::array<std::string_view, 3> kOffloadNames = {"auto", "on", "off"};

Dpu read_dpu(const Value& value);

// The part of resolve() before the ports' own: it makes a bridge of the DPU's ports.
void resolve_dpu(SwitchConfig& config);

}  // namespace weir::config
