#include "tools/weir/doctor/drivers.hpp"

#include <rte_build_config.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <utility>

#include "dataplane/base/text.hpp"

namespace weir::doctor {
namespace {

constexpr std::string_view kLibraryPrefix = "librte_net_";

// Each driver describes itself in a string of JSON within its library, as dpdk-pmdinfo.py prints
// it. Returns the name of the first library with a description that passes the test.
template <typename Test>
std::optional<std::string> find_driver(const control::Machine& machine, Test test) {
  constexpr std::string_view kMark = "PMD_INFO_STRING=";
  if (!machine.has(driver_folder())) return "";
  std::string last;
  for (const std::string& file : machine.names(driver_folder(), std::string(kLibraryPrefix))) {
    std::string name = file.substr(0, file.find('.')).substr(kLibraryPrefix.size());
    if (std::exchange(last, name) == name) continue;  // A link to the same library.
    std::ostringstream contents;
    contents << std::ifstream(machine.locate(driver_folder() + "/" + file)).rdbuf();
    const std::string_view bytes = contents.view();
    for (size_t at = bytes.find(kMark); at != std::string::npos; at = bytes.find(kMark, at + 1)) {
      if (test(bytes.substr(at, bytes.find('\0', at) - at))) return name;
    }
  }
  return std::nullopt;
}

}  // namespace

std::string driver_folder() { return RTE_EAL_PMD_PATH; }

bool has_driver(const control::Machine& machine, const std::string& name) {
  return !machine.has(driver_folder()) ||
         !machine.names(driver_folder(), fmt::format("{}{}.so", kLibraryPrefix, name)).empty();
}

std::optional<std::string> driver_for_card(const control::Machine& machine,
                                           const std::string& folder) {
  const auto id = [&](const char* file) {
    return std::strtoul(machine.line(folder + file).c_str(), nullptr, 16);
  };
  if (id("/device") == 0) return "";
  const std::string ids = fmt::format("[{}, {},", id("/vendor"), id("/device"));
  return find_driver(machine,
                     [&](std::string_view info) { return info.find(ids) != std::string::npos; });
}

std::optional<std::string> driver_for_name(const control::Machine& machine,
                                           const std::string& device) {
  // The old names that start with eth_ are aliases, which no description lists.
  if (!device.starts_with("net_")) return "";
  return find_driver(machine, [&](std::string_view info) {
    constexpr std::string_view kKey = "\"name\": \"";
    const size_t key = info.find(kKey);
    if (key == std::string::npos) return false;
    info.remove_prefix(key + kKey.size());
    return device.starts_with(info.substr(0, info.find('"')));
  });
}

}  // namespace weir::doctor
