#include "dataplane/socket/host_port.hpp"

#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <charconv>
#include <stdexcept>

#include "dataplane/base/printable.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/bytes.hpp"

namespace weir::wire {
namespace {

[[noreturn]] void reject(std::string_view text, std::string_view expected) {
  throw std::invalid_argument(fmt::format("'{}' is not {}", as_text(text), expected));
}

uint16_t parse_port(std::string_view text) {
  uint16_t port = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, port);
  if (error != std::errc{} || stop != end || port == 0) {
    reject(text, "a whole number from 1 to 65535");
  }
  return port;
}

HostPort parse_host_port(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  const size_t colon = text.rfind(':');
  HostPort where{std::string(text.substr(0, colon))};
  // The resolver would read "10.0.1" as 10.0.0.1.
  const bool is_numeric = where.host.find_first_not_of("0123456789.") == std::string::npos;
  if (where.host.find_first_of(":/") != std::string::npos ||
      (is_numeric && !parse_ipv4(where.host))) {
    reject(text, "an IPv4 address or host name, with maybe :PORT");
  }
  if (colon != std::string_view::npos) where.port = parse_port(text.substr(colon + 1));
  return where;
}

}  // namespace

std::vector<HostPort> parse_host_ports(std::string_view list) {
  std::vector<HostPort> all;
  while (!list.empty()) {
    const size_t end = std::min(list.find(','), list.size());
    all.push_back(parse_host_port(list.substr(0, end)));
    list.remove_prefix(std::min(end + 1, list.size()));
  }
  return all;
}

Endpoint resolve(const HostPort& where) {
  if (const auto address = parse_ipv4(where.host)) return {*address, where.port};
  const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(where.host.c_str(), nullptr, &wanted, &found); error != 0) {
    throw std::invalid_argument(
        fmt::format("cannot resolve '{}': {}", as_text(where.host), gai_strerror(error)));
  }
  const Ipv4 address{ntohl(load<sockaddr_in>(found->ai_addr).sin_addr.s_addr)};
  freeaddrinfo(found);
  return {address, where.port};
}

}  // namespace weir::wire
