#include "nic/nccl/tcp/table.hpp"

#include <sched.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "nic/library/variable.hpp"
#include "nic/nccl/log.hpp"
#include "nic/nccl/tcp/connection.hpp"
#include "nic/nccl/tcp/handshake.hpp"

namespace weir::nccl {
namespace tcp {
namespace {

constexpr uint64_t kMagic = 0x3170'6374'7269'6577;  // "weirtcp1"
constexpr size_t kMaxStreams = 64;                  // Besides the first.
constexpr size_t kMaxThreads = 16;
// With fewer CPUs, their threads would only take turns with NCCL's own, which never sleeps.
constexpr size_t kFewestCpusForStreams = 4;

struct Handle {
  uint64_t magic;
  Invitation invitation;
  uint64_t sockets;
};
static_assert(sizeof(Handle) <= kHandleBytes);

using Region = std::span<const std::byte>;

// NCCL keeps the devices' names, so they last as long as the process.
const std::vector<Interface>& interfaces() {
  static const auto* const found = new std::vector(find_interfaces());
  return *found;
}

const Interface& interface_of(int device) {
  if (static_cast<size_t>(device) >= interfaces().size()) {
    throw Failure(Result::kInvalidArgument, "there is no device {}", device);
  }
  return interfaces()[static_cast<size_t>(device)];
}

size_t cpu_count() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  return static_cast<size_t>(CPU_COUNT(&allowed));
}

size_t stream_count() {
  const host::Variable threads("NCCL_SOCKET_NTHREADS");
  const host::Variable each("NCCL_NSOCKS_PERTHREAD");
  const long usual = cpu_count() < kFewestCpusForStreams ? 0 : 4;
  const long streams = (threads ? threads.integer(0, kMaxStreams) : usual) *
                       (each ? each.integer(0, kMaxStreams) : 1);
  return std::min(static_cast<size_t>(streams), kMaxStreams);
}

// The pool ends with the last connection that has several streams.
Connection* make_connection(std::vector<Descriptor> sockets, Direction direction) {
  static std::mutex mutex;
  static auto* const shared = new std::weak_ptr<PumpPool>;
  const std::lock_guard lock(mutex);
  std::shared_ptr<PumpPool> pool = shared->lock();
  if (!pool && sockets.size() > 1) {
    *shared = pool = std::make_shared<PumpPool>(std::clamp<size_t>(cpu_count(), 1, kMaxThreads));
  }
  return new Connection(std::move(sockets), direction, std::move(pool));
}

// One for each communicator. It holds the connections under way, which an abort leaves behind.
struct Context {
  std::mutex mutex;
  std::map<uint64_t, std::vector<Dialer>> dialers;  // By the listener's secret.
};

struct Acceptor {
  Listener listener;
  std::vector<Descriptor> sockets;
};

void init(void** context, uint64_t, CommConfig*, Logger, Profiler) {
  std::string names;
  for (const Interface& each : interfaces()) {
    names += fmt::format("{} ({}), ", each.name, to_string(each.address));
  }
  inform(fmt::format("other traffic goes by TCP over {}with {} streams for large messages", names,
                     stream_count()));
  *context = new Context;
}

void finalize(void* context) { delete static_cast<Context*>(context); }

void devices(int* count) { *count = static_cast<int>(interfaces().size()); }

void get_properties(int device, Properties* properties) {
  const Interface& interface = interface_of(device);
  *properties = {.name = interface.name.c_str(),
                 .pci_path = interface.pci_path.empty() ? nullptr : interface.pci_path.c_str(),
                 .guid = static_cast<uint64_t>(device),
                 .ptr_support = kHostMemory,
                 .speed = interface.megabits_per_second,
                 .max_comms = 1 << 16,
                 .max_recvs = 1,
                 .v_props = {1, {device}},
                 .max_p2p_bytes = kMaxMessageBytes,
                 .max_coll_bytes = kMaxCollectiveBytes,
                 .max_multi_request_size = 1};
}

void listen(void*, int device, void* handle, void** listener) {
  auto acceptor = std::make_unique<Acceptor>(
      Acceptor{Listener(interface_of(device)), std::vector<Descriptor>(1 + stream_count())});
  const Handle made{kMagic, acceptor->listener.invitation(), acceptor->sockets.size()};
  std::memcpy(handle, &made, sizeof made);
  *listener = acceptor.release();
}

void connect(void* opaque_context, int, void* opaque_handle, void** connection, void**) {
  *connection = nullptr;
  Handle handle{};
  std::memcpy(&handle, opaque_handle, sizeof handle);
  if (handle.magic != kMagic || handle.sockets == 0 || handle.sockets > 1 + kMaxStreams) {
    throw Failure(Result::kInvalidUsage,
                  "a peer does not use this plugin's TCP; give every host the same "
                  "NCCL_NET_PLUGIN and WEIR_NCCL_NET, and look for a warning in its log");
  }
  Context& context = *static_cast<Context*>(opaque_context);
  const std::lock_guard lock(context.mutex);
  std::vector<Dialer> dialers;
  if (auto earlier = context.dialers.extract(handle.invitation.secret)) {
    dialers = std::move(earlier.mapped());
  }
  while (dialers.size() < handle.sockets) dialers.emplace_back(handle.invitation, dialers.size());
  if (!std::ranges::all_of(dialers, &Dialer::is_connected)) {
    context.dialers.emplace(handle.invitation.secret, std::move(dialers));
    return;
  }
  std::vector<Descriptor> sockets;
  for (Dialer& dialer : dialers) sockets.push_back(dialer.take());
  *connection = make_connection(std::move(sockets), Direction::kSend);
}

void accept(void* opaque, void** connection, void**) {
  *connection = nullptr;
  auto& [listener, sockets] = *static_cast<Acceptor*>(opaque);
  while (auto guest = listener.accept()) {
    sockets.at(guest->index) = std::move(guest->socket);
    if (std::ranges::all_of(sockets, &Descriptor::operator bool)) {
      *connection = make_connection(std::exchange(sockets, std::vector<Descriptor>(sockets.size())),
                                    Direction::kReceive);
      return;
    }
  }
}

void reg_mr(void*, void* memory, size_t bytes, int kind, void** region) {
  if (kind != kHostMemory) throw Failure(Result::kInvalidArgument, "TCP takes only host memory");
  *region = new Region(static_cast<const std::byte*>(memory), bytes);
}

// After an abort, NCCL frees the memory next, with requests still open.
void dereg_mr(void* connection, void* opaque) {
  const std::unique_ptr<Region> region(static_cast<Region*>(opaque));
  if (region) static_cast<Connection*>(connection)->release(*region);
}

void* post(void* connection, void* data, size_t bytes) {
  return static_cast<Connection*>(connection)->post({static_cast<std::byte*>(data), bytes});
}

void isend(void* connection, void* data, size_t bytes, int, void*, void*, void** request) {
  if (bytes > kMaxMessageBytes) {
    throw Failure(Result::kInvalidArgument, "a message has {} bytes, and the most is {}", bytes,
                  kMaxMessageBytes);
  }
  *request = post(connection, data, bytes);
}

void irecv(void* connection, int count, void** data, size_t* bytes, int*, void**, void**,
           void** request) {
  if (count != 1) {
    throw Failure(Result::kInvalidArgument, "a receive has {} buffers, and not one", count);
  }
  *request = post(connection, data[0], bytes[0]);
}

// Host memory needs no flush.
void iflush(void*, int, void**, int*, void**, void** request) { *request = nullptr; }

Result test(void* opaque, int* done, int* bytes) {
  *done = 0;
  auto& request = *static_cast<Connection::Request*>(opaque);
  Connection& connection = *request.connection;
  return connection.failure().guard([&] {
    if (const auto size = connection.test(request)) {
      *done = 1;
      if (bytes != nullptr) *bytes = static_cast<int>(*size);
    }
  });
}

void close_connection(void* connection) { delete static_cast<Connection*>(connection); }
void close_listen(void* listener) { delete static_cast<Acceptor*>(listener); }

constexpr Net kTable{.name = "TCP",
                     .init = entry<init>,
                     .devices = entry<devices>,
                     .get_properties = entry<get_properties>,
                     .listen = entry<listen>,
                     .connect = entry<connect>,
                     .accept = entry<accept>,
                     .reg_mr = entry<reg_mr>,
                     .dereg_mr = entry<dereg_mr>,
                     .isend = entry<isend>,
                     .irecv = entry<irecv>,
                     .iflush = entry<iflush>,
                     .test = test,
                     .close_send = entry<close_connection>,
                     .close_recv = entry<close_connection>,
                     .close_listen = entry<close_listen>,
                     .finalize = entry<finalize>};

}  // namespace
}  // namespace tcp

const Net& tcp_net() { return tcp::kTable; }

}  // namespace weir::nccl
