#include "nic/library/background.hpp"

#include <algorithm>

#include "nic/library/per_process.hpp"

namespace weir::host {
namespace {

using namespace std::chrono_literals;

constexpr Duration kWorkerLinger = 250ms;
constexpr Duration kStartRetry = 100ms;

// Distant timers are a little late, so that one wake-up serves many idle communicators.
Time coalesce(Time time, Time now) {
  if (time == kNever || time - now < 16ms) return std::max(time, now);
  const Duration tick = time - now < 128ms ? 2ms : 8ms;
  return time + (tick - time.time_since_epoch() % tick);
}

}  // namespace

std::shared_ptr<Background> Background::share() { return share_in_process<Background>(); }

Background::Background() : timer_thread_(start_thread("weir-timers", [this] { keep_timers(); })) {}

Background::~Background() {
  std::unique_lock lock(mutex_);
  must_end_ = true;
  lock.unlock();
  timers_changed_.notify_one();
  timer_thread_.join();
  for (Worker& worker : workers_) {
    worker.has_client.notify_one();
    if (worker.thread.joinable()) worker.thread.join();
  }
}

void Background::add(Client& client) {
  const std::lock_guard lock(mutex_);
  client.timer_ = timers_.emplace(Clock::now(), &client);
  timers_changed_.notify_one();
}

void Background::remove(Client& client) {
  std::unique_lock lock(mutex_);
  client_unused_.wait(lock, [&] { return client.users_ == 0; });
  timers_.erase(client.timer_);
}

void Background::give_turn_by(Client& client, Time time) {
  const std::lock_guard lock(mutex_);
  if (time >= client.timer_->first) return;
  set_timer(client, time);
  if (client.timer_ == timers_.begin()) timers_changed_.notify_one();
}

// It moves the node, and so allocates nothing.
void Background::set_timer(Client& client, Time time) {
  auto node = timers_.extract(client.timer_);
  node.key() = time;
  client.timer_ = timers_.insert(std::move(node));
}

// The first free worker is always chosen, so that the others can end.
bool Background::give_worker(Client& client) {
  std::unique_lock lock(mutex_);
  if (client.awaits_worker_) return true;
  auto* const worker = std::ranges::find(workers_, nullptr, &Worker::client);
  if (worker == workers_.end()) return false;
  if (!worker->is_running) {
    if (Clock::now() < start_workers_from_) return false;
    if (worker->thread.joinable()) worker->thread.join();
    try {
      worker->thread = start_thread("weir-progress", [this, worker] { serve(*worker); });
    } catch (const std::exception&) {
      start_workers_from_ = Clock::now() + kStartRetry;
      return false;
    }
    worker->is_running = true;
  }
  worker->client = &client;
  client.awaits_worker_ = true;
  ++client.users_;
  lock.unlock();
  worker->has_client.notify_one();
  return true;
}

void Background::stop_using(Client& client) {
  if (--client.users_ == 0) client_unused_.notify_all();
}

void Background::keep_timers() {
  std::unique_lock lock(mutex_);
  while (!must_end_) {
    const Time due = timers_.empty() ? kNever : timers_.begin()->first;
    if (due > Clock::now()) {
      timers_changed_.wait_until(lock, due);
      continue;
    }
    Client& client = *timers_.begin()->second;
    set_timer(client, kNever);
    ++client.users_;
    lock.unlock();
    const Time next = client.take_turn();
    lock.lock();
    set_timer(client, std::min(client.timer_->first, coalesce(next, Clock::now())));
    stop_using(client);
  }
}

void Background::serve(Worker& worker) {
  Affinity own;
  std::unique_lock lock(mutex_);
  const auto is_wanted = [&] { return worker.client != nullptr || must_end_; };
  while (worker.has_client.wait_for(lock, kWorkerLinger, is_wanted) && !must_end_) {
    Client& client = *worker.client;
    client.awaits_worker_ = false;
    lock.unlock();
    if (own != client.affinity_) (own = client.affinity_).apply();
    client.work();
    lock.lock();
    worker.client = nullptr;
    stop_using(client);
  }
  worker.is_running = false;
}

}  // namespace weir::host
