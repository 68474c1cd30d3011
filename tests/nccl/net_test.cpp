// The rules of NCCL's net table. Meson runs them over TCP with and without threads, and forwarded
// to another plugin of each version.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdarg>
#include <cstring>
#include <mutex>
#include <span>
#include <thread>

#include "nic/nccl/exports.hpp"
#include "nic/nccl/tcp/handshake.hpp"
#include "tests/nccl/other_plugin.hpp"

namespace weir::nccl {
namespace {

using ::testing::HasSubstr;
using Bytes = std::vector<uint8_t>;
using Handle = std::array<uint64_t, kHandleBytes / 8>;

constexpr Result kOk = Result::kSuccess;
constexpr int kTrafficClass = 96;
constexpr size_t kMoreThanSocketsHold = 48 << 20;

std::mutex log_mutex;
std::string warnings;

void keep_warnings(LogLevel level, unsigned long, const char*, int, const char* format, ...) {
  std::array<char, 1024> line{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(line.data(), line.size(), format, arguments);
  va_end(arguments);
  const std::lock_guard lock(log_mutex);
  if (level == LogLevel::kWarn) warnings += line.data();
}

// 0 over TCP.
int forwarded_version() {
  const char* const file = std::getenv("WEIR_NCCL_NET");
  return file == nullptr ? 0 : std::stoi(std::strstr(file, "net-other") + 9);
}

Bytes message(size_t size, size_t seed) {
  constexpr size_t kPeriod = 251;
  Bytes bytes(size);
  for (size_t at = 0; at < std::min(size, kPeriod); ++at) bytes[at] = (at + seed) % kPeriod;
  for (size_t at = kPeriod; at < size; at *= 2) {
    std::memcpy(&bytes[at], bytes.data(), std::min(at, size - at));
  }
  return bytes;
}

template <typename Condition>
void await(Condition is_met) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(120);
  while (!is_met()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("waited in vain");
    std::this_thread::yield();
  }
}

// A communicator's use of one exported table.
template <int V>
struct User {
  static constexpr int kVersion = V;
  using Size = typename NetTable<V>::Size;

  static const NetTable<V>& table() {
    if constexpr (V == 8) {
      return ncclNetPlugin_v8;
    } else {
      return ncclNetPlugin_v11;
    }
  }

  User() {
    CommConfig config{kTrafficClass};
    if constexpr (V == 8) {
      EXPECT_EQ(table().init(keep_warnings), kOk);
    } else {
      EXPECT_EQ(table().init(&context, 1, &config, keep_warnings, nullptr), kOk);
    }
    if constexpr (V == 8) {
      EXPECT_EQ(table().listen(0, handle.data(), &listener), kOk);
    } else {
      EXPECT_EQ(table().listen(context, 0, handle.data(), &listener), kOk);
    }
  }
  User(const User&) = delete;
  ~User() {
    if (sender != nullptr) table().close_send(sender);
    if (receiver != nullptr) table().close_recv(receiver);
    if (listener != nullptr) table().close_listen(listener);
    if constexpr (V >= 11) table().finalize(context);
  }

  Result try_connect() {
    if constexpr (V == 8) {
      return table().connect(0, handle.data(), &sender, nullptr);
    } else {
      return table().connect(context, 0, handle.data(), &sender, nullptr);
    }
  }
  Result try_accept() { return table().accept(listener, &receiver, nullptr); }
  void connect() {
    await([&] { return try_connect() != kOk || sender != nullptr; });
    await([&] { return try_accept() != kOk || receiver != nullptr; });
    ASSERT_TRUE(sender != nullptr && receiver != nullptr) << warnings;
    table().close_listen(std::exchange(listener, nullptr));
  }

  void* send(std::span<uint8_t> bytes, int tag = 0) {
    void* request = nullptr;
    const auto size = static_cast<Size>(bytes.size());
    if constexpr (V == 8) {
      EXPECT_EQ(table().isend(sender, bytes.data(), size, tag, nullptr, &request), kOk);
    } else {
      EXPECT_EQ(table().isend(sender, bytes.data(), size, tag, nullptr, nullptr, &request), kOk);
    }
    return request;
  }
  // The request comes in holding NCCL's hint.
  void* receive(std::span<uint8_t> bytes, int tag = 0) {
    void* request = reinterpret_cast<void*>(1);
    void* data = bytes.data();
    void* none = nullptr;
    auto size = static_cast<Size>(bytes.size());
    if constexpr (V == 8) {
      EXPECT_EQ(table().irecv(receiver, 1, &data, &size, &tag, &none, &request), kOk);
    } else {
      EXPECT_EQ(table().irecv(receiver, 1, &data, &size, &tag, &none, &none, &request), kOk);
    }
    EXPECT_NE(request, reinterpret_cast<void*>(1));
    return request;
  }

