#include "dataplane/socket/kernel_interface.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <map>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/wire/bytes.hpp"

namespace weir {
namespace {

Descriptor any_udp_socket() {
  return Descriptor(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

bool control_interface(const std::string& name, unsigned long request, ifreq& argument) {
  name.copy(argument.ifr_name, IFNAMSIZ - 1);
  return ioctl(any_udp_socket().get(), request, &argument) == 0;
}

bool has_routable_ipv6(const std::string& name) {
  std::ifstream table("/proc/thread-self/net/if_inet6");
  for (std::string line; std::getline(table, line);) {
    if (line.ends_with(' ' + name) && !line.starts_with("fe80")) return true;
  }
  return false;
}

bool has_upper_interface(const std::string& name) {
  std::error_code error;
  return std::ranges::any_of(
      std::filesystem::directory_iterator("/sys/class/net/" + name, error),
      [](const auto& entry) { return entry.path().filename().string().starts_with("upper_"); });
}

std::map<std::string, std::vector<wire::Ipv4>> addresses_by_interface() {
  std::map<std::string, std::vector<wire::Ipv4>> found;
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    const std::string label = entry->ifa_name;  // As in eth0 or eth0:1.
    found[label.substr(0, label.find(':'))].push_back(
        {ntohl(wire::load<sockaddr_in>(entry->ifa_addr).sin_addr.s_addr)});
  }
  freeifaddrs(first);
  return found;
}

}  // namespace

std::optional<KernelInterface> KernelInterface::with_index(unsigned index) {
  std::array<char, IF_NAMESIZE> name{};
  if (index == 0 || if_indextoname(index, name.data()) == nullptr) return std::nullopt;
  return KernelInterface(name.data());
}

std::vector<KernelInterface> KernelInterface::all_in(const wire::Prefix& network) {
  std::vector<KernelInterface> found;
  for (const auto& [name, addresses] : addresses_by_interface()) {
    if (std::ranges::any_of(addresses, [&](wire::Ipv4 each) { return network.contains(each); })) {
      found.emplace_back(name);
    }
  }
  return found;
}

uint32_t KernelInterface::mtu() const {
  ifreq request{};
  return control_interface(name_, SIOCGIFMTU, request) ? request.ifr_mtu : 0;
}

bool KernelInterface::set_mtu(uint32_t mtu) const {
  ifreq request{};
  request.ifr_mtu = static_cast<int>(mtu);
  return control_interface(name_, SIOCSIFMTU, request);
}

bool KernelInterface::set_up(bool up) const {
  ifreq request{};
  if (!control_interface(name_, SIOCGIFFLAGS, request)) return false;
  request.ifr_flags =
      static_cast<short>(up ? request.ifr_flags | IFF_UP : request.ifr_flags & ~IFF_UP);
  return control_interface(name_, SIOCSIFFLAGS, request);
}

bool KernelInterface::is_in_use() const {
  return !addresses().empty() || has_routable_ipv6(name_) || has_upper_interface(name_);
}

std::vector<wire::Ipv4> KernelInterface::addresses() const {
  return addresses_by_interface()[name_];
}

bool KernelInterface::has(wire::Ipv4 address) const {
  return std::ranges::count(addresses(), address) != 0;
}

// Asking through netlink would take CAP_NET_ADMIN. An empty datagram for the discard service makes
// the kernel send the same ARP request.
void KernelInterface::solicit(wire::Ipv4 address) const {
  constexpr uint16_t kDiscardPort = 9;
  const Descriptor sender = any_udp_socket();
  const uint32_t index = htonl(if_nametoindex(name_.c_str()));
  if (setsockopt(sender.get(), IPPROTO_IP, IP_UNICAST_IF, &index, sizeof index) != 0) return;
  const sockaddr_in to{AF_INET, htons(kDiscardPort), {htonl(address.value)}};
  sendto(sender.get(), "", 0, MSG_DONTROUTE, reinterpret_cast<const sockaddr*>(&to), sizeof to);
}

std::optional<wire::Mac> KernelInterface::neighbour(wire::Ipv4 address) const {
  arpreq request{};
  wire::store(&request.arp_pa, sockaddr_in{AF_INET, 0, {htonl(address.value)}});
  name_.copy(request.arp_dev, sizeof request.arp_dev - 1);
  if (ioctl(any_udp_socket().get(), SIOCGARP, &request) != 0 ||
      (request.arp_flags & ATF_COM) == 0) {
    return std::nullopt;
  }
  return wire::load<wire::Mac>(request.arp_ha.sa_data);
}

}  // namespace weir
