// The threads that serve all of a process's communicators while no caller drives them.
#pragma once

#include <array>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "dataplane/base/time.hpp"
#include "nic/library/thread.hpp"

namespace weir::host {

// One thread keeps the timers, and gives each client a short turn when it is due. A client with
// calls in flight gets a worker to itself. Workers start when they are needed, and end when they
// have been idle for a while. No client is called under the mutex, so each may call in under its
// own.
class Background {
 public:
  class Client {
   public:
    // Takes a step that does not block, and returns when to take the next.
    virtual Time take_turn() noexcept = 0;
    // Returns once there is no more work.
    virtual void work() noexcept = 0;

   protected:
    ~Client() = default;

   private:
    friend Background;

    const Affinity affinity_;
    std::multimap<Time, Client*>::iterator timer_;
    uint32_t users_ = 0;  // The threads that have been given it.
    bool awaits_worker_ = false;
  };

  // The process's own. Its threads end with the last pointer, which none of them may hold.
  static std::shared_ptr<Background> share();
  Background();
  ~Background();

  // Gives the client a turn at once. Of the functions below, only this one throws.
  void add(Client& client);
  // Returns once no thread uses the client.
  void remove(Client& client);
  void give_turn_by(Client& client, Time time);
  // False if there is no worker to be had. The client then has to make do with turns.
  bool give_worker(Client& client);

 private:
  static constexpr size_t kMaxWorkers = 32;

  struct Worker {
    std::thread thread;
    std::condition_variable has_client;
    Client* client = nullptr;
    bool is_running = false;
  };

  void keep_timers();
  void serve(Worker& worker);
  void set_timer(Client& client, Time time);
  void stop_using(Client& client);

  std::mutex mutex_;
  std::condition_variable timers_changed_;
  std::condition_variable client_unused_;
  std::multimap<Time, Client*> timers_;  // One for each client.
  std::array<Worker, kMaxWorkers> workers_;
  Time start_workers_from_;
  bool must_end_ = false;
  std::thread timer_thread_;
};

}  // namespace weir::host
