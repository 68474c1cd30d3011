#include "nic/nccl/tcp/stream.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <system_error>

#include "nic/nccl/log.hpp"
#include "nic/nccl/tcp/interfaces.hpp"

namespace weir::nccl {
namespace {

constexpr int kClosedByPeer = -1;
// One call takes further buffers up to this size, so that a large one is reported done at once.
constexpr size_t kGatheredBytes = 16 << 10;

std::string peer_of(const Descriptor& socket) {
  Address address{};
  socklen_t size = sizeof address;
  return getpeername(socket.get(), &address.any, &size) == 0 ? to_string(address) : "a peer";
}

}  // namespace

Stream::Stream(Descriptor socket, Direction direction)
    : socket_(std::move(socket)), direction_(direction), peer_(peer_of(socket_)) {}

uint64_t Stream::post(std::span<std::byte> buffer) {
  buffers_[posted_ % kMaxBuffers] = buffer;
  return ++posted_;
}

void Stream::check(uint64_t ticket) const {
  // Read the error first: buffers that were done before it came are good.
  const int error = error_;
  if (error == 0 || has_done(ticket)) return;
  throw Failure(
      Result::kRemoteError, "the connection {} {} has ended: {}",
      direction_ == Direction::kSend ? "to" : "from", peer_,
      error == kClosedByPeer ? "the peer closed it" : std::generic_category().message(error));
}

void Stream::pump() {
  const std::lock_guard lock(pumping_);
  while (has_work() && transfer()) {
  }
}

bool Stream::transfer() {
  std::array<iovec, kMaxBuffers> pieces;
  msghdr message{.msg_iov = pieces.data()};
  size_t bytes = 0;
  for (uint64_t next = done_, end = posted_; next < end && bytes < kGatheredBytes; ++next) {
    const std::span<std::byte> buffer = buffers_[next % kMaxBuffers];
    pieces[message.msg_iovlen++] = {buffer.data(), buffer.size()};
    bytes += buffer.size();
  }
  const ssize_t moved = direction_ == Direction::kSend
                            ? sendmsg(socket_.get(), &message, MSG_NOSIGNAL)
                            : recvmsg(socket_.get(), &message, 0);
  if (moved <= 0) {
    if (moved == 0 || errno != EAGAIN) error_ = moved == 0 ? kClosedByPeer : errno;
    return false;
  }
  for (auto left = static_cast<size_t>(moved); left != 0;) {
    std::span<std::byte>& buffer = buffers_[done_ % kMaxBuffers];
    const size_t part = std::min(left, buffer.size());
    buffer = buffer.subspan(part);
    left -= part;
    if (buffer.empty()) ++done_;
  }
  return static_cast<size_t>(moved) == bytes;
}

// The shutdown reaches the peer even if a forked child still holds the socket.
void Stream::stop() {
  error_ = ECANCELED;
  const std::lock_guard lock(pumping_);
  shutdown(socket_.get(), SHUT_RDWR);
}

}  // namespace weir::nccl
