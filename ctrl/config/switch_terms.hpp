// Declarations shared by the files that read, check and print the switch file.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ctrl/config/switch_config.hpp"

namespace weir::config {

inline constexpr uint32_t kMaxTenants = 1024;
inline constexpr size_t kMaxListed = 256;  // An INT source scans its lists for each packet.
inline constexpr size_t kMaxMacs = 256;    // Behind a DPU. Each takes a rule for every other port.

// In the order of PortKind, and of PortMode after kDefault.
inline constexpr std::array<std::string_view, 4> kPortKindKeys = {"device", "interface", "memif",
                                                                  "socket"};
inline constexpr std::array<std::string_view, 3> kPortModeNames = {"endpoint", "bridge", "routed"};

inline constexpr std::string_view kHiddenToken = "<hidden>";

// The keys, names and list indexes that lead to a setting.
using Setting = std::vector<std::string>;

// An error from resolve(), for which the reader can find the line.
class SettingError : public Error {
 public:
  SettingError(Setting where, std::string why);

  Setting setting;
  std::string cause;
};

inline void require(bool holds, const Setting& setting, const std::string& otherwise) {
  if (!holds) throw SettingError(setting, otherwise);
}

// `things` is a plural, as in "ports".
void require_at_most(size_t count, size_t max, const Setting& setting, std::string_view things);
void require_name(const std::string& name, const Setting& setting);
void require_socket_path(const std::string& path, const Setting& setting);

// The fabric file's reader uses these too.
class Fields;
class Value;
wire::Ipv4 parse_address(std::string_view text);
std::vector<uint32_t> parse_cpus(std::string_view text);  // As in "2,4-7".
wire::Mac parse_mac(std::string_view text);
wire::Prefix parse_destination(std::string_view text);
std::pair<wire::Ipv4, std::optional<uint16_t>> parse_socket(std::string_view text);
std::string read_token(const Fields& fields);
jobs::Tenant read_tenant(const std::string& name, const Value& value);
void read_management(const Value& value, Management& management);
std::vector<telemetry::Watch> read_watchlist(const Value& value);

telemetry::Settings read_telemetry(const Value& value);
Dpu read_dpu(const Value& value);

// The parts of resolve(), in their order.
void resolve_dpu(SwitchConfig& config);  // Bridges the DPU's ports.
void resolve_ports(SwitchConfig& config);
void check_addresses_and_routes(const SwitchConfig& config);
void check_telemetry(const SwitchConfig& config);

}  // namespace weir::config
