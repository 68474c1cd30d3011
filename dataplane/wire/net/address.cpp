#include "dataplane/wire/net/address.hpp"

#include <arpa/inet.h>

#include <charconv>

#include "dataplane/base/text.hpp"

namespace weir::wire {
namespace {

std::optional<uint8_t> parse_octet(std::string_view text, int base) {
  uint8_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

}  // namespace

std::optional<Mac> parse_mac(std::string_view text) {
  Mac mac;
  if (text.size() != mac.octets.size() * 3 - 1) return std::nullopt;
  for (size_t i = 0; i < mac.octets.size(); ++i) {
    const auto octet = parse_octet(text.substr(i * 3, 2), 16);
    const bool separated = i == 0 || text[i * 3 - 1] == ':' || text[i * 3 - 1] == '-';
    if (!octet || !separated) return std::nullopt;
    mac.octets[i] = *octet;
  }
  return mac;
}

std::optional<Ipv4> parse_ipv4(std::string_view text) {
  in_addr address{};
  if (text.find('\0') != std::string_view::npos ||
      inet_pton(AF_INET, std::string(text).c_str(), &address) != 1) {
    return std::nullopt;
  }
  return Ipv4{ntohl(address.s_addr)};
}

std::optional<Prefix> parse_prefix(std::string_view text) {
  const size_t slash = text.find('/');
  const auto address = parse_ipv4(text.substr(0, slash));
  if (!address) return std::nullopt;
  if (slash == std::string_view::npos) return Prefix{*address};
  const auto length = parse_octet(text.substr(slash + 1), 10);
  if (!length || *length > 32) return std::nullopt;
  return Prefix{*address, *length};
}

std::string to_string(const Mac& mac) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const uint8_t octet : mac.octets) {
    if (!text.empty()) text += ':';
    text += kDigits[octet >> 4];
    text += kDigits[octet & 15];
  }
  return text;
}

std::string to_string(Ipv4 address) {
  const uint32_t value = address.value;
  return fmt::format("{}.{}.{}.{}", value >> 24, value >> 16 & 255, value >> 8 & 255, value & 255);
}

std::string to_string(const Prefix& prefix) {
  return fmt::format("{}/{}", to_string(prefix.address), unsigned{prefix.length});
}

std::string to_string(const Endpoint& endpoint) {
  return fmt::format("{}:{}", to_string(endpoint.address), endpoint.port);
}

}  // namespace weir::wire
