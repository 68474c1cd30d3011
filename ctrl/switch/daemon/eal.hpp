// Starts DPDK, with arguments that suit the machine, the user and the switch.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ctrl/switch/daemon/footprint.hpp"

namespace weir::control {

struct EalNeeds {
  std::string telemetry_prefix;  // Empty for no telemetry socket.
  Footprint footprint;
  std::vector<std::string> hardware;   // The arguments of the devices that are not virtual.
  bool shares_heap = false;            // With another process, which maps only a few files.
  std::vector<std::string> arguments;  // The user's arguments, which override ours.
};

struct Eal {
  bool has_hugepages = false;
  std::vector<uint32_t> cpus;  // The CPUs of any lcores that the user's arguments named.
};

// The first call starts DPDK, and later calls return the same result. Errors include the remedy.
const Eal& start_eal(const EalNeeds& needs);

// From now on DPDK's lines below errors are logged as information, as with --log-level.
void show_dpdk_log();

// While one exists, DPDK's error lines are kept for an exception instead of being logged.
class DpdkErrors {
 public:
  DpdkErrors();
  ~DpdkErrors();
  DpdkErrors(const DpdkErrors&) = delete;
  DpdkErrors& operator=(const DpdkErrors&) = delete;

  // Returns " (DPDK: ...)", or an empty string if there was no error.
  std::string suffix() const;
};

}  // namespace weir::control
