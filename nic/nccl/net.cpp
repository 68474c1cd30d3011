// The exported net tables. They pass every call to the carrier.
#include "nic/nccl/net.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "nic/nccl/exports.hpp"
#include "nic/nccl/log.hpp"
#include "nic/nccl/other_plugin.hpp"
#include "nic/nccl/tcp/table.hpp"

namespace weir::nccl {

const Net& carrier() {
  static const Net& chosen = []() -> const Net& {
    const host::Variable name("WEIR_NCCL_NET");
    return name ? load_other_plugin(name) : tcp_net();
  }();
  return chosen;
}

namespace net {
namespace {

std::atomic<bool> has_started{false};

// NCCL calls these only after init has chosen the carrier, so they cannot throw.
template <auto Member, typename... Arguments>
Result pass(Arguments... arguments) {
  return (carrier().*Member)(arguments...);
}

// NCCL takes an entry that is not null as an offer, and reads the table after init.
void offer_optional_entries(const Net& from) {
  const auto offer = [&](auto& table) {
    table.reg_mr_dma_buf = from.reg_mr_dma_buf;
    table.get_device_mr = from.get_device_mr;
    table.irecv_consumed = from.irecv_consumed;
  };
  offer(ncclNetPlugin_v8);
  offer(ncclNetPlugin_v11);
  ncclNetPlugin_v11.make_v_device = from.make_v_device;
  ncclNetPlugin_v11.set_net_attr = from.set_net_attr;
}

void init(void** context, uint64_t id, CommConfig* config, Logger logger, Profiler profiler) {
  set_logger(logger);
  const Net& chosen = carrier();
  if (const Result result = chosen.init(context, id, config, logger, profiler);
      result != Result::kSuccess) {
    throw Failure(result, "{} does not start", chosen.name);
  }
  static std::once_flag offered;
  std::call_once(offered, offer_optional_entries, chosen);
  has_started = true;
  if (&chosen != &tcp_net())
    inform(fmt::format("other traffic goes to the plugin {}", chosen.name));
}

// NCCL 2.28 also calls this after an init that failed.
void finalize(void* context) {
  if (has_started) carrier().finalize(context);
}

// Version 8 has no contexts, so all communicators share one.
void* shared_context = nullptr;

Result no_profiler(void**, int, void*, int64_t, void*) { return Result::kSuccess; }

void init_v8(Logger logger) {
  static std::mutex mutex;
  static bool has_context = false;
  static CommConfig config;
  const std::lock_guard lock(mutex);
  if (!has_context) init(&shared_context, 0, &config, logger, no_profiler);
  has_context = true;
}

Result get_properties_v8(int device, PropertiesV8* properties) {
  Properties all{};
  const Result result = carrier().get_properties(device, &all);
  copy_properties(all, *properties);
  return result;
}

Result listen_v8(int device, void* handle, void** listener) {
  return carrier().listen(shared_context, device, handle, listener);
}

Result connect_v8(int device, void* handle, void** connection, void** state) {
  return carrier().connect(shared_context, device, handle, connection, state);
}

Result isend_v8(void* connection, void* data, int bytes, int tag, void* region, void** request) {
  return carrier().isend(connection, data, static_cast<size_t>(bytes), tag, region, nullptr,
                         request);
}

Result irecv_v8(void* connection, int count, void** data, int* bytes, int* tags, void** regions,
                void** request) {
  if (count > kMaxGroupedReceives) return Result::kInvalidArgument;
  std::array<size_t, kMaxGroupedReceives> sizes{};
  std::array<void*, kMaxGroupedReceives> events{};
  std::copy_n(bytes, count, sizes.begin());
  *request = nullptr;  // Later versions read a hint from it.
  return carrier().irecv(connection, count, data, sizes.data(), tags, regions, events.data(),
                         request);
}

template <int V>
constexpr NetTable<V> table() {
  NetTable<V> table{.name = kPluginName,
                    .devices = pass<&Net::devices>,
                    .accept = pass<&Net::accept>,
                    .reg_mr = pass<&Net::reg_mr>,
                    .dereg_mr = pass<&Net::dereg_mr>,
                    .iflush = pass<&Net::iflush>,
                    .test = pass<&Net::test>,
                    .close_send = pass<&Net::close_send>,
                    .close_recv = pass<&Net::close_recv>,
                    .close_listen = pass<&Net::close_listen>};
  if constexpr (V == 8) {
    table.init = entry<init_v8>;
    table.get_properties = get_properties_v8;
    table.listen = listen_v8;
    table.connect = connect_v8;
    table.isend = isend_v8;
    table.irecv = irecv_v8;
  } else {
    table.init = entry<init>;
    table.get_properties = pass<&Net::get_properties>;
    table.listen = pass<&Net::listen>;
    table.connect = pass<&Net::connect>;
    table.isend = pass<&Net::isend>;
    table.irecv = pass<&Net::irecv>;
    table.finalize = entry<finalize>;
  }
  return table;
}

}  // namespace
}  // namespace net
}  // namespace weir::nccl

weir::nccl::NetTable<8> ncclNetPlugin_v8 = weir::nccl::net::table<8>();
weir::nccl::NetTable<11> ncclNetPlugin_v11 = weir::nccl::net::table<11>();
