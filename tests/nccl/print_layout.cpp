// Prints the plugin's declarations under NCCL's names, as tools/scripts/nccl_layout.gdb prints
// NCCL's.
#include <iostream>
#include <string>
#include <utility>

#include "nic/nccl/abi.hpp"

namespace weir::nccl {
namespace {

template <typename T>
std::string shape(const T&) {
  return std::is_pointer_v<T> ? "p" : std::is_floating_point_v<T> ? "f" : std::to_string(sizeof(T));
}

template <typename... Arguments>
std::string shape(Entry<Arguments...> const&) {
  std::string list;
  ((list += "," + (std::is_pointer_v<Arguments> ? "p" : std::to_string(sizeof(Arguments)))), ...);
  return "(" + list.erase(0, 1) + ")";
}

template <typename Struct>
class Printer {
 public:
  Printer(const std::string& name, int version, size_t bytes = sizeof(Struct))
      : name_(name + "_v" + std::to_string(version) + "_t") {
    std::cout << name_ << ' ' << bytes << '\n';
  }

  template <typename Field>
  Printer& operator()(const char* name, Field Struct::*member) {
    const Field& field = object_.*member;
    if constexpr (!std::is_empty_v<Field>) {
      std::cout << name_ << '.' << name << ' '
                << reinterpret_cast<const char*>(&field) - reinterpret_cast<const char*>(&object_)
                << ' ' << shape(field) << '\n';
    }
    return *this;
  }

 private:
  std::string name_;
  Struct object_{};
};

template <typename T>
void print_common(Printer<T>& print) {
  print("name", &T::name)("init", &T::init)("devices", &T::devices);
  print("getProperties", &T::get_properties)("listen", &T::listen)("connect", &T::connect);
  print("regMr", &T::reg_mr)("regMrDmaBuf", &T::reg_mr_dma_buf)("deregMr", &T::dereg_mr);
  print("iflush", &T::iflush)("test", &T::test)("closeListen", &T::close_listen);
  print("makeVDevice", &T::make_v_device)("finalize", &T::finalize);
}

template <int V, typename T = NetTable<V>>
void print_net() {
  Printer<T> print("ncclNet", V);
  print_common(print);
  print("accept", &T::accept)("isend", &T::isend)("irecv", &T::irecv);
  print("closeSend", &T::close_send)("closeRecv", &T::close_recv);
  print("getDeviceMr", &T::get_device_mr)("irecvConsumed", &T::irecv_consumed);
  print("setNetAttr", &T::set_net_attr);
}

template <int V, typename T = CollNetTable<V>>
void print_collnet() {
  Printer<T> print("ncclCollNet", V);
  print_common(print);
  print("reduceSupport", &T::reduce_support)("iallreduce", &T::iallreduce);
  print("iallgather", &T::iallgather)("ireducescatter", &T::ireducescatter);
  print("closeColl", &T::close_coll);
}

template <int V, typename T = Changed<V, 9, Properties, PropertiesV8>>
void print_properties() {
  Printer<T> print("ncclNetProperties", V,
                   V == 9 || V == 10 ? offsetof(Properties, max_multi_request_size) : sizeof(T));
  print("name", &T::name)("pciPath", &T::pci_path)("guid", &T::guid);
  print("ptrSupport", &T::ptr_support)("regIsGlobal", &T::reg_is_global)("speed", &T::speed);
  print("port", &T::port)("latency", &T::latency)("maxComms", &T::max_comms);
  print("maxRecvs", &T::max_recvs)("netDeviceType", &T::net_device_type);
  print("netDeviceVersion", &T::net_device_version);
  if constexpr (V >= 9) {
    print("forceFlush", &T::force_flush)("vProps", &T::v_props);
    print("maxP2pBytes", &T::max_p2p_bytes)("maxCollBytes", &T::max_coll_bytes);
  }
  if constexpr (V >= 11) print("maxMultiRequestSize", &T::max_multi_request_size);
}

template <int V, typename T = TunerTable<V>>
void print_tuner() {
  Printer<T> print("ncclTuner", V);
  print("name", &T::name)("init", &T::init)("getCollInfo", &T::get_coll_info);
  print("destroy", &T::destroy);
}

template <typename Enum>
void print_values(std::initializer_list<std::pair<const char*, Enum>> values) {
  for (const auto& [name, value] : values) {
    std::cout << name << ' ' << static_cast<int>(value) << '\n';
  }
}

void print_enums() {
  using enum Result;
  using enum Type;
  using enum Op;
  using enum Collective;
  print_values<Result>({{"ncclSuccess", kSuccess},
                        {"ncclSystemError", kSystemError},
                        {"ncclInvalidArgument", kInvalidArgument},
                        {"ncclInvalidUsage", kInvalidUsage},
                        {"ncclRemoteError", kRemoteError}});
  print_values<Type>({{"ncclInt8", kI8}, {"ncclUint8", kU8}, {"ncclInt32", kI32}});
  print_values<Type>({{"ncclUint32", kU32}, {"ncclInt64", kI64}, {"ncclUint64", kU64}});
  print_values<Type>({{"ncclFloat16", kF16}, {"ncclFloat32", kF32}, {"ncclFloat64", kF64}});
  print_values<Type>({{"ncclBfloat16", kBf16}});
  print_values<Op>({{"ncclSum", kSum}, {"ncclProd", kProd}, {"ncclMax", kMax}, {"ncclMin", kMin}});
  print_values<Collective>({{"ncclFuncAllGather", kAllgather},
                            {"ncclFuncReduceScatter", kReduceScatter},
                            {"ncclFuncAllReduce", kAllreduce}});
  print_values<LogLevel>({{"NCCL_LOG_WARN", LogLevel::kWarn}, {"NCCL_LOG_INFO", LogLevel::kInfo}});
}

}  // namespace
}  // namespace weir::nccl

int main() {
  using namespace weir::nccl;
  []<int... V>(std::integer_sequence<int, V...>) {
    (print_net<8 + V>(), ...);
    (print_properties<8 + V>(), ...);
    (print_tuner<1 + V>(), ...);
  }
  (std::make_integer_sequence<int, 4>());
  print_collnet<8>();
  print_collnet<11>();
  Printer<MergedDevices>("ncclNetVDeviceProps", 11)("ndevs", &MergedDevices::count)(
      "devs", &MergedDevices::devices);
  Printer<CommConfig>("ncclNetCommConfig", 11)("trafficClass", &CommConfig::traffic_class);
  print_enums();
}
