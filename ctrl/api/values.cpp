#include "ctrl/api/values.hpp"

#include <optional>

#include "ctrl/config/spelling.hpp"
#include "ctrl/config/switch_terms.hpp"
#include "ctrl/config/units.hpp"

namespace weir::api {
namespace {

template <typename Value>
Value required(const std::optional<Value>& value, std::string_view text, const char* expected) {
  if (!value) throw config::Error(config::quote(text) + " is not " + expected);
  return *value;
}

}  // namespace

wire::Ipv4 parse_address(std::string_view text) {
  return required(wire::parse_ipv4(text), text, "an IPv4 address, such as 10.0.0.1");
}

wire::Prefix parse_prefix(std::string_view text) {
  if (config::lower(text) == "default") return {.length = 0};
  return required(wire::parse_prefix(text), text, "an IPv4 prefix, such as 10.1.0.0/16");
}

wire::Mac parse_mac(std::string_view text) { return config::parse_mac(text); }

uint16_t parse_vlan(std::string_view text) {
  return config::parse_integer(text, 1, config::kMaxVlan);
}

uint32_t parse_mtu(std::string_view text) {
  return config::parse_integer(text, config::kMinMtu, config::kMaxMtu);
}

uint32_t parse_snap_bytes(std::string_view text) {
  return config::parse_integer(text, 0, UINT32_MAX);
}

uint64_t parse_count(std::string_view text) { return config::parse_integer(text, 1, INT64_MAX); }

}  // namespace weir::api
