// The exported tuner tables.
#include <algorithm>
#include <limits>
#include <memory>
#include <span>

#include "nic/nccl/exports.hpp"
#include "nic/nccl/log.hpp"
#include "nic/nccl/policy.hpp"

namespace weir::nccl::tuner {
namespace {

constexpr float kUnavailable = -1;
constexpr float kNoCost = std::numeric_limits<float>::infinity();

struct Context {
  size_t hosts;
  Policy policy;
};

// NVLS does so only across hosts, and with one host the tuner does nothing.
bool uses_collnet(size_t algorithm) {
  return algorithm == kCollNetDirect || algorithm == kCollNetChain || algorithm == kNvls;
}

// NCCL would leave a failure here to this rank alone. With bad settings there is no CollNet anyway,
// and its init has said why.
void init(size_t, size_t hosts, Logger logger, void** opaque) {
  set_logger(logger);
  auto context = std::make_unique<Context>(Context{hosts});
  guarded([&] { context->policy = Policy::from_environment(); });
  if (hosts > 1) inform(context->policy.describe(hosts));
  *opaque = context.release();
}

void destroy(void* context) { delete static_cast<Context*>(context); }

// NCCL takes the lowest cost. It has already struck out the types and operations that Weir lacks.
void set_costs(void* opaque, Collective collective, size_t bytes, int, float* table, int algorithms,
               int protocols, int, int*) {
  const auto& [hosts, policy] = *static_cast<Context*>(opaque);
  if (hosts < 2) return;
  const auto row = static_cast<size_t>(protocols);
  const std::span costs(table, static_cast<size_t>(algorithms) * row);
  float* best = nullptr;
  float rival = kNoCost;
  for (size_t index = 0; index < costs.size(); ++index) {
    if (costs[index] < 0) continue;
    if (!uses_collnet(index / row)) {
      rival = std::min(rival, costs[index]);
    } else if (best == nullptr || costs[index] < *best) {
      best = &costs[index];
    }
  }
  // With no rival, NCCL_ALGO has forced CollNet.
  if (collective == Collective::kAllreduce && best != nullptr &&
      (rival == kNoCost || policy.prefers_weir(hosts, bytes, rival))) {
    *best = 0;
    return;
  }
  for (size_t index = 0; index < costs.size(); ++index) {
    if (uses_collnet(index / row)) costs[index] = kUnavailable;
  }
}

void set_costs_v3(void* context, Collective collective, size_t bytes, int calls, float* table,
                  int algorithms, int protocols, int* channels) {
  set_costs(context, collective, bytes, calls, table, algorithms, protocols, 0, channels);
}

// Versions 1 and 2 show no costs, and can keep a call off CollNet only by naming another way.
void choose(void* opaque, Collective collective, size_t bytes, int has_collnet, int, int,
            int* algorithm, int* protocol, int*) {
  constexpr size_t kMostBytesForLl = 64 << 10;
  const auto& [hosts, policy] = *static_cast<Context*>(opaque);
  if (hosts < 2 || has_collnet == 0) return;
  const bool is_allreduce = collective == Collective::kAllreduce;
  if (is_allreduce && policy.prefers_weir(hosts, bytes, kNoCost)) {
    *algorithm = kCollNetChain;
    *protocol = kSimple;
  } else if (is_allreduce || collective == Collective::kAllgather ||
             collective == Collective::kReduceScatter) {
    *algorithm = is_allreduce && bytes < policy.min_bytes ? kTree : kRing;
    *protocol = bytes <= kMostBytesForLl ? kLl : kSimple;
  }
}

// Version 1 has no context, so it cannot tell communicators apart. One that has CollNet has at
// least two hosts, and is taken to have enough.
Context& context_v1() {
  static Context context = [] {
    Context made{std::numeric_limits<size_t>::max()};
    guarded([&] { made.policy = Policy::from_environment(); });
    return made;
  }();
  return context;
}

void init_v1(size_t, size_t, Logger logger) {
  set_logger(logger);
  inform(context_v1().policy.describe(context_v1().hosts));
}

void choose_v1(Collective collective, size_t bytes, int has_collnet, int has_nvls, int calls,
               int* algorithm, int* protocol, int* channels) {
  choose(&context_v1(), collective, bytes, has_collnet, has_nvls, calls, algorithm, protocol,
         channels);
}

template <int V>
constexpr TunerTable<V> table() {
  if constexpr (V == 1) {
    return {kPluginName, entry<init_v1>, entry<choose_v1>, [] { return Result::kSuccess; }};
  } else if constexpr (V == 2) {
    return {kPluginName, entry<init>, entry<choose>, entry<destroy>};
  } else if constexpr (V == 3) {
    return {kPluginName, entry<init>, entry<set_costs_v3>, entry<destroy>};
  } else {
    return {kPluginName, entry<init>, entry<set_costs>, entry<destroy>};
  }
}

}  // namespace
}  // namespace weir::nccl::tuner

weir::nccl::TunerTable<1> ncclTunerPlugin_v1 = weir::nccl::tuner::table<1>();
weir::nccl::TunerTable<2> ncclTunerPlugin_v2 = weir::nccl::tuner::table<2>();
weir::nccl::TunerTable<3> ncclTunerPlugin_v3 = weir::nccl::tuner::table<3>();
weir::nccl::TunerTable<4> ncclTunerPlugin_v4 = weir::nccl::tuner::table<4>();
