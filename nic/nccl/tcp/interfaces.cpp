#include "nic/nccl/tcp/interfaces.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>

#include "dataplane/base/system_call.hpp"
#include "nic/library/variable.hpp"
#include "nic/nccl/log.hpp"

namespace weir::nccl {
namespace {

constexpr int kUnknownMegabits = 10'000;

// A list of prefixes. A leading ^ takes the others, and then = asks for whole names.
bool is_listed(std::string_view name, std::string_view list) {
  const auto take = [&](char mark) {
    const bool is_there = list.starts_with(mark);
    if (is_there) list.remove_prefix(1);
    return is_there;
  };
  const bool is_negated = take('^');
  const bool is_exact = take('=');
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(','));
    list.remove_prefix(std::min(item.size() + 1, list.size()));
    const std::string_view wanted = host::trim(item);
    if (!wanted.empty() && (is_exact ? name == wanted : name.starts_with(wanted))) {
      return !is_negated;
    }
  }
  return is_negated;
}

int wanted_family() {
  const host::Variable family("NCCL_SOCKET_FAMILY");
  if (!family) return AF_UNSPEC;
  if (family.text() == "AF_INET") return AF_INET;
  if (family.text() == "AF_INET6") return AF_INET6;
  family.reject("it should be AF_INET or AF_INET6");
}

Interface describe(const std::string& name, const Address& address) {
  const std::string folder = "/sys/class/net/" + name;
  std::error_code is_virtual;
  int speed = 0;
  std::ifstream(folder + "/speed") >> speed;
  return {name, address, std::filesystem::canonical(folder + "/device", is_virtual),
          speed > 0 ? speed : kUnknownMegabits};
}

// Each with its first address. The kernel lists IPv4's first, and link-local ones last.
std::vector<Interface> interfaces_in(std::string_view list) {
  const int wanted = wanted_family();
  ifaddrs* first = nullptr;
  checked(getifaddrs(&first), "list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> found;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const int family = each->ifa_addr != nullptr ? each->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || (wanted != AF_UNSPEC && family != wanted) ||
        (each->ifa_flags & IFF_RUNNING) == 0 || !is_listed(each->ifa_name, list) ||
        std::ranges::count(found, each->ifa_name, &Interface::name) != 0) {
      continue;
    }
    Address address{};
    std::memcpy(&address, each->ifa_addr, family == AF_INET ? sizeof address.v4 : sizeof address);
    found.push_back(describe(each->ifa_name, address));
  }
  return found;
}

}  // namespace

std::string to_string(const Address& address) {
  const bool is_v4 = address.any.sa_family == AF_INET;
  std::array<char, INET6_ADDRSTRLEN> text{};
  const void* const bytes =
      is_v4 ? static_cast<const void*>(&address.v4.sin_addr) : &address.v6.sin6_addr;
  inet_ntop(address.any.sa_family, bytes, text.data(), text.size());
  const uint16_t port = ntohs(is_v4 ? address.v4.sin_port : address.v6.sin6_port);
  if (port == 0) return text.data();
  return is_v4 ? fmt::format("{}:{}", text.data(), port)
               : fmt::format("[{}]:{}", text.data(), port);
}

std::vector<Interface> find_interfaces() {
  if (const host::Variable names{"NCCL_SOCKET_IFNAME"}) {
    std::vector<Interface> found = interfaces_in(names.text());
    if (found.empty()) names.reject("no such interface is running and has an address");
    return found;
  }
  for (const char* list : {"ib", "^docker,lo,virbr", "docker", "lo", "virbr"}) {
    if (std::vector<Interface> found = interfaces_in(list); !found.empty()) return found;
  }
  throw Failure(Result::kSystemError, "no network interface is running and has an address");
}

}  // namespace weir::nccl
