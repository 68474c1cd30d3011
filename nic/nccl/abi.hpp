// NCCL's plugin interface. No package ships its headers, so tests/nccl/test_layout.py holds these
// declarations against the debug information of a stock library.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace weir::nccl {

enum class Result : int {
  kSuccess,
  kCudaError,
  kSystemError,
  kInternalError,
  kInvalidArgument,
  kInvalidUsage,
  kRemoteError,
};
enum class Type : int { kI8, kU8, kI32, kU32, kI64, kU64, kF16, kF32, kF64, kBf16, kE4m3, kE5m2 };
enum class Op : int { kSum, kProd, kMax, kMin };
enum class Collective : int { kBroadcast, kReduce, kAllgather, kReduceScatter, kAllreduce };
enum Algorithm : int { kTree, kRing, kCollNetDirect, kCollNetChain, kNvls };
enum Protocol : int { kLl, kLl128, kSimple };
enum class LogLevel : int { kWarn = 2, kInfo = 3 };

inline constexpr const char* kPluginName = "Weir";
inline constexpr size_t kHandleBytes = 128;
inline constexpr size_t kMaxRequests = 32;  // On one connection.
inline constexpr int kMaxGroupedReceives = 64;
inline constexpr int kHostMemory = 1;
// NCCL assumes these limits of a plugin that cannot state its own.
inline constexpr size_t kMaxMessageBytes = size_t{1} << 30;
inline constexpr size_t kMaxCollectiveBytes = size_t{1} << 29;

using Logger = void (*)(LogLevel, unsigned long subsystems, const char* file, int line,
                        const char* format, ...);
using Profiler = Result (*)(void** event, int type, void* parent, int64_t plugin, void* data);

struct CommConfig {
  int traffic_class = -1;
};

struct PropertiesV8 {
  const char* name;
  const char* pci_path;
  uint64_t guid;
  int ptr_support;
  int reg_is_global;
  int speed;  // In Mbit/s.
  int port;
  float latency;
  int max_comms;
  int max_recvs;
  int net_device_type;
  int net_device_version;
};

struct MergedDevices {
  int count;
  std::array<int, 4> devices;
};

// Versions 9 and 10 end before the last field.
struct Properties {
  const char* name;
  const char* pci_path;
  uint64_t guid;
  int ptr_support;
  int reg_is_global;
  int force_flush;
  int speed;
  int port;
  float latency;
  int max_comms;
  int max_recvs;
  int net_device_type;
  int net_device_version;
  MergedDevices v_props;
  size_t max_p2p_bytes;
  size_t max_coll_bytes;
  int max_multi_request_size;
};

// Copies the fields that all versions have.
template <typename From, typename To>
void copy_properties(const From& from, To& to) {
  to.name = from.name;
  to.pci_path = from.pci_path;
  to.guid = from.guid;
  to.ptr_support = from.ptr_support;
  to.reg_is_global = from.reg_is_global;
  to.speed = from.speed;
  to.port = from.port;
  to.latency = from.latency;
  to.max_comms = from.max_comms;
  to.max_recvs = from.max_recvs;
  to.net_device_type = from.net_device_type;
  to.net_device_version = from.net_device_version;
}

template <typename... Arguments>
using Entry = Result (*)(Arguments...);

// The type of an entry from version `Since` on, and the one before.
template <int Version, int Since, typename New, typename Old>
using Changed = std::conditional_t<Version >= Since, New, Old>;

// An entry that a later version added. Before that it takes no room. Each needs a `Tag` of its own,
// since two empty members of one type cannot share an address.
template <int Tag>
struct Absent {};
template <int Version, int Since, typename New, int Tag>
using Added = Changed<Version, Since, New, Absent<Tag>>;

// Versions 8 to 11. The comments name the arguments of version 11.
template <int V>
struct NetTable {
  using Size = Changed<V, 9, size_t, int>;

