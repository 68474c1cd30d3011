#include "nic/nccl/tcp/handshake.hpp"

#include <netinet/tcp.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "dataplane/base/system_call.hpp"
#include "nic/nccl/log.hpp"

namespace weir::nccl {
namespace {

constexpr size_t kMaxStrangers = 256;

// An accepted socket inherits these options. Keepalives find a dead host within two minutes.
Descriptor open_tcp_socket(const Address& address) {
  Descriptor tcp =
      must_open(socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                "cannot open a TCP socket");
  const auto set = [&](int level, int name, int value) {
    checked(setsockopt(tcp.get(), level, name, &value, sizeof value), "set a TCP socket's option");
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set(IPPROTO_TCP, TCP_KEEPCNT, 6);
  return tcp;
}

}  // namespace

uint64_t random_word() {
  uint64_t word = 0;
  checked(getrandom(&word, sizeof word, 0), "get a random number");
  return word;
}

Listener::Listener(const Interface& interface)
    : invitation_{interface.address, random_word()}, socket_(open_tcp_socket(interface.address)) {
  sockaddr* const address = &invitation_.address.any;
  socklen_t size = sizeof(Address);
  if (bind(socket_.get(), address, size) != 0 || listen(socket_.get(), SOMAXCONN) != 0 ||
      getsockname(socket_.get(), address, &size) != 0) {
    throw_errno("cannot listen on " + interface.name);
  }
}

std::optional<Listener::Guest> Listener::accept() {
  Descriptor arrived(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (arrived) {
    if (strangers_.size() == kMaxStrangers) strangers_.pop_front();
    strangers_.push_back({std::move(arrived)});
  } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
    throw_errno("cannot accept a TCP connection");
  }
  std::optional<Guest> guest;
  for (Stranger& stranger : strangers_) {
    if (!guest && has_greeted(stranger)) {
      guest = Guest{std::move(stranger.socket), stranger.greeting.index};
    }
  }
  std::erase_if(strangers_, [](const Stranger& stranger) { return !stranger.socket; });
  return guest;
}

bool Listener::has_greeted(Stranger& stranger) const {
  const ssize_t got =
      recv(stranger.socket.get(), reinterpret_cast<char*>(&stranger.greeting) + stranger.received,
           sizeof(Greeting) - stranger.received, 0);
  if (got < 0 && errno == EAGAIN) return false;
  if (got > 0) {
    stranger.received += static_cast<size_t>(got);
    if (stranger.received < sizeof(Greeting)) return false;
    if (stranger.greeting.secret == invitation_.secret) return true;
  }
  stranger.socket = {};
  return false;
}

Dialer::Dialer(const Invitation& invitation, uint64_t index)
    : peer_(invitation.address),
      greeting_{invitation.secret, index},
      socket_(open_tcp_socket(peer_)) {
  if (connect(socket_.get(), &peer_.any, sizeof peer_) != 0 && errno != EINPROGRESS) fail();
}

// A send gives EAGAIN while the socket connects, and the reason once it could not.
bool Dialer::is_connected() {
  if (sent_ == sizeof greeting_) return true;
  const ssize_t sent = send(socket_.get(), reinterpret_cast<char*>(&greeting_) + sent_,
                            sizeof greeting_ - sent_, MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN) fail();
  if (sent > 0) sent_ += static_cast<size_t>(sent);
  return sent_ == sizeof greeting_;
}

void Dialer::fail() const {
  const std::string reason = std::generic_category().message(errno);
  throw Failure(Result::kRemoteError, "cannot connect to {}: {}", to_string(peer_), reason);
}

}  // namespace weir::nccl
