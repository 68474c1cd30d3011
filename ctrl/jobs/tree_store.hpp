// Gives a switch's trees their slot memory and their numbers, and publishes them to the cores.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "ctrl/jobs/environment.hpp"
#include "ctrl/jobs/policy.hpp"
#include "dataplane/aggregate/tree.hpp"
#include "dataplane/aggregate/tree_table.hpp"

namespace weir::jobs {

class TreeStore {
 public:
  TreeStore(const Policy& policy, aggregate::TreeTable& table, Environment& environment);

  // Sets the tree's window and id, and reserves its memory. Otherwise it says why not, and reserves
  // nothing. The caller keeps the number of trees within the table's capacity.
  std::string reserve(const Tenant& tenant, aggregate::TreeSpec& spec);
  // The same for a tree whose controller has chosen the window and applied the quotas.
  std::string reserve_planned(const Tenant& tenant, aggregate::TreeSpec& spec);
  void release(const Tenant& tenant, const aggregate::TreeSpec& spec);

  std::unique_ptr<aggregate::Tree> publish(const aggregate::TreeSpec& spec);
  // Returns once no core uses the tree.
  void withdraw(const aggregate::Tree& tree);

  uint64_t bytes_for(const aggregate::TreeSpec& spec) const;
  uint64_t reserved_bytes() const { return reserved_bytes_; }

 private:
  const Policy& policy_;
  aggregate::TreeTable& table_;
  Environment& environment_;
  aggregate::SharedPool shared_pool_;
  std::array<bool, aggregate::TreeTable::kCapacity> is_id_taken_{};
  uint64_t reserved_bytes_ = 0;
  std::map<const Tenant*, uint64_t> bytes_by_tenant_;
};

}  // namespace weir::jobs
