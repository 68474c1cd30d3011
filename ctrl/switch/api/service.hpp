#pragma once

#include <optional>
#include <utility>

#include "ctrl/http/client.hpp"
#include "ctrl/http/server.hpp"
#include "ctrl/switch/api/switch_routes.hpp"
#include "ctrl/switch/api/telemetry.hpp"

namespace weir::api {

// Serves a switch's API on its listeners, on DPDK's telemetry socket, and within this process.
class Service {
 public:
  Service(Switch& managed, Listeners listeners)
      : router_(switch_routes(managed)), server_(std::move(listeners), router_) {
    if (managed.config().management.telemetry) telemetry_.emplace(router_);
  }

  const Listeners& listeners() const { return server_.listeners(); }
  Client client() const { return Client(router_); }

 private:
  Router router_;
  Server server_;
  std::optional<Telemetry> telemetry_;
};

}  // namespace weir::api
