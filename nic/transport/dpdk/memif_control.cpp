#include "nic/transport/dpdk/memif_control.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <thread>

#include "dataplane/base/text.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {
namespace {

using namespace std::chrono_literals;

constexpr timeval kAnswerTime{.tv_sec = 10};
// The server may not have noticed yet that the port's last client has gone.
constexpr Duration kBusyPatience = 1s;

std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace

MemifControl::MemifControl(const MemifAddress& address) : address_(address) {
  const auto give_up = std::chrono::steady_clock::now() + kBusyPatience;
  while (true) {
    connect();
    const auto refusal = exchange(wire::bytes_of(memif::Init{.id = address.id}), -1);
    if (!refusal) return;
    const bool is_busy = refusal->find("Already connected") != std::string::npos;
    if (!is_busy) fail(*refusal);
    if (std::chrono::steady_clock::now() >= give_up) fail("another process uses that port");
    std::this_thread::sleep_for(2ms);
  }
}

// A forked child may hold the socket too, so closing it would not be enough.
MemifControl::~MemifControl() { shutdown(socket_.get(), SHUT_RDWR); }

void MemifControl::connect() {
  sockaddr_un name{.sun_family = AF_UNIX};
  if (address_.socket.size() >= sizeof name.sun_path) fail("the path is too long for a socket");
  address_.socket.copy(name.sun_path, sizeof name.sun_path);
  socket_ = Descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(socket_.get(), SOL_SOCKET, option, &kAnswerTime, sizeof kAnswerTime);
  }
  if (::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0) {
    fail(last_system_error() + "; is the switch running?");
  }
  if (const auto refusal = await_answer()) fail(*refusal);
}

std::optional<std::string> MemifControl::exchange(wire::Bytes message, int descriptor) {
  memif::Message padded{};
  std::ranges::copy(message, padded.begin());
  iovec piece{padded.data(), padded.size()};
  msghdr header{.msg_iov = &piece, .msg_iovlen = 1};
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof descriptor)> ancillary{};
  if (descriptor >= 0) {
    header.msg_control = ancillary.data();
    header.msg_controllen = ancillary.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    *rights = {CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
    wire::store(CMSG_DATA(rights), descriptor);
  }
  if (sendmsg(socket_.get(), &header, MSG_NOSIGNAL) < 0) return last_system_error();
  return await_answer();
}

std::optional<std::string> MemifControl::await_answer() {
  memif::Message answer{};
  const ssize_t size = TEMP_FAILURE_RETRY(recv(socket_.get(), answer.data(), answer.size(), 0));
  if (size < 0) return errno == EAGAIN ? "the switch does not answer" : last_system_error();
  if (size == 0) return "the switch hung up";
  const auto parting = wire::load<memif::Disconnect>(answer.data());
  if (parting.type == memif::Type::kDisconnect) return "the switch said: " + parting.reason.str();
  return std::nullopt;
}

bool MemifControl::has_hung_up() const {
  pollfd watched{socket_.get(), POLLIN, 0};
  return poll(&watched, 1, 0) > 0;  // Once connected, a server has nothing else to say.
}

void MemifControl::fail(const std::string& reason) const {
  throw Error(WEIR_ERR_TRANSPORT,
              fmt::format("memif port {} at {}: {}", address_.id, address_.socket, reason));
}

}  // namespace weir::host
