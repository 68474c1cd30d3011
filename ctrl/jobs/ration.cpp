#include "ctrl/jobs/ration.hpp"

namespace weir::jobs {
namespace {

template <typename Key>
size_t held_by(const Key& key, const std::map<Key, size_t>& counts) {
  const auto found = counts.find(key);
  return found == counts.end() ? 0 : found->second;
}

}  // namespace

bool Ration::has_room_for(const Source& source) const {
  const size_t for_other_tenants = has_several_tenants_ ? held_by(source.tenant, by_tenant_) : 0;
  return held_by(source, by_source_) + for_other_tenants < free_;
}

void Ration::take(const Source& source) {
  --free_;
  ++by_tenant_[source.tenant];
  ++by_source_[source];
}

void Ration::give_back(const Source& source) {
  ++free_;
  --by_tenant_.at(source.tenant);
  if (--by_source_.at(source) == 0) by_source_.erase(source);
}

}  // namespace weir::jobs