  // Tests each until it is done, and never again. Returns their sizes, or a failure's negative.
  static std::vector<int> finish(std::vector<void*> requests) {
    std::vector<int> sizes(requests.size());
    await([&] {
      for (size_t at = 0; at < requests.size(); ++at) {
        if (requests[at] == nullptr) continue;
        int done = 0;
        const Result result = table().test(requests[at], &done, &sizes[at]);
        if (result != kOk) sizes[at] = -static_cast<int>(result);
        if (result != kOk || done != 0) requests[at] = nullptr;
      }
      return std::ranges::count(requests, nullptr) == std::ssize(requests);
    });
    return sizes;
  }

  void* context = nullptr;
  Handle handle{};
  void* listener = nullptr;
  void* sender = nullptr;
  void* receiver = nullptr;
};

std::vector<int> failed(Result result) { return {-static_cast<int>(result)}; }

template <typename Kind>
class NetRules : public ::testing::Test {
 protected:
  NetRules() { warnings.clear(); }
  Kind fixture;
};
using Users = ::testing::Types<User<8>, User<11>>;
TYPED_TEST_SUITE(NetRules, Users);

TYPED_TEST(NetRules, DevicesAreTheSameForCollNetButForTheirMemory) {
  constexpr int kVersion = TypeParam::kVersion;
  const auto& collnet = *std::get < kVersion == 8
                            ? 0
                            : 1 > (std::tuple(&ncclCollNetPlugin_v8, &ncclCollNetPlugin_v11));
  int count = 0;
  int collnet_count = 0;
  ASSERT_EQ(this->fixture.table().devices(&count), kOk);
  ASSERT_EQ(collnet.devices(&collnet_count), kOk);
  ASSERT_EQ(count, collnet_count);
  Changed<kVersion, 9, Properties, PropertiesV8> net{};
  auto coll = net;
  ASSERT_EQ(this->fixture.table().get_properties(0, &net), kOk);
  ASSERT_EQ(collnet.get_properties(0, &coll), kOk);
  EXPECT_STREQ(net.name, "lo");
  EXPECT_STREQ(coll.name, "lo");
  EXPECT_EQ(net.pci_path, nullptr);
  EXPECT_EQ(net.speed, 10'000);
  EXPECT_EQ(net.max_recvs, 1);
  EXPECT_EQ(net.net_device_type, 0);
  EXPECT_EQ(net.ptr_support, forwarded_version() == 0 ? kHostMemory : test::kAllMemory);
  EXPECT_EQ(coll.ptr_support, kHostMemory);
  if constexpr (kVersion >= 9) {
    EXPECT_EQ(net.max_p2p_bytes,
              forwarded_version() >= 9 ? test::kOtherMessageBytes : kMaxMessageBytes);
    EXPECT_EQ(coll.max_coll_bytes, kMaxCollectiveBytes);
  }
  EXPECT_EQ(this->fixture.table().get_properties(count, &net), Result::kInvalidArgument);
}

TYPED_TEST(NetRules, OptionalEntriesAreTheCarriers) {
  const auto& table = this->fixture.table();
  EXPECT_EQ(table.get_device_mr, nullptr);
  EXPECT_EQ(table.irecv_consumed, nullptr);
  ASSERT_EQ(table.reg_mr_dma_buf != nullptr, forwarded_version() != 0);
  if (table.reg_mr_dma_buf != nullptr) {
    EXPECT_EQ(table.reg_mr_dma_buf(nullptr, nullptr, 0, 0, 0, 0, nullptr), Result::kCudaError);
  }
  if constexpr (TypeParam::kVersion >= 11) {
    EXPECT_EQ(table.make_v_device != nullptr, forwarded_version() >= 9);
    this->fixture.connect();
    Properties properties{};
    table.get_properties(0, &properties);
    EXPECT_EQ(properties.port == kTrafficClass, forwarded_version() >= 10);
  }
}

TYPED_TEST(NetRules, AcceptAndConnectDoNotWaitForEachOther) {
  auto& user = this->fixture;
  user.receiver = &user;
  ASSERT_EQ(user.try_accept(), kOk);
  EXPECT_EQ(user.receiver, nullptr);
  user.connect();  // On one thread, each to its end.
}

TYPED_TEST(NetRules, MessagesOfAnySizeMatchInOrderAndIgnoreTags) {
  auto& user = this->fixture;
  user.connect();
  const std::vector<int> sizes{3 << 20, 0, 1, 131'071, 131'072, 0, 0, 262'145, 7, (1 << 20) + 3};
  std::vector<Bytes> sent;
  std::vector<Bytes> received;
  std::vector<void*> requests;
  for (const int size : sizes) sent.push_back(message(static_cast<size_t>(size), sent.size()));
  for (const Bytes& each : sent) received.emplace_back(each.size() + 100, 0xff);
  for (Bytes& each : sent) requests.push_back(user.send(each, 1));
  for (Bytes& each : received) requests.push_back(user.receive(each, 2));
  const std::vector<int> reported = user.finish(requests);
  for (size_t at = 0; at < sizes.size(); ++at) {
    EXPECT_EQ(reported[at], sizes[at]);
    EXPECT_EQ(reported[sizes.size() + at], sizes[at]);
    sent[at].resize(received[at].size(), 0xff);
    EXPECT_TRUE(received[at] == sent[at]) << at;
  }
}

TYPED_TEST(NetRules, ThirtyTwoRequestsCanBeOpenAndThenOneMustWait) {
  auto& user = this->fixture;
  user.connect();
  for (const size_t size : {0, 1000, 300'000}) {
    Bytes sent = message(size, 0);
    std::vector<Bytes> received(kMaxRequests + 1, Bytes(size));
    std::vector<void*> requests;
    for (size_t at = 0; at < kMaxRequests; ++at) {
      requests.insert(requests.end(), {user.send(sent), user.receive(received[at])});
    }
    EXPECT_EQ(std::ranges::count(requests, nullptr), 0);
    EXPECT_EQ(user.send(sent), nullptr);
    EXPECT_EQ(user.receive(received.back()), nullptr);
    std::ranges::reverse(requests);
    user.finish(requests);
    user.finish({user.send(sent), user.receive(received.back())});
    EXPECT_EQ(std::ranges::count(received, sent), kMaxRequests + 1);
  }
}

TYPED_TEST(NetRules, NothingBlocksWhileThePeerDoesNothing) {
  auto& user = this->fixture;
  user.connect();
  Bytes large(kMoreThanSocketsHold);
  Bytes small(1);
  TypeParam other;
  other.connect();
  for (void* request : {user.send(large), other.receive(small)}) {
    for (int turn = 0, done = 1; turn < 100; ++turn) {
      ASSERT_EQ(user.table().test(request, &done, nullptr), kOk);
      ASSERT_EQ(done, 0);
    }
  }
  user.table().close_send(std::exchange(user.sender, nullptr));
}

TYPED_TEST(NetRules, AReceiveThatIsTooSmallFailsAndIsNotOverrun) {
  auto& user = this->fixture;
  user.connect();
  Bytes sent = message(101, 1);
  Bytes received(101);
  user.finish({user.send(sent)});
  EXPECT_EQ(user.finish({user.receive(std::span(received).first(100))}),
            failed(Result::kInvalidUsage));
  EXPECT_EQ(received, Bytes(101));
  EXPECT_THAT(warnings, HasSubstr("sent 101 bytes where at most 100 were expected"));
}

TYPED_TEST(NetRules, WhatWasSentOutlivesItsSenderAndThenReceivesFail) {
  auto& user = this->fixture;
  user.connect();
  Bytes sent = message(1000, 1);
  Bytes received(1000);
  user.finish({user.send(sent)});
  user.table().close_send(std::exchange(user.sender, nullptr));
  EXPECT_EQ(user.finish({user.receive(received)}), std::vector{1000});
  EXPECT_EQ(received, sent);
  EXPECT_EQ(user.finish({user.receive(received)}), failed(Result::kRemoteError));
  EXPECT_THAT(warnings, HasSubstr("the connection from 127.0.0.1:"));
}

TYPED_TEST(NetRules, SendsFailWhenTheReceiverHasGone) {
  auto& user = this->fixture;
  user.connect();
  user.table().close_recv(std::exchange(user.receiver, nullptr));
  Bytes large(kMoreThanSocketsHold);
  EXPECT_EQ(user.finish({user.send(large)}), failed(Result::kRemoteError));
  user.table().close_send(std::exchange(user.sender, nullptr));
}

TYPED_TEST(NetRules, MemoryIsLeftAloneOnceItIsDeregistered) {
  auto& user = this->fixture;
  user.connect();
  Bytes sent(kMoreThanSocketsHold, 1);
  auto received = std::make_unique<Bytes>(sent.size());
  Bytes unused(100);
  std::array<void*, 2> regions{};
  user.table().reg_mr(user.receiver, received->data(), sent.size(), kHostMemory, &regions[0]);
  user.table().reg_mr(user.receiver, unused.data(), unused.size(), kHostMemory, &regions[1]);
  void* const receive = user.receive(*received);
  ASSERT_EQ(user.table().dereg_mr(user.receiver, regions[1]), kOk);
  int done = 0;
  ASSERT_EQ(user.table().test(receive, &done, nullptr), kOk);  // That ended nothing.

  void* const send = user.send(sent);
  ASSERT_EQ(user.table().test(receive, &done, nullptr), kOk);
  ASSERT_EQ(user.table().dereg_mr(user.receiver, regions[0]), kOk);
  received.reset();  // The sanitizers see any later use.
  user.table().close_recv(std::exchange(user.receiver, nullptr));
  user.finish({send});
  user.table().close_send(std::exchange(user.sender, nullptr));
}

TYPED_TEST(NetRules, GpuMemoryIsRefusedAndHostMemoryNeedsNoFlush) {
  auto& user = this->fixture;
  user.connect();
  void* out = &user;
  EXPECT_EQ(user.table().reg_mr(user.sender, out, 1, 2, &out), Result::kInvalidArgument);
  EXPECT_EQ(user.table().iflush(user.receiver, 0, nullptr, nullptr, nullptr, &out), kOk);
  EXPECT_EQ(out, nullptr);
}

TYPED_TEST(NetRules, StrangersOnTheListenersPortAreIgnored) {
  auto& user = this->fixture;
  Invitation invitation{};
  std::memcpy(&invitation, &user.handle[1], sizeof invitation);
  ++invitation.secret;
  Dialer wrong(invitation, 0);
  await([&] { return wrong.is_connected(); });
  const Dialer silent(invitation, 0);
  user.connect();
  Bytes sent = message(10, 1);
  Bytes received(10);
  user.finish({user.send(sent), user.receive(received)});
  EXPECT_EQ(received, sent);
}

TYPED_TEST(NetRules, ConnectFailsForAClosedListenerOrAnotherPluginsHandle) {
  auto& user = this->fixture;
  user.table().close_listen(std::exchange(user.listener, nullptr));
  await([&] { return user.try_connect() == Result::kRemoteError; });
  EXPECT_THAT(warnings, HasSubstr("Connection refused"));
  user.handle = {};
  EXPECT_EQ(user.try_connect(), Result::kInvalidUsage);
  EXPECT_THAT(warnings, HasSubstr("the same NCCL_NET_PLUGIN"));
}

// Each communicator connects and closes on one thread, and each end has a progress thread.
TYPED_TEST(NetRules, CommunicatorsRunSideBySide) {
  const auto size_of = [](size_t step) { return step * step * 7919 % 700'000; };
  const auto run = [&] {
    TypeParam user;
    user.connect();
    const std::jthread sending([&] {
      for (size_t step = 0; step < 40; ++step) {
        Bytes sent = message(size_of(step), step);
        user.finish({user.send(sent)});
      }
    });
    const std::jthread receiving([&] {
      for (size_t step = 0; step < 40; ++step) {
        Bytes received(700'000);
        received.resize(static_cast<size_t>(user.finish({user.receive(received)})[0]));
        EXPECT_TRUE(received == message(size_of(step), step)) << step;
      }
    });
  };
  const std::array<std::jthread, 3> services{std::jthread(run), std::jthread(run),
                                             std::jthread(run)};
}

}  // namespace
}  // namespace weir::nccl
