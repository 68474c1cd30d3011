#include "nic/library/aggregator_thread.hpp"

#include <sys/epoll.h>

#include <array>
#include <atomic>
#include <cfenv>
#include <map>
#include <mutex>
#include <utility>

#include "dataplane/socket/doorbell.hpp"
#include "nic/aggregator/planned_tree.hpp"
#include "nic/aggregator/socket_aggregator.hpp"
#include "nic/library/per_process.hpp"
#include "nic/library/thread.hpp"

namespace weir::host {

class AggregatorThread {
 public:
  AggregatorThread() {
    watch(doorbell_.descriptor(), 0);
    thread_ = start_thread("weir-aggregator", [this] { run(); });
  }

  ~AggregatorThread() {
    must_end_ = true;
    doorbell_.ring();
    thread_.join();
  }

  uint64_t add(std::unique_ptr<SocketAggregator> aggregator) {
    const auto lock = lock_in_turn();
    const int descriptor = aggregator->descriptor();
    aggregators_.emplace(++last_id_, std::move(aggregator));
    watch(descriptor, last_id_);
    return last_id_;
  }

  template <typename Work>
  void visit(uint64_t id, Work work) {
    const auto lock = lock_in_turn();
    serve(id, work);
  }

  void remove(uint64_t id) {
    const auto lock = lock_in_turn();
    forget(id);
  }

 private:
  static constexpr std::chrono::milliseconds kTickInterval{100};

  // A mutex is not fair, and a busy thread would take it again at once.
  std::unique_lock<std::mutex> lock_in_turn() {
    const std::lock_guard queued(turnstile_);
    return std::unique_lock(mutex_);
  }

  void watch(int descriptor, uint64_t id) {
    epoll_event event{EPOLLIN, {.u64 = id}};
    if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0)
      throw_errno("cannot watch a socket");
  }

  void forget(uint64_t id) {
    if (const auto gone = aggregators_.extract(id))
      epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, gone.mapped()->descriptor(), nullptr);
  }

  // An aggregator that runs out of memory closes its port. Its ranks then do without its tree.
  template <typename Work>
  void serve(uint64_t id, Work work) {
    const auto found = aggregators_.find(id);
    if (found == aggregators_.end()) return;
    try {
      work(*found->second);
    } catch (const std::exception&) {
      found->second->stop_for_lack_of_memory();
      forget(id);
    }
  }

  void run() {
    std::fesetenv(FE_DFL_ENV);  // The thread that started this one may flush denormals.
    std::array<epoll_event, 16> events{};
    for (Time tick_at = Clock::now(); !must_end_;) {
      const auto wait = std::chrono::ceil<std::chrono::milliseconds>(tick_at - Clock::now());
      const int count = epoll_wait(epoll_.get(), events.data(), events.size(),
                                   std::max(static_cast<int>(wait.count()), 0));
      const auto lock = lock_in_turn();
      for (int index = 0; index < count; ++index) {
        serve(events[index].data.u64, [](SocketAggregator& each) { each.receive(); });
      }
      const Time now = Clock::now();
      if (now < tick_at) continue;
      tick_at = now + kTickInterval;
      for (auto next = aggregators_.begin(); next != aggregators_.end();) {
        serve((next++)->first, [&](SocketAggregator& each) { each.tick(now); });
      }
    }
  }

  const Descriptor epoll_ =
      must_open(epoll_create1(EPOLL_CLOEXEC), "cannot make an epoll instance");
  Doorbell doorbell_;
  std::atomic<bool> must_end_{false};
  std::mutex turnstile_;
  std::mutex mutex_;
  std::map<uint64_t, std::unique_ptr<SocketAggregator>> aggregators_;
  uint64_t last_id_ = 0;
  std::thread thread_;
};

ServedAggregator::ServedAggregator(Descriptor socket, jobs::Policy policy, std::string name,
                                   wire::Failure farewell)
    : thread_(share_in_process<AggregatorThread>()),
      farewell_(std::move(farewell)),
      id_(thread_->add(std::make_unique<SocketAggregator>(std::move(socket), std::move(policy),
                                                          std::move(name)))) {}

ServedAggregator::~ServedAggregator() {
  thread_->visit(id_, [&](SocketAggregator& own) { own.stop(farewell_); });
  thread_->remove(id_);
}

bool ServedAggregator::is_served() const {
  bool is_found = false;
  thread_->visit(id_, [&](SocketAggregator& /*own*/) { is_found = true; });
  return is_found;
}

void ServedAggregator::add_token(const std::string& token) {
  thread_->visit(id_, [&](SocketAggregator& own) { own.add_token(token); });
}

std::string ServedAggregator::install(const wire::Admit& admit,
                                      const wire::RankPlan::Aggregator& part) {
  std::string refusal = "it ran out of memory";
  thread_->visit(
      id_, [&](SocketAggregator& own) { refusal = own.install(installation_of(admit, part)); });
  return refusal;
}

}  // namespace weir::host
