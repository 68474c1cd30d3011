// One direction of a TCP socket, with a queue of buffers to send or to fill.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <span>
#include <string>

#include "dataplane/base/descriptor.hpp"
#include "nic/nccl/abi.hpp"

namespace weir::nccl {

enum class Direction : bool { kSend, kReceive };

// One thread posts, and any may pump. Nothing here waits for the network.
class Stream {
 public:
  static constexpr size_t kMaxBuffers = 2 * kMaxRequests;

  Stream(Descriptor socket, Direction direction);

  // The buffer must not be empty. Returns a ticket.
  uint64_t post(std::span<std::byte> buffer);
  bool has_done(uint64_t ticket) const { return done_ >= ticket; }
  // Throws if the stream has ended before that ticket.
  void check(uint64_t ticket) const;
  bool has_work() const { return done_ < posted_ && error_ == 0; }
  // Moves what the socket can take or give now.
  void pump();
  // Once it returns, no buffer is touched again.
  void stop();

  int descriptor() const { return socket_.get(); }
  Direction direction() const { return direction_; }
  const std::string& peer() const { return peer_; }

 private:
  // Returns whether all that it tried has moved.
  bool transfer();

  const Descriptor socket_;
  const Direction direction_;
  const std::string peer_;
  std::array<std::span<std::byte>, kMaxBuffers> buffers_;
  std::atomic<uint64_t> posted_{0};
  std::atomic<uint64_t> done_{0};
  std::atomic<int> error_{0};
  std::mutex pumping_;
};

}  // namespace weir::nccl
