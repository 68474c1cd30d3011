#pragma once

#include "ctrl/http/router.hpp"

namespace weir::api {

// Answers /weir/... on DPDK's telemetry socket from a switch's routes. Only one may exist at a
// time.
class Telemetry {
 public:
  explicit Telemetry(const Router& router);
  Telemetry(const Telemetry&) = delete;
  Telemetry& operator=(const Telemetry&) = delete;
  ~Telemetry();
};

}  // namespace weir::api
