// What DPDK's device arguments say before DPDK runs, as in "0000:3b:00.0,dv_flow_en=1".
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace weir::dpdk {

inline std::string device_name(const std::string& arguments) {
  return arguments.substr(0, arguments.find(','));
}

// The values of one key, in their order.
inline std::vector<std::string> values_of(const std::string& arguments, const std::string& key) {
  std::vector<std::string> values;
  const std::string start = "," + key + "=";
  for (size_t at = arguments.find(start); at != std::string::npos; at = arguments.find(start, at)) {
    at += start.size();
    values.push_back(arguments.substr(at, arguments.find(',', at) - at));
  }
  return values;
}

inline bool is_virtual(const std::string& arguments) {
  return arguments.starts_with("net_") || arguments.starts_with("eth_");
}

inline bool is_bond(const std::string& arguments) {
  return arguments.starts_with("net_bonding") || arguments.starts_with("eth_bond");
}

// Empty unless it is a bond. DPDK 23.11 renamed the key, and Weir takes both with any release.
inline std::vector<std::string> bond_members(const std::string& arguments) {
  if (!is_bond(arguments)) return {};
  std::vector<std::string> members = values_of(arguments, "member");
  for (std::string& member : values_of(arguments, "slave")) members.push_back(std::move(member));
  return members;
}

// The device itself, or a bond's members.
inline std::vector<std::string> devices_in(const std::string& arguments) {
  return is_bond(arguments) ? bond_members(arguments) : std::vector{arguments};
}

// Those of them that are NICs.
inline std::vector<std::string> hardware_in(const std::string& arguments) {
  std::vector<std::string> devices = devices_in(arguments);
  std::erase_if(devices, is_virtual);
  return devices;
}

// Whether another process reads and writes the buffers, through the files of DPDK's heap.
inline bool shares_heap(const std::string& arguments) {
  return std::ranges::any_of(devices_in(arguments), [](const std::string& device) {
    return device.starts_with("net_virtio_user");
  });
}

}  // namespace weir::dpdk
