// The NCCL plugin's CollNet. NCCL posts and polls calls on a proxy thread, and does all else on
// another.
#include <gmock/gmock.h>

#include <array>
#include <atomic>
#include <barrier>
#include <cstdlib>
#include <latch>
#include <optional>
#include <thread>

#include "nic/nccl/exports.hpp"
#include "tests/races/hosts.hpp"
#include "tests/races/star.hpp"

namespace weir::test {
namespace {

using nccl::Result;

const nccl::CollNet& collnet = ncclCollNetPlugin_v11;
constexpr size_t kPiece = 4096;  // The elements of one call.
constexpr size_t kPieces = 8;

void require_success(Result result) {
  if (result != Result::kSuccess) throw std::runtime_error("the plugin failed");
}

// What NCCL's bootstrap spreads before a communicator connects.
struct Handles {
  std::array<std::array<uint64_t, nccl::kHandleBytes / 8>, kWorld> by_host{};
  std::barrier<> are_known{kWorld};
};

// One host's communicator, and the buffer that it has registered.
class CollNetHost {
 public:
  CollNetHost(int host, Handles& handles) {
    pretend_to_be_on(host);
    void* context = nullptr;
    void* listener = nullptr;
    require_success(collnet.init(&context, 1, nullptr));
    require_success(collnet.listen(context, 0, handles.by_host.at(host).data(), &listener));
    handles.are_known.arrive_and_wait();
    std::vector<void*> all;
    for (auto& handle : handles.by_host) all.push_back(handle.data());
    require_success(collnet.connect(all.data(), kWorld, host, listener, &comm_));
    require_success(collnet.close_listen(listener));
    register_buffer();
  }
  CollNetHost(const CollNetHost&) = delete;
  ~CollNetHost() {
    collnet.dereg_mr(comm_, region_);
    collnet.close_coll(comm_);
  }

  // It stops at a call that is refused.
  std::vector<void*> post(size_t pieces) {
    std::ranges::fill(values_, 1);
    std::vector<void*> requests;
    for (void* request = nullptr; requests.size() < pieces; requests.push_back(request)) {
      float* const piece = &values_[requests.size() * kPiece];
      if (collnet.iallreduce(comm_, piece, piece, kPiece, nccl::Type::kF32, nccl::Op::kSum, region_,
                             region_, &request) != Result::kSuccess) {
        break;
      }
    }
    return requests;
  }

  // Returns how many succeed. With a pause between polls, libweir's own thread moves the data.
  static size_t poll(const std::vector<void*>& requests, std::chrono::milliseconds pause = {}) {
    return std::ranges::count_if(requests, [&](void* request) {
      for (int is_done = 0; is_done == 0; std::this_thread::sleep_for(pause)) {
        if (collnet.test(request, &is_done, nullptr) != Result::kSuccess) return false;
        std::this_thread::yield();
      }
      return true;
    });
  }

  void sum(std::chrono::milliseconds pause = {}) {
    EXPECT_EQ(poll(post(kPieces), pause), kPieces);
    EXPECT_THAT(values_, testing::Each(kWorld));
  }

  void register_again() {
    require_success(collnet.dereg_mr(comm_, region_));
    register_buffer();
  }

  void reuse_buffer() {
    require_success(collnet.dereg_mr(comm_, region_));
    std::ranges::fill(values_, 0);
  }

 private:
  void register_buffer() {
    require_success(collnet.reg_mr(comm_, values_.data(), values_.size() * sizeof(float),
                                   nccl::kHostMemory, &region_));
  }

  std::vector<float> values_ = std::vector<float>(kPieces * kPiece);
  void* comm_ = nullptr;
  void* region_ = nullptr;
};

class CollNet : public testing::Test {
 protected:
  CollNet() {
    for (const auto& [name, value] : variables_) setenv(name, value.c_str(), 1);
  }
  ~CollNet() override {
    for (const auto& [name, value] : variables_) unsetenv(name);
  }

  std::optional<Star> star{std::in_place};
  Handles handles;

 private:
  const std::vector<std::pair<const char*, std::string>> variables_{
      {"WEIR_SWITCH", star->address()},
      {"WEIR_RANK_TREES", "auto"},
      {"WEIR_TRANSPORT", "udp"},
      {"NCCL_SOCKET_IFNAME", "lo"}};
};

TEST_F(CollNet, TheProxyAndTheProgressThreadTakeTurnsWhileAnotherCommunicatorComesAndGoes) {
  Handles brief;
  on_each_rank([&](int host) {
    CollNetHost steady(host, handles);
    together({[&] {
                for (const int pause : {0, 3, 0, 3}) steady.sum(std::chrono::milliseconds(pause));
              },
              [&] { CollNetHost(host, brief).sum(); }});
  });
}

// Deregistering looks at the buffers of every communicator in the process.
TEST_F(CollNet, CommunicatorsRegisterBuffersAtTheSameTime) {
  on_each_rank([&](int host) {
    CollNetHost own(host, handles);
    for (int turn = 0; turn < 100; ++turn) own.register_again();
    own.sum();
  });
}

TEST_F(CollNet, NoBufferIsTouchedOnceItIsDeregistered) {
  std::latch has_summed(kWorld);
  on_each_rank([&](int host) {
    CollNetHost own(host, handles);
    own.sum();
    has_summed.arrive_and_wait();
    // Host 0's last call can only end by the abort.
    const std::vector<void*> requests = own.post(host == 0 ? kPieces : kPieces - 1);
    std::atomic<size_t> done = 0;  // Relaxed, so that only the plugin orders the two threads.
    const auto proxy = [&] {
      for (void* request : requests) {
        done.fetch_add(CollNetHost::poll({request}), std::memory_order_relaxed);
      }
    };
    together({proxy, [&] {
                if (host != 0) return;
                while (done.load(std::memory_order_relaxed) == 0) std::this_thread::yield();
                own.reuse_buffer();
              }});
    EXPECT_LT(done, kPieces);
  });
}

TEST_F(CollNet, TheHostsTreesTakeOverWhileTheProxyPolls) {
  on_each_rank([&](int host) {
    CollNetHost own(host, handles);
    own.sum();
    together({[&] { own.sum(); },
              [&] {
                if (host == 0) star.reset();
              }});
    own.sum();
  });
}

}  // namespace
}  // namespace weir::test
