#pragma once

#include "ctrl/http/router.hpp"

namespace weir::api {

// While it lives, DPDK's telemetry socket answers /weir/... from a switch's routes. One at a time.
class Telemetry {
 public:
  explicit Telemetry(const Router& router);
  Telemetry(const Telemetry&) = delete;
  Telemetry& operator=(const Telemetry&) = delete;
  ~Telemetry();
};

}  // namespace weir::api
