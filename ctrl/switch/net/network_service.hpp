// The part of forwarding that is too rare or too slow for a core: learning, ARP, ICMP and routes.
#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "ctrl/config/switch_config.hpp"
#include "ctrl/switch/net/neighbours.hpp"
#include "ctrl/switch/net/path_finder.hpp"
#include "ctrl/switch/net/pins.hpp"
#include "ctrl/switch/net/report_service.hpp"

namespace weir::control {

// The caller of any method must hold mutex(), except for paths().
class NetworkService {
 public:
  NetworkService(const config::SwitchConfig& config, pipeline::Dataplane& dataplane, Time now);

  std::mutex& mutex() { return mutex_; }

  // Handles the cores' punted frames, new MACs and telemetry reports.
  void poll(Time now);
  // Ages entries, runs ARP's timers and logs link changes. Call it about ten times a second.
  void advance(Time now);

  Neighbours& neighbours() { return neighbours_; }
  PathFinder& paths() { return paths_; }
  Pins& pins() { return pins_; }
  // The route must have passed the config's checks. Throws if the table is full.
  void set_route(const config::Route& route);

 private:
  struct PortWatch {
    bool was_up = false;
    bool has_warned = false;
    uint64_t members_down = 0;
  };

  void handle(Punt punt, Time now);
  void handle_arp(const Punt& punt, Time now);
  void handle_own(const Punt& punt, Time now);
  void handle_transit(Punt punt, Time now);
  void watch(const pipeline::Port& port);

  pipeline::Dataplane& dataplane_;
  std::mutex mutex_;
  SlowPath slow_path_;
  Neighbours neighbours_;
  PathFinder paths_;
  Pins pins_{dataplane_};
  ReportService reports_{dataplane_, neighbours_};
  std::vector<PortWatch> watches_;
};

}  // namespace weir::control
