// A real switch with its API, and ranks that are threads of this process.
#pragma once

#include <filesystem>
#include <functional>
#include <weir/weir.hpp>

#include "ctrl/switch/api/service.hpp"

namespace weir::test {

inline constexpr int kWorld = 2;

// Runs each on a thread of its own, and throws what any of them threw.
void together(const std::vector<std::function<void()>>& tasks);
void on_each_rank(const std::function<void(int rank)>& work, int world = kWorld);
// Repeats `chore` on another thread for as long as `work` takes, and at least once.
void meanwhile(const std::function<void()>& chore, const std::function<void()>& work);

// Throws if the sum is wrong.
void sum(const Comm& comm, size_t count = 20'000);

struct Folder {
  Folder();
  ~Folder() { std::filesystem::remove_all(path); }

  std::filesystem::path path;
};

class Star {
 public:
  Star();

  Switch* operator->() { return &switch_; }
  std::string address() const;
  std::string socket() const { return folder.path / "api"; }
  // `transport` is udp, or dpdk for memif. `server` is the switch unless it is given.
  Comm join(const std::string& job, int rank, const char* transport = "udp",
            const std::string& server = "") const;

  const Folder folder;

 private:
  Switch switch_;
  api::Service service_;
};

}  // namespace weir::test
