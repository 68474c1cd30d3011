#include "ctrl/jobs/tree_store.hpp"

#include <algorithm>
#include <utility>

#include "ctrl/jobs/window_budget.hpp"
#include "dataplane/base/text.hpp"

namespace weir::jobs {
namespace {

std::string describe_need(uint64_t bytes) {
  return fmt::format("the job needs at least {} KiB of slot memory", bytes / 1024);
}

}  // namespace

TreeStore::TreeStore(const Policy& policy, aggregate::TreeTable& table, Environment& environment)
    : shared_pool_{static_cast<int64_t>(policy.memory_bytes), policy.max_chunk_bytes},
      policy_(policy),
      table_(table),
      environment_(environment) {}

uint64_t TreeStore::charge_for(const aggregate::TreeSpec& spec, uint64_t buffers) const {
  return buffers *
         aggregate::SizeClass(spec.params.chunk_bytes, policy_.max_chunk_bytes).buffer_bytes;
}

uint64_t TreeStore::bytes_for(const aggregate::TreeSpec& spec) const {
  return charge_for(spec, spec.reserved_buffers());
}

uint64_t TreeStore::free_bytes() const {
  const uint64_t unreserved = policy_.memory_bytes - reserved_bytes();
  return unreserved - std::min(unreserved, stalled_bytes_);
}

void TreeStore::set_stalled_bytes(uint64_t bytes) {
  shared_pool_.unreserved_bytes +=
      static_cast<int64_t>(std::exchange(stalled_bytes_, bytes) - bytes);
}

// The account follows the tenant's quota, also if that has changed.
TreeStore::Account& TreeStore::account_of(const Tenant& tenant) {
  Account& account = accounts_.try_emplace(&tenant, shared_pool_).first->second;
  const uint64_t quota = tenant.memory_bytes == 0
                             ? policy_.memory_bytes
                             : std::min(tenant.memory_bytes, policy_.memory_bytes);
  account.pool.release(static_cast<int64_t>(quota - std::exchange(account.quota_bytes, quota)));
  return account;
}

std::string TreeStore::reserve(const Tenant& tenant, aggregate::TreeSpec& spec) {
  spec.is_elastic = can_be_elastic(spec.params);
  uint32_t& window = spec.params.window;
  window = std::min(kMinWindow, policy_.max_window);
  const auto most_bytes = [&] { return charge_for(spec, spec.max_buffers()); };
  if (most_bytes() > policy_.job_memory_bytes) {
    return fmt::format("{}, and job_memory allows {} KiB", describe_need(most_bytes()),
                       policy_.job_memory_bytes / 1024);
  }
  // The switch's own pool may be overdrawn until borrowers have repaid, but a quota never is.
  const Account& account = account_of(tenant);
  const uint64_t free = spec.is_elastic ? policy_.memory_bytes - reserved_bytes() : free_bytes();
  const uint64_t quota =
      tenant.memory_bytes == 0 ? free : std::max<int64_t>(account.pool.free_bytes, 0);
  if (const uint64_t least = bytes_for(spec); least > quota && least <= free) {
    return fmt::format("{}, and tenant '{}' has {} KiB of its quota left", describe_need(least),
                       tenant.name, quota / 1024);
  }
  // What an elastic tree may borrow does not depend on the jobs before it.
  WindowBudget budget(
      spec.is_elastic ? UINT64_MAX : free,
      std::min(spec.is_elastic ? account.quota_bytes : quota, policy_.job_memory_bytes),
      policy_.max_window);
  for (budget.spend(most_bytes()); budget.allows_doubling(window, most_bytes()); window *= 2) {
    budget.spend(most_bytes());
  }
  return reserve_planned(tenant, spec);
}

std::string TreeStore::reserve_planned(const Tenant& tenant, aggregate::TreeSpec& spec,
                                       std::optional<uint16_t> id) {
  if (id && (*id >= account_by_id_.size() || account_by_id_[*id] != nullptr))
    return fmt::format("the tree number {} is not free", *id);
  const uint64_t bytes = bytes_for(spec);
  // An elastic tree reserves so little that the pools' spare blocks make up for stalled loans.
  const uint64_t free = spec.is_elastic ? policy_.memory_bytes - reserved_bytes() : free_bytes();
  if (bytes > free) {
    return fmt::format("{} is full: {}, and {} KiB of {} KiB are free", environment_.name(),
                       describe_need(bytes), free / 1024, policy_.memory_bytes / 1024);
  }
  Account& account = account_of(tenant);
  spec.id = id.value_or(
      static_cast<uint16_t>(std::ranges::find(account_by_id_, nullptr) - account_by_id_.begin()));
  account_by_id_.at(spec.id) = &account;
  account.pool.reserve(static_cast<int64_t>(bytes));
  shared_pool_.reserve(static_cast<int64_t>(bytes));
  return {};
}

void TreeStore::release(const aggregate::TreeSpec& spec) {
  const auto bytes = static_cast<int64_t>(bytes_for(spec));
  std::exchange(account_by_id_[spec.id], nullptr)->pool.release(bytes);
  shared_pool_.release(bytes);
}

std::unique_ptr<aggregate::Tree> TreeStore::publish(const aggregate::TreeSpec& spec) {
  auto tree = std::make_unique<aggregate::Tree>(
      spec, spec.is_elastic ? &account_by_id_[spec.id]->pool : &shared_pool_);
  table_.publish(*tree);
  return tree;
}

void TreeStore::withdraw(const aggregate::Tree& tree) {
  table_.withdraw(tree);
  environment_.synchronize();
}

}  // namespace weir::jobs
