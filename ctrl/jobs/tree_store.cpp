#include "ctrl/jobs/tree_store.hpp"

#include <algorithm>

#include "ctrl/jobs/window_budget.hpp"
#include "dataplane/base/text.hpp"

namespace weir::jobs {
namespace {

std::string describe_need(uint64_t bytes) {
  return fmt::format("the job needs at least {} KiB of slot memory", bytes / 1024);
}

}  // namespace

TreeStore::TreeStore(const Policy& policy, aggregate::TreeTable& table, Environment& environment)
    : policy_(policy),
      table_(table),
      environment_(environment),
      shared_pool_{static_cast<int64_t>(policy.memory_bytes), policy.max_chunk_bytes} {}

uint64_t TreeStore::bytes_for(const aggregate::TreeSpec& spec) const {
  return memory_for(spec, policy_.max_chunk_bytes);
}

std::string TreeStore::reserve(const Tenant& tenant, aggregate::TreeSpec& spec) {
  const uint64_t free = policy_.memory_bytes - reserved_bytes_;
  const uint64_t quota =
      tenant.memory_bytes == 0 ? free : tenant.memory_bytes - bytes_by_tenant_[&tenant];
  uint32_t& window = spec.params.window;
  window = std::min(kMinWindow, policy_.max_window);
  const uint64_t least = bytes_for(spec);
  if (least > policy_.job_memory_bytes) {
    return fmt::format("{}, and job_memory allows {} KiB", describe_need(least),
                       policy_.job_memory_bytes / 1024);
  }
  if (least > quota && least <= free) {
    return fmt::format("{}, and tenant '{}' has {} KiB of its quota left", describe_need(least),
                       tenant.name, quota / 1024);
  }
  WindowBudget budget(free, std::min(quota, policy_.job_memory_bytes), policy_.max_window);
  for (budget.spend(least); budget.allows_doubling(window, bytes_for(spec)); window *= 2) {
    budget.spend(bytes_for(spec));
  }
  return reserve_planned(tenant, spec);
}

std::string TreeStore::reserve_planned(const Tenant& tenant, aggregate::TreeSpec& spec) {
  const uint64_t bytes = bytes_for(spec);
  if (const uint64_t free = policy_.memory_bytes - reserved_bytes_; bytes > free) {
    return fmt::format("the switch is full: {}, and {} KiB of {} KiB are free",
                       describe_need(bytes), free / 1024, policy_.memory_bytes / 1024);
  }
  spec.id = static_cast<uint16_t>(std::ranges::find(is_id_taken_, false) - is_id_taken_.begin());
  is_id_taken_.at(spec.id) = true;
  shared_pool_.free_bytes -= static_cast<int64_t>(bytes);
  reserved_bytes_ += bytes;
  bytes_by_tenant_[&tenant] += bytes;
  return {};
}

void TreeStore::release(const Tenant& tenant, const aggregate::TreeSpec& spec) {
  is_id_taken_[spec.id] = false;
  shared_pool_.free_bytes += static_cast<int64_t>(bytes_for(spec));
  reserved_bytes_ -= bytes_for(spec);
  bytes_by_tenant_[&tenant] -= bytes_for(spec);
}

std::unique_ptr<aggregate::Tree> TreeStore::publish(const aggregate::TreeSpec& spec) {
  auto tree = std::make_unique<aggregate::Tree>(spec, &shared_pool_);
  table_.publish(*tree);
  return tree;
}

void TreeStore::withdraw(const aggregate::Tree& tree) {
  table_.withdraw(tree);
  environment_.synchronize();
}

}  // namespace weir::jobs
