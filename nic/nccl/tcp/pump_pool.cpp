#include "nic/nccl/tcp/pump_pool.hpp"

#include <sys/epoll.h>

#include "nic/library/thread.hpp"

namespace weir::nccl {

PumpPool::PumpPool(size_t threads)
    : epoll_(must_open(epoll_create1(EPOLL_CLOEXEC), "cannot make an epoll set")) {
  epoll_event event{EPOLLIN, {.fd = end_.descriptor()}};
  checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, end_.descriptor(), &event), "watch an eventfd");
  threads_.reserve(threads);
  try {
    while (threads_.size() < threads) {
      threads_.push_back(host::start_thread("weir-nccl-tcp", [this] { serve(); }));
    }
  } catch (...) {
    end_threads();
    throw;
  }
}

PumpPool::~PumpPool() { end_threads(); }

void PumpPool::end_threads() {
  end_.ring();
  for (std::thread& thread : threads_) thread.join();
}

int PumpPool::control(int operation, const Stream& stream, uint32_t events) const {
  epoll_event event{events | EPOLLONESHOT, {.fd = stream.descriptor()}};
  return epoll_ctl(epoll_.get(), operation, stream.descriptor(), &event);
}

void PumpPool::add(const std::shared_ptr<Stream>& stream) {
  const std::lock_guard lock(mutex_);
  checked(control(EPOLL_CTL_ADD, *stream, 0), "watch a TCP socket");
  members_[stream->descriptor()] = {stream};
}

void PumpPool::remove(const Stream& stream) {
  const std::lock_guard lock(mutex_);
  control(EPOLL_CTL_DEL, stream, 0);
  members_.erase(stream.descriptor());
}

void PumpPool::notify(const Stream& stream) {
  const std::lock_guard lock(mutex_);
  if (Member& member = members_.at(stream.descriptor()); !member.is_scheduled) schedule(member);
}

void PumpPool::schedule(Member& member) {
  const Stream& stream = *member.stream;
  member.is_scheduled = stream.has_work();
  if (member.is_scheduled) {
    control(EPOLL_CTL_MOD, stream, stream.direction() == Direction::kSend ? EPOLLOUT : EPOLLIN);
  }
}

void PumpPool::serve() {
  while (true) {
    epoll_event event{};
    if (epoll_wait(epoll_.get(), &event, 1, -1) != 1) continue;
    const int descriptor = event.data.fd;
    if (descriptor == end_.descriptor()) return;
    // A late event may name the next stream with that descriptor, which a pump does not harm.
    std::unique_lock lock(mutex_);
    auto found = members_.find(descriptor);
    if (found == members_.end()) continue;
    const std::shared_ptr<Stream> stream = found->second.stream;
    lock.unlock();
    stream->pump();
    lock.lock();
    if (found = members_.find(descriptor); found != members_.end()) schedule(found->second);
  }
}

}  // namespace weir::nccl
