#include "tools/weir/lab/switch_pid.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/base/system_call.hpp"

namespace weir::lab {

std::optional<pid_t> switch_pid(const std::string& socket_path) {
  const Descriptor client(
      checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
  sockaddr_un address{.sun_family = AF_UNIX};
  socket_path.copy(address.sun_path, sizeof address.sun_path - 1);
  ucred peer{};
  socklen_t size = sizeof peer;
  if (connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return std::nullopt;
  }
  return peer.pid;
}

}  // namespace weir::lab
