#include "ctrl/jobs/ledger.hpp"

#include <algorithm>

#include "dataplane/aggregate/tree_table.hpp"
#include "dataplane/base/text.hpp"

namespace weir::jobs {
namespace {

constexpr uint32_t kMinWindow = 4;
// A job takes at most this fraction of what is free, so later ones get less rather than nothing.
constexpr uint64_t kShareOfFree = 4;

std::string in_kib(uint64_t bytes) { return fmt::format("{} KiB", bytes / 1024); }

std::string need(uint64_t bytes) {
  return fmt::format("the job needs at least {} of slot memory", in_kib(bytes));
}

}  // namespace

Ledger::Ledger(const Policy& policy)
    : policy_(policy),
      shared_pool_(
          static_cast<int64_t>(policy.memory_bytes / wire::slot_bytes(policy.max_chunk_bytes))) {}

std::string Ledger::refusal_for_count() const {
  if (all_.jobs < std::min(policy_.max_jobs, aggregate::TreeTable::kCapacity)) return {};
  return fmt::format("the switch is full: it runs {} jobs, which is its max_jobs", all_.jobs);
}

std::string Ledger::refusal_for_memory(uint64_t bytes) const {
  const uint64_t free = policy_.memory_bytes - all_.bytes;
  if (bytes <= free) return {};
  return fmt::format("the switch is full: {}, and {} of {} are free", need(bytes), in_kib(free),
                     in_kib(policy_.memory_bytes));
}

uint64_t Ledger::bytes_for(const aggregate::TreeSpec& tree) const {
  return tree.max_buffers() * wire::slot_bytes(policy_.max_chunk_bytes);
}

std::string Ledger::reserve(const Tenant& tenant, aggregate::TreeSpec& tree) {
  Use& own = by_tenant_[&tenant];
  if (std::string refusal = refusal_for_count(); !refusal.empty()) return refusal;
  if (tenant.max_jobs != 0 && own.jobs >= tenant.max_jobs) {
    return fmt::format("tenant '{}' is at its quota of {} jobs", tenant.name, tenant.max_jobs);
  }

  const uint64_t free = policy_.memory_bytes - all_.bytes;
  const uint64_t quota = tenant.memory_bytes == 0 ? free : tenant.memory_bytes - own.bytes;
  const uint64_t allowed = std::min({free / kShareOfFree, quota, policy_.job_memory_bytes});
  tree.params.window = policy_.max_window;
  while (tree.params.window > kMinWindow && bytes_for(tree) > allowed) tree.params.window /= 2;

  const uint64_t bytes = bytes_for(tree);
  if (bytes > policy_.job_memory_bytes) {
    return fmt::format("{}, and job_memory allows {}", need(bytes),
                       in_kib(policy_.job_memory_bytes));
  }
  if (std::string refusal = refusal_for_memory(bytes); !refusal.empty()) return refusal;
  if (bytes > quota) {
    return fmt::format("{}, and tenant '{}' has {} of its quota left", need(bytes), tenant.name,
                       in_kib(quota));
  }
  book(tenant, tree);
  return {};
}

std::string Ledger::reserve_planned(const Tenant& tenant, const aggregate::TreeSpec& tree) {
  std::string refusal = refusal_for_count();
  if (refusal.empty()) refusal = refusal_for_memory(bytes_for(tree));
  if (refusal.empty()) book(tenant, tree);
  return refusal;
}

void Ledger::book(const Tenant& tenant, const aggregate::TreeSpec& tree) {
  shared_pool_ -= static_cast<int64_t>(tree.max_buffers());
  for (Use* use : {&all_, &by_tenant_[&tenant]}) {
    use->bytes += bytes_for(tree);
    ++use->jobs;
  }
}

void Ledger::release(const Tenant& tenant, const aggregate::TreeSpec& tree) {
  shared_pool_ += static_cast<int64_t>(tree.max_buffers());
  for (Use* use : {&all_, &by_tenant_[&tenant]}) {
    use->bytes -= bytes_for(tree);
    --use->jobs;
  }
}

}  // namespace weir::jobs
