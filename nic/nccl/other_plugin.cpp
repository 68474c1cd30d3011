#include "nic/nccl/other_plugin.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "nic/nccl/log.hpp"

namespace weir::nccl {
namespace {

// Presents a table of versions 8 to 10 as version 11. A context is its communicator's config.
template <int V>
class Upgraded {
 public:
  static const Net& of(const void* table) {
    old = static_cast<const NetTable<V>*>(table);
    upgraded = {.name = old->name, .init = init};
    return upgraded;
  }

 private:
  // These versions start once for the process.
  static Result init(void** context, uint64_t, CommConfig* config, Logger logger,
                     Profiler profiler) {
    static const Result started = [&] {
      Result result{};
      if constexpr (V >= 10) {
        result = old->init(logger, profiler);
      } else {
        result = old->init(logger);
      }
      copy_entries();
      return result;
    }();
    if (started != Result::kSuccess) return started;
    return guarded([&] { *context = new CommConfig(config != nullptr ? *config : CommConfig()); });
  }

  static void copy_entries() {
    upgraded.devices = old->devices;
    upgraded.get_properties = get_properties;
    upgraded.listen = listen;
    upgraded.connect = connect;
    upgraded.accept = old->accept;
    upgraded.reg_mr = old->reg_mr;
    upgraded.reg_mr_dma_buf = old->reg_mr_dma_buf;
    upgraded.dereg_mr = old->dereg_mr;
    upgraded.isend = isend;
    upgraded.irecv = irecv;
    upgraded.iflush = old->iflush;
    upgraded.test = old->test;
    upgraded.close_send = old->close_send;
    upgraded.close_recv = old->close_recv;
    upgraded.close_listen = old->close_listen;
    upgraded.get_device_mr = old->get_device_mr;
    upgraded.irecv_consumed = old->irecv_consumed;
    if constexpr (V >= 9) upgraded.make_v_device = old->make_v_device;
    upgraded.finalize = finalize;
  }

  static Result finalize(void* context) {
    delete static_cast<CommConfig*>(context);
    return Result::kSuccess;
  }

  static Result get_properties(int device, Properties* properties) {
    *properties = {.v_props = {1, {device}},
                   .max_p2p_bytes = kMaxMessageBytes,
                   .max_coll_bytes = kMaxCollectiveBytes,
                   .max_multi_request_size = 1};
    if constexpr (V >= 9) {
      return old->get_properties(device, properties);
    } else {
      PropertiesV8 given{};
      const Result result = old->get_properties(device, &given);
      copy_properties(given, *properties);
      return result;
    }
  }

  static Result listen(void*, int device, void* handle, void** listener) {
    return old->listen(device, handle, listener);
  }

  static Result connect(void* context, int device, void* handle, void** connection, void** state) {
    if constexpr (V >= 10) {
      return old->connect(device, static_cast<CommConfig*>(context), handle, connection, state);
    } else {
      return old->connect(device, handle, connection, state);
    }
  }

  // NCCL keeps to max_p2p_bytes, so a size fits version 8's int.
  static Result isend(void* connection, void* data, size_t bytes, int tag, void* region,
                      void* event, void** request) {
    if constexpr (V >= 10) {
      return old->isend(connection, data, bytes, tag, region, event, request);
    } else {
      using Size = typename NetTable<V>::Size;
      return old->isend(connection, data, static_cast<Size>(bytes), tag, region, request);
    }
  }

  static Result irecv(void* connection, int count, void** data, size_t* bytes, int* tags,
                      void** regions, void** events, void** request) {
    if constexpr (V >= 10) {
      return old->irecv(connection, count, data, bytes, tags, regions, events, request);
    } else if constexpr (V == 9) {
      return old->irecv(connection, count, data, bytes, tags, regions, request);
    } else {
      if (count > kMaxGroupedReceives) return Result::kInvalidArgument;
      std::array<int, kMaxGroupedReceives> sizes{};
      std::copy_n(bytes, count, sizes.begin());
      *request = nullptr;  // It may hold a hint that version 8 does not know.
      return old->irecv(connection, count, data, sizes.data(), tags, regions, request);
    }
  }

  static inline const NetTable<V>* old = nullptr;
  static inline Net upgraded{};
};

void* open_library(const host::Variable& name) {
  const std::string& text = name.text();
  const bool is_file = text.find('/') != std::string::npos || text.find(".so") != std::string::npos;
  const std::string file = is_file ? text : fmt::format("libnccl-net-{}.so", text);
  void* const library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) name.reject(dlerror());
  return library;
}

}  // namespace

const Net& load_other_plugin(const host::Variable& name) {
  void* const library = open_library(name);
  if (const void* const table = dlsym(library, "ncclNetPlugin_v11")) {
    const Net& net = *static_cast<const Net*>(table);
    if (net.name != nullptr && std::string_view(net.name) == kPluginName) {
      name.reject("that is Weir's plugin; name another, or none for TCP");
    }
    return net;
  }
  if (const void* const table = dlsym(library, "ncclNetPlugin_v10")) return Upgraded<10>::of(table);
  if (const void* const table = dlsym(library, "ncclNetPlugin_v9")) return Upgraded<9>::of(table);
  if (const void* const table = dlsym(library, "ncclNetPlugin_v8")) return Upgraded<8>::of(table);
  name.reject("it has no net table of versions 8 to 11");
}

}  // namespace weir::nccl
