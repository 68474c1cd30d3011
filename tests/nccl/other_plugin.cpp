// Another net plugin, in each version that Weir's can forward to. It runs on Weir's TCP, and offers
// what only an RDMA plugin would, so that tests can see whether that reaches NCCL.
#include "tests/nccl/other_plugin.hpp"

#include <atomic>

#include "nic/nccl/log.hpp"
#include "nic/nccl/tcp/table.hpp"

namespace weir::test {
namespace {

using nccl::Result;

void* context = nullptr;
std::atomic<int> traffic_class{-1};
const nccl::Net& tcp = nccl::tcp_net();

Result start(nccl::Logger logger) {
  nccl::set_logger(logger);
  // The old versions may be started only once.
  return context != nullptr ? Result::kInvalidUsage
                            : tcp.init(&context, 0, nullptr, logger, nullptr);
}

// The port shows the traffic class that it last got.
template <typename Properties>
Result get_properties(int device, Properties* properties) {
  nccl::Properties all{};
  const Result result = tcp.get_properties(device, &all);
  nccl::copy_properties(all, *properties);
  properties->ptr_support = kAllMemory;
  properties->port = traffic_class;
  if constexpr (std::is_same_v<Properties, nccl::Properties>) {
    properties->max_p2p_bytes = kOtherMessageBytes;
  }
  return result;
}

template <int V, typename... Event>
nccl::NetTable<V> table() {
  using Size = typename nccl::NetTable<V>::Size;
  nccl::NetTable<V> made{.name = "Other", .get_properties = get_properties};
  made.isend = [](void* to, void* data, Size bytes, int tag, void* region, Event...,
                  void** request) {
    return tcp.isend(to, data, static_cast<size_t>(bytes), tag, region, nullptr, request);
  };
  made.irecv = [](void* from, int count, void** data, Size* bytes, int* tags, void** regions,
                  Event*..., void** request) {
    if (V == 8 && *request != nullptr) return Result::kInvalidArgument;
    auto size = static_cast<size_t>(*bytes);
    return tcp.irecv(from, count, data, &size, tags, regions, nullptr, request);
  };
  made.reg_mr_dma_buf = [](void*, void*, size_t, int, uint64_t, int, void**) {
    return Result::kCudaError;
  };
  made.devices = tcp.devices;
  made.accept = tcp.accept;
  made.reg_mr = tcp.reg_mr;
  made.dereg_mr = tcp.dereg_mr;
  made.iflush = tcp.iflush;
  made.test = tcp.test;
  made.close_send = tcp.close_send;
  made.close_recv = tcp.close_recv;
  made.close_listen = tcp.close_listen;
  if constexpr (V >= 9)
    made.make_v_device = [](int*, nccl::MergedDevices*) { return Result::kCudaError; };
  if constexpr (V == 11) {
    made.init = [](void** own, uint64_t id, nccl::CommConfig* config, nccl::Logger logger,
                   nccl::Profiler profiler) {
      nccl::set_logger(logger);
      traffic_class = config->traffic_class;
      return tcp.init(own, id, config, logger, profiler);
    };
    made.listen = tcp.listen;
    made.connect = tcp.connect;
    made.finalize = tcp.finalize;
  } else {
    made.listen = [](int device, void* handle, void** listener) {
      return tcp.listen(context, device, handle, listener);
    };
  }
  if constexpr (V == 10) {
    made.init = [](nccl::Logger logger, nccl::Profiler) { return start(logger); };
    made.connect = [](int device, nccl::CommConfig* config, void* handle, void** to, void** state) {
      traffic_class = config->traffic_class;
      return tcp.connect(context, device, handle, to, state);
    };
  } else if constexpr (V < 10) {
    made.init = start;
    made.connect = [](int device, void* handle, void** to, void** state) {
      return tcp.connect(context, device, handle, to, state);
    };
  }
  return made;
}

}  // namespace
}  // namespace weir::test

// Each build's version script leaves one of these.
extern "C" {
[[gnu::visibility("default")]] auto ncclNetPlugin_v8 = weir::test::table<8>();
[[gnu::visibility("default")]] auto ncclNetPlugin_v9 = weir::test::table<9>();
[[gnu::visibility("default")]] auto ncclNetPlugin_v10 = weir::test::table<10, void*>();
[[gnu::visibility("default")]] auto ncclNetPlugin_v11 = weir::test::table<11, void*>();
}
