// Gives the weir program a fake NIC, net_null_fake0, whose cable is a tap interface.
//
//   LD_PRELOAD=libfake_nic.so FAKE_NIC="MODEL CABLE [KERNEL]" weir switch ...
//
// KERNEL is a second tap, which stands for the kernel's interface on a shared NIC. Both must exist.
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <map>
#include <sstream>
#include <tuple>

#include "dataplane/base/system_call.hpp"
#include "dataplane/dpdk/eal.hpp"
#include "dataplane/wire/bytes.hpp"
#include "tests/ethdev/fake_ethdev.hpp"

namespace weir::test {
namespace {

using Frame = FakeEthdev::Frame;

// Returns a descriptor that stays open, and the interface's address.
std::pair<int, wire::Mac> open_tap(const std::string& name) {
  const int tap = checked(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC), "open " + name);
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_TAP | IFF_NO_PI;
  checked(ioctl(tap, TUNSETIFF, &request), "attach to " + name);
  checked(ioctl(tap, SIOCGIFHWADDR, &request), "read the address of " + name);
  return {tap, wire::load<wire::Mac>(request.ifr_hwaddr.sa_data)};
}

std::optional<Frame> read_frame(int tap) {
  static std::array<std::byte, 1 << 16> buffer;
  const ssize_t bytes = read(tap, buffer.data(), buffer.size());
  if (bytes <= 0) return std::nullopt;
  return Frame(buffer.begin(), buffer.begin() + bytes);
}

void write_frame(int tap, const Frame& frame) {
  std::ignore = write(tap, frame.data(), frame.size());
}

[[noreturn]] void carry_frames(FakeEthdev& nic, int cable, int kernel) {
  std::array<pollfd, 2> taps{{{cable, POLLIN, 0}, {kernel, POLLIN, 0}}};
  for (const timespec nap{0, 500'000};; ppoll(taps.data(), taps.size(), &nap, nullptr)) {
    while (const auto frame = read_frame(cable)) nic.deliver(*frame);
    while (const auto frame = read_frame(kernel)) write_frame(cable, *frame);
    while (const auto frame = nic.take()) write_frame(cable, *frame);
  }
}

[[gnu::constructor]] void plug_in() {
  const char* const setting = std::getenv("FAKE_NIC");
  // A wrapper, such as nsenter, is still in another network namespace.
  if (setting == nullptr || program_invocation_short_name != std::string("weir")) return;
  std::string kind;
  std::string cable_name;
  std::string kernel_name;
  std::istringstream(setting) >> kind >> cable_name >> kernel_name;
  NicModel old_mlx5 = NicModel::mlx5(kernel_name);
  old_mlx5.configures_mtu = false;
  NicModel model = std::map<std::string, NicModel>{{"mlx5", NicModel::mlx5(kernel_name)},
                                                   {"old-mlx5", old_mlx5},
                                                   {"ena", NicModel::ena()},
                                                   {"vf", NicModel::virtual_function()},
                                                   {"e1000", NicModel::e1000()}}
                       .at(kind);
  const int cable = open_tap(cable_name).first;
  int kernel = -1;
  if (!kernel_name.empty()) std::tie(kernel, model.mac) = open_tap(kernel_name);
  static auto* const nic = new FakeEthdev(model);
  nic->on_kernel_frame([kernel](const Frame& frame) { write_frame(kernel, frame); });
  dpdk::start_thread("fake-nic", [=] { carry_frames(*nic, cable, kernel); }).detach();
}

}  // namespace
}  // namespace weir::test
