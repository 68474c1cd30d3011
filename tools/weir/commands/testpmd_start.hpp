// A switch that is started as testpmd is: with DPDK's arguments first, and no file.
#pragma once

#include <string>
#include <vector>

#include "ctrl/config/switch_config.hpp"
#include "tools/weir/command.hpp"

namespace weir::tools {

// Turns "EAL ARGS -- OWN ARGS" into the usual order. A line with -c before "--" stays as it is.
void put_own_options_first(const Command& command, std::vector<std::string>& own,
                           std::vector<std::string>& trailing);

// What takes the file's place.
struct FileOptions {
  std::vector<Option> options();
  bool is_any_given() const;
  // Makes a port of each device that `eal` names, and takes the virtual ones out of it, since their
  // ports probe them. Throws UsageError.
  config::SwitchConfig to_config(std::vector<std::string>& eal) const;

  std::vector<std::string> addresses;
  std::vector<std::string> gateways;
  std::string mtu;
  std::string rx_descriptors;
  std::string name;
};

}  // namespace weir::tools
