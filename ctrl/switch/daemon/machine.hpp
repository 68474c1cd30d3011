// What /sys, /proc and /dev say of a machine and this process. Nothing here changes them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace weir::control {

// Something wrong with a machine, and what to do about it.
struct Problem {
  std::string message;
  std::string remedy;

  std::string text() const { return message + "; " + remedy; }
};

class Machine {
 public:
  static constexpr int kNoNode = -1;

  explicit Machine(std::string root = "") : root_(std::move(root)) {}

  bool has(const std::string& path) const;
  bool may_write(const std::string& path) const;
  // A file's first line, or nothing.
  std::string line(const std::string& path) const;
  // The first word after `label`, in the line that starts with it.
  std::string field(const std::string& path, const std::string& label) const;
  std::optional<int64_t> number(const std::string& path) const;
  // The last part of a link's target, or nothing.
  std::string link(const std::string& path) const;
  // The names in a folder that start with `prefix`, sorted.
  std::vector<std::string> names(const std::string& folder, const std::string& prefix = "") const;

  bool has_capability(int capability) const;
  bool has_cpu_flag(const std::string& flag) const;
  // NUMA nodes, or kNoNode if the kernel does not say.
  int node_of_cpu(uint32_t cpu) const;
  int node_of_device(const std::string& device) const;
  // Whether the device's DMA goes by physical addresses, which only hugepages keep.
  bool lacks_iommu(const std::string& device) const;

  std::filesystem::path locate(const std::string& path) const { return root_ + path; }

 private:
  std::string root_;
};

// Parses a list in the kernel's format, such as "0-3,8".
std::set<uint32_t> parse_cpu_list(const std::string& text);

// The folder in /sys of a NIC, given by DPDK's arguments for it.
std::string device_folder(const std::string& device);

}  // namespace weir::control