  const char* name;
  // context, communicator's id, ...
  Changed<V, 11, Entry<void**, uint64_t, CommConfig*, Logger, Profiler>,
          Changed<V, 10, Entry<Logger, Profiler>, Entry<Logger>>>
      init;
  Entry<int*> devices;
  Entry<int, Changed<V, 9, Properties, PropertiesV8>*> get_properties;
  // context, device, handle, listener
  Changed<V, 11, Entry<void*, int, void*, void**>, Entry<int, void*, void**>> listen;
  // context, device, handle, connection, its state on the GPU
  Changed<V, 11, Entry<void*, int, void*, void**, void**>,
          Changed<V, 10, Entry<int, CommConfig*, void*, void**, void**>,
                  Entry<int, void*, void**, void**>>>
      connect;
  Entry<void*, void**, void**> accept;
  // connection, memory, bytes, kind of memory, region
  Entry<void*, void*, size_t, int, void**> reg_mr;
  Entry<void*, void*, size_t, int, uint64_t, int, void**> reg_mr_dma_buf;  // May be null.
  Entry<void*, void*> dereg_mr;
  // connection, data, bytes, tag, region, profiler's event, request
  Changed<V, 10, Entry<void*, void*, Size, int, void*, void*, void**>,
          Entry<void*, void*, Size, int, void*, void**>>
      isend;
  // The same as arrays, after their length.
  Changed<V, 10, Entry<void*, int, void**, Size*, int*, void**, void**, void**>,
          Entry<void*, int, void**, Size*, int*, void**, void**>>
      irecv;
  Entry<void*, int, void**, int*, void**, void**> iflush;
  // request, whether it is done, its sizes
  Entry<void*, int*, int*> test;
  Entry<void*> close_send;
  Entry<void*> close_recv;
  Entry<void*> close_listen;
  Entry<void*, void*, void**> get_device_mr;                                        // May be null.
  Entry<void*, int, void*> irecv_consumed;                                          // May be null.
  [[no_unique_address]] Added<V, 9, Entry<int*, MergedDevices*>, 0> make_v_device;  // May be null.
  [[no_unique_address]] Added<V, 11, Entry<void*>, 1> finalize;
  [[no_unique_address]] Added<V, 11, Entry<void*, void*>, 2> set_net_attr;  // May be null.
};
using Net = NetTable<11>;

// Versions 8 and 11.
template <int V>
struct CollNetTable {
  const char* name;
  Changed<V, 11, Entry<void**, uint64_t, Logger>, Entry<Logger>> init;
  Entry<int*> devices;
  Entry<int, Changed<V, 9, Properties, PropertiesV8>*> get_properties;
  Changed<V, 11, Entry<void*, int, void*, void**>, Entry<int, void*, void**>> listen;
  // every host's handle, hosts, this one's number, listener, communicator
  Entry<void**, int, int, void*, void**> connect;
  Entry<Type, Op, int*> reduce_support;
  Entry<void*, void*, size_t, int, void**> reg_mr;
  Entry<void*, void*, size_t, int, uint64_t, int, void**> reg_mr_dma_buf;  // May be null.
  Entry<void*, void*> dereg_mr;
  // communicator, input, output, count, type, operation, their regions, request
  Entry<void*, void*, void*, Changed<V, 9, size_t, int>, Type, Op, void*, void*, void**> iallreduce;
  Entry<void*, void*, int, void*, size_t, size_t, size_t, void*, void**> iallgather;
  Entry<void*, int, void*, void*, size_t, size_t, size_t, Type, Op, void*, void**> ireducescatter;
  Entry<void*, void*, int, void*, void**> iflush;
  Entry<void*, int*, int*> test;
  Entry<void*> close_coll;
  Entry<void*> close_listen;
  [[no_unique_address]] Added<V, 9, Entry<int*, MergedDevices*>, 0> make_v_device;  // May be null.
  [[no_unique_address]] Added<V, 11, Entry<void*>, 1> finalize;
};
using CollNet = CollNetTable<11>;

// Versions 1 to 4.
template <int V>
struct TunerTable {
  const char* name;
  // ranks, hosts, logger, context
  Changed<V, 2, Entry<size_t, size_t, Logger, void**>, Entry<size_t, size_t, Logger>> init;
  // From 3: context, collective, bytes, calls in the batch, costs, their rows and columns, from 4
  // whether the buffers are registered, and channels.
  // Before: context, collective, bytes, whether CollNet and NVLS can do it, calls in the batch,
  // algorithm, protocol and channels.
  Changed<V, 3,
          Changed<V, 4, Entry<void*, Collective, size_t, int, float*, int, int, int, int*>,
                  Entry<void*, Collective, size_t, int, float*, int, int, int*>>,
          Changed<V, 2, Entry<void*, Collective, size_t, int, int, int, int*, int*, int*>,
                  Entry<Collective, size_t, int, int, int, int*, int*, int*>>>
      get_coll_info;
  Changed<V, 2, Entry<void*>, Entry<>> destroy;
};

}  // namespace weir::nccl
