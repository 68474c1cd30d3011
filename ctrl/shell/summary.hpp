#pragma once

#include <string>

#include "ctrl/api/switch_routes.hpp"
#include "ctrl/shell/render.hpp"

namespace weir::shell {

// A few lines on a switch in this process: its ports, job totals and drops.
inline std::string summary(Switch& running) {
  const api::Router router(api::switch_routes(running));
  return render_summary(api::Client(router));
}

}  // namespace weir::shell
