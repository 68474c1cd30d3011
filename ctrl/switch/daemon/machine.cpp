#include "ctrl/switch/daemon/machine.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <sstream>

#include "ctrl/config/spelling.hpp"
#include "dataplane/dpdk/devargs.hpp"

namespace weir::control {

bool Machine::has(const std::string& path) const { return access(locate(path).c_str(), F_OK) == 0; }

bool Machine::may_write(const std::string& path) const {
  return access(locate(path).c_str(), R_OK | W_OK) == 0;
}

std::string Machine::line(const std::string& path) const {
  std::ifstream file(locate(path));
  std::string text;
  std::getline(file, text);
  return text;
}

std::string Machine::field(const std::string& path, const std::string& label) const {
  std::ifstream file(locate(path));
  std::string word;
  for (std::string text; word.empty() && std::getline(file, text);) {
    if (text.starts_with(label)) std::istringstream(text.substr(label.size())) >> word;
  }
  return word;
}

std::optional<int64_t> Machine::number(const std::string& path) const {
  int64_t value = 0;
  if (std::ifstream(locate(path)) >> value) return value;
  return std::nullopt;
}

std::string Machine::link(const std::string& path) const {
  std::error_code ignored;
  return std::filesystem::read_symlink(locate(path), ignored).filename();
}

std::vector<std::string> Machine::names(const std::string& folder,
                                        const std::string& prefix) const {
  std::vector<std::string> found;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(locate(folder), ignored)) {
    std::string name = entry.path().filename();
    if (name.starts_with(prefix)) found.push_back(std::move(name));
  }
  std::ranges::sort(found);
  return found;
}

bool Machine::has_capability(int capability) const {
  const std::string mask = field("/proc/self/status", "CapEff:");
  return (std::strtoull(mask.c_str(), nullptr, 16) >> capability & 1) != 0;
}

bool Machine::has_cpu_flag(const std::string& flag) const {
  std::ifstream file(locate("/proc/cpuinfo"));
  const std::istream_iterator<std::string> end;
  return std::find(std::istream_iterator<std::string>(file), end, flag) != end;
}

int Machine::node_of_cpu(uint32_t cpu) const {
  const auto nodes = names("/sys/devices/system/cpu/cpu" + std::to_string(cpu), "node");
  return nodes.empty() ? kNoNode : std::stoi(nodes[0].substr(std::string_view("node").size()));
}

int Machine::node_of_device(const std::string& device) const {
  // An auxiliary device lies within its PCI device's folder.
  const std::string folder = device_folder(device);
  return static_cast<int>(
      number(folder + "/numa_node").value_or(number(folder + "/../numa_node").value_or(kNoNode)));
}

bool Machine::lacks_iommu(const std::string& device) const {
  const std::string driver = link(device_folder(device) + "/driver");
  // With this setting, DPDK takes physical addresses for every device that vfio-pci holds.
  return driver == "uio_pci_generic" || driver == "igb_uio" ||
         (driver == "vfio-pci" &&
          line("/sys/module/vfio/parameters/enable_unsafe_noiommu_mode") == "Y");
}

std::set<uint32_t> parse_cpu_list(const std::string& text) {
  constexpr uint32_t kLastCpu = 8191;  // Linux has no more.
  std::set<uint32_t> cpus;
  std::istringstream stream(text);
  for (uint32_t first = 0; stream >> first; stream.ignore()) {
    uint32_t last = first;
    if (stream.peek() == '-') stream.ignore() >> last;
    for (uint32_t cpu = first; cpu <= std::min(last, kLastCpu); ++cpu) cpus.insert(cpu);
  }
  return cpus;
}

std::string device_folder(const std::string& device) {
  constexpr std::string_view kAuxiliary = "auxiliary:";
  const std::string name = config::lower(dpdk::device_name(device));
  if (name.starts_with(kAuxiliary)) {
    return "/sys/bus/auxiliary/devices/" + name.substr(kAuxiliary.size());
  }
  return (std::ranges::count(name, ':') == 1 ? "/sys/bus/pci/devices/0000:"
                                             : "/sys/bus/pci/devices/") +
         name;
}

}  // namespace weir::control
