// Messages in one direction, over several TCP streams.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "nic/nccl/log.hpp"
#include "nic/nccl/tcp/pump_pool.hpp"
#include "nic/nccl/tcp/stream.hpp"

namespace weir::nccl {

// The first stream carries each message's size, and a small message itself. The caller pumps that
// one, so a small message costs no hand-over. A large one is cut up among the other streams, in
// turn, and the pool pumps those. One thread at a time may call.
class Connection {
 public:
  struct Request {
    Connection* connection = nullptr;  // Null while it is free.
    std::span<std::byte> buffer;
    uint64_t size = 0;  // Of the message, as it goes on the first stream.
    uint64_t size_ticket = 0;
    std::vector<std::pair<Stream*, uint64_t>> tickets;
    bool is_laid_out = false;
  };

  // One socket alone needs no pool.
  Connection(std::vector<Descriptor> sockets, Direction direction, std::shared_ptr<PumpPool> pool);
  Connection(const Connection&) = delete;
  ~Connection();

  // Returns null if too many requests are open.
  Request* post(std::span<std::byte> buffer);
  // Once the message has gone or come, frees the request and returns the message's size.
  std::optional<size_t> test(Request& request);
  StickyFailure& failure() { return failure_; }  // Of tests.
  // Ends the connection if an open request uses any of this memory.
  void release(std::span<const std::byte> memory);

 private:
  Stream& first() { return *streams_.front(); }
  void post_size(Request& request);
  void lay_out(Request& request);
  void read_sizes();
  void stop();

  const Direction direction_;
  const std::shared_ptr<PumpPool> pool_;
  std::vector<std::shared_ptr<Stream>> streams_;
  std::array<Request, kMaxRequests> requests_;
  uint64_t posted_ = 0;
  uint64_t sizes_read_ = 0;
  uint64_t pieces_ = 0;
  StickyFailure failure_;
};

}  // namespace weir::nccl
