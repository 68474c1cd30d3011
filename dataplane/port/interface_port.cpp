#include "dataplane/port/interface_port.hpp"

#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <filesystem>
#include <stdexcept>

#include "dataplane/base/system_call.hpp"
#include "dataplane/base/text.hpp"

namespace weir::pipeline {
namespace {

// The driver needs frames to fill a block exactly, and the kernel needs blocks of whole pages.
constexpr uint32_t kFramesPerBlock = 32;
constexpr uint32_t kRingFrames = 768;

dpdk::Ethdev open_interface(uint16_t id, const std::string& interface) {
  if (if_nametoindex(interface.c_str()) == 0) {
    throw std::runtime_error("there is no interface '" + interface + "': see `ip link`");
  }
  if (!Descriptor(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0))) {
    throw_errno("a kernel interface takes root or CAP_NET_RAW, and a socket port takes neither");
  }
  return dpdk::Ethdev(fmt::format("net_af_packet_weir{},iface={},framesz={},blocksz={},framecnt={}",
                                  id, interface, Pools::kFrameBytes,
                                  kFramesPerBlock * Pools::kFrameBytes, kRingFrames));
}

// Searches our descriptors, because the driver does not expose its socket.
int find_packet_socket(const std::string& interface) {
  const unsigned index = if_nametoindex(interface.c_str());
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename());
    sockaddr_ll address{};
    socklen_t bytes = sizeof address;
    if (getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &bytes) == 0 &&
        address.sll_family == AF_PACKET && static_cast<unsigned>(address.sll_ifindex) == index) {
      return descriptor;
    }
  }
  throw std::runtime_error("DPDK's af_packet driver has no socket on '" + interface + "'");
}

}  // namespace

InterfacePort::InterfacePort(uint16_t id, const std::string& interface,
                             const DeviceSettings& settings, const Pools& pools)
    : DevicePort(id, open_interface(id, interface), settings, pools),
      interface_(interface),
      socket_(find_packet_socket(interface)) {
  traits_.wakes = true;
  set_mtu(settings.mtu);
  check_link();
}

void InterfacePort::set_mtu(uint32_t mtu) {
  const KernelInterface kernel(interface_);
  if (const uint32_t now = kernel.mtu(); now != 0 && now < mtu && !kernel.set_mtu(mtu)) {
    throw_errno(fmt::format("cannot raise the MTU of {} to {}", interface_, mtu));
  }
  DevicePort::set_mtu(mtu);
}

void InterfacePort::check_link() {
  ifreq argument{};
  interface_.copy(argument.ifr_name, IFNAMSIZ - 1);
  set_up(ioctl(socket_, SIOCGIFFLAGS, &argument) == 0 && (argument.ifr_flags & IFF_RUNNING) != 0);

  // Reading the error and the statistics clears them. A pending error would keep the core awake.
  int error = 0;
  socklen_t bytes = sizeof error;
  getsockopt(socket_, SOL_SOCKET, SO_ERROR, &error, &bytes);
  tpacket_stats stats{};
  bytes = sizeof stats;
  if (getsockopt(socket_, SOL_PACKET, PACKET_STATISTICS, &stats, &bytes) == 0) {
    missed_ += stats.tp_drops;
  }
}

// The kernel unbinds the socket of an interface that leaves, even if it returns with its old index.
bool InterfacePort::is_lost() const {
  sockaddr_ll address{};
  socklen_t bytes = sizeof address;
  return getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &bytes) == 0 &&
         address.sll_ifindex < 0;
}

PortStatus InterfacePort::status() const {
  PortStatus status = DevicePort::status();
  status.missed += missed_;
  return status;
}

}  // namespace weir::pipeline
