#include "nic/nccl/job.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "nic/library/variable.hpp"
#include "nic/nccl/log.hpp"

namespace weir::nccl {
namespace {

// NCCL waits for a late rank, such as one that writes a checkpoint, and its frameworks give up
// after 10 to 30 minutes. A dead rank is found sooner, by its lease.
constexpr double kCallSeconds = 1800;

struct AllJobs {
  std::mutex mutex;
  std::set<Job*> jobs;
};

// Never destroyed, since NCCL's threads may outlive static destructors.
AllJobs& all_jobs() {
  static auto* const all = new AllJobs;
  return *all;
}

// NCCL pads its calls with stale bytes, which a quorum would add to a later call's real values.
// In an int8 block they could set the scale of real values, or turn those into NaN.
Comm join(const std::string& name, int hosts, int host) {
  if (host::Variable("WEIR_QUORUM")) warn("WEIR_QUORUM has no effect: NCCL waits for every host");
  weir_quorum everyone = WEIR_QUORUM_INIT;
  everyone.ranks = WEIR_ALL_RANKS;
  weir_options options = WEIR_OPTIONS_INIT;
  options.quorum = &everyone;
  if (host::Variable("WEIR_COMPRESS").lowercase() == "int8") {
    warn("WEIR_COMPRESS=int8 has no effect, since NCCL pads its calls with stale bytes; try bf16");
    options.compress = "off";
  }
  Comm comm(hosts, name.c_str(), host, &options);
  if (!host::Variable("WEIR_TIMEOUT")) check(weir_comm_set_timeout(comm.get(), kCallSeconds));
  return comm;
}

std::string place_of(const weir_tree_signals& tree) {
  return tree.rank < 0 ? fmt::format("through {}", tree.aggregator)
                       : fmt::format("rooted in host {} ({})", tree.rank, tree.aggregator);
}

}  // namespace

std::optional<Reduction> reduction_for(Type type, Op op) {
  constexpr std::array kOps{WEIR_SUM, WEIR_PROD, WEIR_MAX, WEIR_MIN};
  if (static_cast<size_t>(op) >= kOps.size()) return std::nullopt;
  const auto as = [&](weir_dtype dtype, size_t bytes) {
    return std::optional<Reduction>({dtype, kOps[static_cast<size_t>(op)], bytes});
  };
  // Sums and products wrap to the same bits with or without a sign.
  const bool ignores_sign = op == Op::kSum || op == Op::kProd;
  switch (type) {
    case Type::kI8:
      return as(WEIR_I8, 1);
    case Type::kU8:
      return as(WEIR_U8, 1);
    case Type::kI32:
      return as(WEIR_I32, 4);
    case Type::kU32:
      return ignores_sign ? as(WEIR_I32, 4) : std::nullopt;
    case Type::kI64:
      return as(WEIR_I64, 8);
    case Type::kU64:
      return ignores_sign ? as(WEIR_I64, 8) : std::nullopt;
    case Type::kF16:
      return as(WEIR_F16, 2);
    case Type::kF32:
      return as(WEIR_F32, 4);
    case Type::kF64:
      return as(WEIR_F64, 8);
    case Type::kBf16:
      return as(WEIR_BF16, 2);
    default:
      return std::nullopt;
  }
}

Job::Job(std::string name, int hosts, int host)
    : name_(std::move(name)), comm_(join(name_, hosts, host)) {
  const std::lock_guard lock(all_jobs().mutex);
  all_jobs().jobs.insert(this);
}

Job::~Job() {
  if (!calls_.empty()) abort("NCCL closed the communicator with calls in flight");
  const std::lock_guard lock(all_jobs().mutex);
  all_jobs().jobs.erase(this);
}

void Job::log_start() const {
  inform(fmt::format("job {} has formed: this is host {} of {}, over {}", name_, comm_.rank(),
                     comm_.size(), comm_.transport()));
  for (const weir_tree_signals& tree : comm_.signals()) {
    inform(fmt::format("job {} has a tree {}, with a share of {:.0f}%", name_, place_of(tree),
                       100 * tree.share));
  }
}

void Job::log_end() const {
  inform(fmt::format("job {} ends, after {} calls of {} bytes in all", name_, calls_done_,
                     bytes_done_));
  for (const weir_tree_signals& tree : comm_.signals()) {
    inform(fmt::format("job {} sent {} bytes on its tree {}, and has a share of {:.0f}% there",
                       name_, tree.bytes, place_of(tree), 100 * tree.share));
  }
}

void Job::add_buffer(const void* start, size_t bytes) {
  const std::lock_guard lock(all_jobs().mutex);
  const auto [buffer, is_new] = buffers_.try_emplace(start);
  if (!is_new) return;
  try {
    buffer->second.emplace(comm_.get(), start, bytes);
  } catch (const Error& error) {
    // An error here would end CollNet on this host alone. If the job is over, its calls say so.
    warn(fmt::format("NCCL's buffer is not registered, so sends copy it: {}", error.what()));
  }
}

void Job::remove_buffer(const void* start) {
  const std::lock_guard lock(all_jobs().mutex);
  // If it is gone from this job, the address may by now be another communicator's buffer.
  if (!buffers_.contains(start)) return;
  for (Job* job : all_jobs().jobs) job->release(start);
}

void Job::release(const void* start) {
  if (!buffers_.contains(start)) return;
  const std::lock_guard lock(mutex_);
  if (!calls_.empty()) abort("NCCL aborted the communicator with calls in flight");
  buffers_.erase(start);
}

Job::Call* Job::post(const void* input, void* output, size_t count, const Reduction& reduction) {
  const std::lock_guard lock(mutex_);
  // Allocate first, since dropping a request waits for it.
  std::list<Call> added;
  added.push_back({this, {}, count * reduction.element_bytes});
  weir_request* request = nullptr;
  check(
      weir_iallreduce(comm_.get(), input, output, count, reduction.dtype, reduction.op, &request));
  added.back().request = Request(request);
  calls_.splice(calls_.end(), added);
  return &calls_.back();
}

bool Job::test(Call* call) {
  const std::lock_guard lock(mutex_);
  // NCCL's proxy spins anyway, so it may as well move the data.
  if (!call->request.poll()) return false;
  call->request.wait();
  ++calls_done_;
  bytes_done_ += call->bytes;
  const bool has_lost = weir_comm_lost_switches(comm_.get()) != 0;
  if (!std::exchange(has_lost_switches_, has_lost) && has_lost) {
    warn(fmt::format("job {} has lost its switches, and goes on with its hosts' own trees", name_));
  }
  calls_.erase(std::ranges::find_if(calls_, [&](const Call& each) { return &each == call; }));
  return true;
}

}  // namespace weir::nccl
