// The exported CollNet tables.
#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "dataplane/base/printable.hpp"
#include "nic/library/variable.hpp"
#include "nic/nccl/exports.hpp"
#include "nic/nccl/job.hpp"
#include "nic/nccl/log.hpp"
#include "nic/nccl/net.hpp"
#include "nic/nccl/policy.hpp"
#include "nic/nccl/vote.hpp"

namespace weir::nccl::collnet {
namespace {

constexpr uint64_t kMagic = 0x316c'6f63'7269'6577;  // "weircol1"
// Hosts that have joined learn it at about the same time, so their votes are not far apart.
constexpr Duration kVotePatience = std::chrono::seconds(30);

struct Handle {
  uint64_t magic;
  Invitation invitation;
  Policy policy;
  std::array<char, 48> job;
};
static_assert(sizeof(Handle) <= kHandleBytes);

// A failure here is safe even on one host: NCCL then gives no host CollNet.
void init(void** context, uint64_t, Logger logger) {
  set_logger(logger);
  *context = nullptr;
  if (!host::Variable("WEIR_SWITCH")) {
    throw Failure(Result::kInvalidUsage, "WEIR_SWITCH is not set, so there is no CollNet");
  }
  // These throw now what listen would throw later, when a failure would leave other hosts waiting.
  Policy::from_environment();
  find_interfaces();
}

// NCCL matches these to the net table's by name and number.
Result devices(int* count) { return carrier().devices(count); }

template <typename Wanted>
Result get_properties(int device, Wanted* properties) {
  Properties all{};
  const Result result = carrier().get_properties(device, &all);
  all.ptr_support = kHostMemory;
  all.reg_is_global = all.force_flush = all.net_device_type = all.net_device_version = 0;
  all.max_coll_bytes = kMaxCollectiveBytes;
  if constexpr (std::is_same_v<Wanted, Properties>) {
    *properties = all;
  } else {
    copy_properties(all, *properties);
  }
  return result;
}

// A communicator has a job for each head GPU and device, so its id would not do as a name.
void listen(void*, int, void* handle, void** listener) {
  auto made = std::make_unique<Listener>(find_interfaces().front());
  Handle own{kMagic, made->invitation(), Policy::from_environment()};
  const host::Variable name("WEIR_JOB");
  const std::string prefix = name ? name.text().substr(0, 30) : "nccl";
  fmt::format("{}-{:016x}", prefix, random_word()).copy(own.job.data(), own.job.size() - 1);
  std::memcpy(handle, &own, sizeof own);
  *listener = made.release();
}

// Every host sees the same handles, so a failure here is the same on all.
Handle first_of(std::span<void*> opaque) {
  std::vector<Handle> handles(opaque.size());
  for (size_t index = 0; index < handles.size(); ++index) {
    std::memcpy(&handles[index], opaque[index], sizeof(Handle));
    if (handles[index].magic != kMagic) {
      throw Failure(Result::kInvalidUsage, "host {} has another CollNet plugin", index);
    }
    if (handles[index].policy != handles[0].policy) {
      throw Failure(Result::kInvalidUsage,
                    "hosts 0 and {} would choose different algorithms; give all the same "
                    "WEIR_NCCL_MIN_BYTES, WEIR_NCCL_MIN_HOSTS and WEIR_NCCL_GBPS",
                    index);
    }
  }
  handles.at(0).job.back() = '\0';
  return handles[0];
}

void connect(void** handles, int hosts, int host, void* opaque, void** communicator) {
  *communicator = nullptr;
  // NCCL closes the listener only after a success.
  std::unique_ptr<Listener> listener(static_cast<Listener*>(opaque));
  const Handle first = first_of({handles, static_cast<size_t>(hosts)});

  // The handles need not be in the hosts' order.
  const bool counts = first.invitation.secret == listener->invitation().secret;
  std::optional<Voter> voter;
  std::unique_ptr<Job> job;
  Outcome own{.host = host};
  try {
    if (!counts) voter.emplace(first.invitation, host, kVotePatience);
    job = std::make_unique<Job>(first.job.data(), hosts, host);
  } catch (const Error& error) {
    own = Outcome::failure(error.status(), host, error.what());
  } catch (const std::exception& error) {
    own = Outcome::failure(WEIR_ERR_SYSTEM, host, error.what());
  }
  Outcome verdict = own;
  if (counts) verdict = count_votes(*listener, hosts, own, kVotePatience);
  if (voter) verdict = voter->cast(own);
  if (verdict.status != WEIR_OK) {
    if (job) job->abort("another host could not join");
    throw Failure(Result::kSystemError, "job {} did not form, so no host uses CollNet: {}",
                  as_text(first.job.data()), verdict.text());
  }
  // Nothing may fail on one host after the vote.
  guarded([&] { job->log_start(); });
  *communicator = job.release();
  [[maybe_unused]] const Listener* const left_to_nccl = listener.release();
}

void close_listen(void* listener) { delete static_cast<Listener*>(listener); }

void reduce_support(Type type, Op op, int* is_supported) {
  *is_supported = reduction_for(type, op) ? 1 : 0;
}

void reg_mr(void* job, void* memory, size_t bytes, int kind, void** region) {
  if (kind != kHostMemory) throw Failure(Result::kInvalidArgument, "Weir takes only host memory");
  static_cast<Job*>(job)->add_buffer(memory, bytes);
  *region = memory;
}

void dereg_mr(void* job, void* region) { static_cast<Job*>(job)->remove_buffer(region); }

template <typename Count>
Result iallreduce(void* opaque, void* input, void* output, Count count, Type type, Op op, void*,
                  void*, void** request) {
  Job& job = *static_cast<Job*>(opaque);
  return job.failure().guard([&] {
    const std::optional<Reduction> reduction = reduction_for(type, op);
    if (!reduction) {
      throw Failure(Result::kInvalidArgument, "Weir lacks NCCL's operation {} on its type {}",
                    static_cast<int>(op), static_cast<int>(type));
    }
    *request = job.post(input, output, static_cast<size_t>(count), *reduction);
  });
}

// NCCL's adapters for older versions would call these through a null pointer.
template <typename... Arguments>
Result refuse(Arguments...) {
  warn(
      "CollNet does only allreduce here; leave the choice to Weir's tuner, or set "
      "NCCL_ALGO='allgather:ring;reducescatter:ring'");
  return Result::kInvalidUsage;
}

// Host memory needs no flush.
void iflush(void*, void*, int, void*, void** request) { *request = nullptr; }

Result test(void* request, int* done, int* bytes) {
  *done = 0;
  auto* const call = static_cast<Job::Call*>(request);
  if (bytes != nullptr) *bytes = static_cast<int>(call->bytes);
  Job& job = *call->job;
  return job.failure().guard([&] { *done = job.test(call) ? 1 : 0; });
}

void close_coll(void* opaque) {
  const std::unique_ptr<Job> job(static_cast<Job*>(opaque));
  job->log_end();
}

template <int V>
constexpr CollNetTable<V> table() {
  CollNetTable<V> table{.name = kPluginName,
                        .devices = devices,
                        .get_properties = get_properties,
                        .connect = entry<connect>,
                        .reduce_support = entry<reduce_support>,
                        .reg_mr = entry<reg_mr>,
                        .dereg_mr = entry<dereg_mr>,
                        .iallreduce = iallreduce<Changed<V, 9, size_t, int>>,
                        .iallgather = refuse,
                        .ireducescatter = refuse,
                        .iflush = entry<iflush>,
                        .test = test,
                        .close_coll = entry<close_coll>,
                        .close_listen = entry<close_listen>};
  if constexpr (V == 8) {
    table.init = [](Logger logger) {
      void* context = nullptr;
      return entry<init>(&context, uint64_t{0}, logger);
    };
    table.listen = [](int device, void* handle, void** listener) {
      return entry<listen>(nullptr, device, handle, listener);
    };
  } else {
    table.init = entry<init>;
    table.listen = entry<listen>;
    table.finalize = [](void*) { return Result::kSuccess; };
  }
  return table;
}

}  // namespace
}  // namespace weir::nccl::collnet

weir::nccl::CollNetTable<8> ncclCollNetPlugin_v8 = weir::nccl::collnet::table<8>();
weir::nccl::CollNetTable<11> ncclCollNetPlugin_v11 = weir::nccl::collnet::table<11>();
