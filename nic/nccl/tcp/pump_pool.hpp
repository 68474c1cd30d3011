// Threads that pump the streams of all connections, since one thread cannot fill a fast link.
#pragma once

#include <memory>
#include <thread>
#include <unordered_map>
#include <vector>

#include "dataplane/base/system_call.hpp"
#include "dataplane/socket/doorbell.hpp"
#include "nic/nccl/tcp/stream.hpp"

namespace weir::nccl {

// The threads sleep on one epoll set, in which a stream is armed only while it has work.
class PumpPool {
 public:
  explicit PumpPool(size_t threads);
  ~PumpPool();

  void add(const std::shared_ptr<Stream>& stream);
  void remove(const Stream& stream);
  // Call it after posting.
  void notify(const Stream& stream);

 private:
  struct Member {
    std::shared_ptr<Stream> stream;
    bool is_scheduled = false;  // It is armed, or a thread pumps it.
  };

  void serve();
  void end_threads();
  int control(int operation, const Stream& stream, uint32_t events) const;
  void schedule(Member& member);

  Descriptor epoll_;
  Doorbell end_;
  std::mutex mutex_;
  std::unordered_map<int, Member> members_;  // By descriptor.
  std::vector<std::thread> threads_;
};

}  // namespace weir::nccl
