// memif's control channel, for both ends: fixed-size messages on a Unix socket, each of which may
// carry a file descriptor.
#pragma once

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/wire/memif.hpp"

namespace weir::memif {

// A server gives this reason if the port has a client. DPDK's server uses the same words.
inline constexpr const char* kPortBusy = "Already connected";

// Returns nothing if the path is too long.
inline std::optional<sockaddr_un> unix_address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return std::nullopt;
  path.copy(address.sun_path, path.size());
  return address;
}

// Attaches `file` unless it is negative. Returns false, with errno set, on failure.
inline bool send_message(const Descriptor& socket, wire::Bytes body, int file = -1) {
  Message padded{};
  std::ranges::copy(body, padded.begin());
  iovec whole{padded.data(), padded.size()};
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof file)> rights{};
  wire::store(rights.data(), cmsghdr{CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS});
  wire::store(rights.data() + CMSG_LEN(0), file);
  const msghdr header{nullptr, 0, &whole, 1, rights.data(), file < 0 ? 0 : rights.size()};
  return sendmsg(socket.get(), &header, MSG_NOSIGNAL) >= 0;
}

// Returns what recvmsg does. Sets `file` if one is attached.
inline ssize_t receive_message(const Descriptor& socket, Message& message, Descriptor& file) {
  iovec whole{message.data(), message.size()};
  // There is room for exactly one descriptor, so the kernel closes any others.
  alignas(cmsghdr) std::array<std::byte, CMSG_LEN(sizeof(int))> rights{};
  msghdr header{nullptr, 0, &whole, 1, rights.data(), rights.size()};
  const ssize_t bytes = TEMP_FAILURE_RETRY(recvmsg(socket.get(), &header, MSG_CMSG_CLOEXEC));
  const cmsghdr* const item = bytes < 0 ? nullptr : CMSG_FIRSTHDR(&header);
  if (item != nullptr && item->cmsg_level == SOL_SOCKET && item->cmsg_type == SCM_RIGHTS) {
    file = Descriptor(wire::load<int>(CMSG_DATA(item)));
  }
  return bytes;
}

// After the handshake the only message is a disconnect, so a readable socket means the peer left.
inline bool has_hung_up(const Descriptor& socket) {
  pollfd watched{socket.get(), POLLIN, 0};
  return poll(&watched, 1, 0) == 1;
}

}  // namespace weir::memif
