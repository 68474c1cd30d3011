#include "dataplane/dpdk/mtu_claim.hpp"

#include <net/if.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <fstream>
#include <string>

#include "dataplane/base/secret.hpp"
#include "dataplane/base/system_call.hpp"
#include "dataplane/base/text.hpp"

namespace weir::dpdk {
namespace {

std::string marker_prefix(unsigned index) { return fmt::format("weir-mtu/{}/", index); }

bool is_claimed(unsigned index) {
  const std::string wanted = " @" + marker_prefix(index);
  std::ifstream sockets("/proc/thread-self/net/unix");
  for (std::string line; std::getline(sockets, line);) {
    if (line.find(wanted) != std::string::npos) return true;
  }
  return false;
}

}  // namespace

MtuClaim::MtuClaim(const KernelInterface& interface)
    : index_(if_nametoindex(interface.name().c_str())),
      marker_(checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket")) {
  const std::string name = fmt::format("{}{:x}", marker_prefix(index_), random_secret());
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(address.sun_path + 1, name.size());
  const auto bytes = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  checked(bind(marker_.get(), reinterpret_cast<const sockaddr*>(&address), bytes),
          "register as a user of " + interface.name());
  found_ = interface.mtu();
}

void MtuClaim::release() {
  if (!marker_) return;
  marker_ = {};
  const auto interface = KernelInterface::with_index(index_);
  if (!interface || raised_ <= found_ || interface->mtu() != raised_ || is_claimed(index_)) return;
  interface->set_mtu(found_);
  // A claim that was made meanwhile may have seen the raised MTU.
  if (is_claimed(index_) && interface->mtu() == found_) interface->set_mtu(raised_);
}

}  // namespace weir::dpdk
