#include "dataplane/forward/route_table.hpp"

#include <rte_errno.h>
#include <rte_fib.h>

#include <numeric>
#include <stdexcept>

#include "dataplane/base/text.hpp"
#include "dataplane/forward/rcu.hpp"

namespace weir::forward {
namespace {

// Index 0 stays empty: it is what a reader sees in a part of the FIB that is being recycled.
constexpr uint16_t kDefaultRoute = 1;

}  // namespace

RouteTable::RouteTable(Rcu& rcu) : rcu_(rcu), free_indices_(kCapacity) {
  std::iota(free_indices_.rbegin(), free_indices_.rend(), kDefaultRoute + 1);
  rte_fib_conf settings{};
  settings.type = RTE_FIB_DIR24_8;
  settings.default_nh = kDefaultRoute;
  settings.max_routes = kCapacity;
  settings.dir24_8.nh_sz = RTE_FIB_DIR24_8_2B;
  settings.dir24_8.num_tbl8 = kCapacity;
  fib_ = rte_fib_create("routes", SOCKET_ID_ANY, &settings);
  if (fib_ == nullptr) {
    throw std::runtime_error(
        fmt::format("cannot make the route table: {}", rte_strerror(rte_errno)));
  }
}

RouteTable::~RouteTable() { rte_fib_free(fib_); }

std::optional<NextHop> RouteTable::find(wire::Ipv4 destination, uint32_t flow_hash) const {
  uint64_t index = 0;
  rte_fib_lookup_bulk(fib_, &destination.value, &index, 1);
  const NextHops* const hops = published_[index].load(std::memory_order_acquire);
  if (hops == nullptr) return std::nullopt;
  NextHop hop = (*hops)[uint64_t{flow_hash} * hops->size() >> 32];
  if (hop.address.value == 0) hop.address = destination;
  return hop;
}

bool RouteTable::set(const wire::Prefix& to, NextHops hops) {
  auto fresh = std::make_unique<const NextHops>(std::move(hops));
  if (const auto known = routes_.find(to); known != routes_.end()) {
    published_[known->second.index].store(fresh.get(), std::memory_order_release);
    rcu_.synchronize();
    known->second.hops = std::move(fresh);
    return true;
  }

  const bool is_default = to.length == 0;
  if (!is_default && free_indices_.empty()) return false;
  const uint16_t index = is_default ? kDefaultRoute : free_indices_.back();
  published_[index].store(fresh.get(), std::memory_order_release);
  if (!is_default) {
    if (rte_fib_add(fib_, to.address.value, to.length, index) != 0) {
      published_[index].store(nullptr, std::memory_order_release);
      rcu_.synchronize();
      return false;
    }
    free_indices_.pop_back();
  }
  routes_[to] = {index, std::move(fresh)};
  return true;
}

void RouteTable::erase(const wire::Prefix& to) {
  const auto route = routes_.extract(to);
  if (route.empty()) return;
  const uint16_t index = route.mapped().index;
  if (index != kDefaultRoute) {
    rte_fib_delete(fib_, to.address.value, to.length);
    free_indices_.push_back(index);
  }
  published_[index].store(nullptr, std::memory_order_release);
  rcu_.synchronize();
}

}  // namespace weir::forward
