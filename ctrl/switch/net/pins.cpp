#include "ctrl/switch/net/pins.hpp"

#include <stdexcept>

#include "dataplane/base/text.hpp"

namespace weir::control {

void Pins::set(uint64_t key, const std::vector<Pin>& pins, Time now) {
  std::vector<forward::PinTable::Entry> entries;
  for (const Pin& pin : pins) {
    const auto interface = dataplane_.topology.interface_to(pin.via);
    if (!interface) {
      throw std::invalid_argument(wire::to_string(pin.via) +
                                  " is on no network of a routed port or bridge address");
    }
    if (pin.tag == 0) throw std::invalid_argument("a pin needs a tag");
    entries.push_back({{pin.source, pin.destination, pin.tag}, {*interface, pin.via}});
  }
  size_t count = entries.size();
  for (const auto& [other, group] : groups_) count += other == key ? 0 : group.entries.size();
  if (count > kCapacity)
    throw std::runtime_error(fmt::format("it holds at most {} pins", kCapacity));

  Group& group = groups_[key];
  for (auto& entry : entries) entry.is_used = &group.is_used;
  group.entries = std::move(entries);
  group.used_at = now;
  publish();
}

void Pins::expire(Time now) {
  bool has_changed = false;
  for (auto& [key, group] : groups_) {
    if (group.is_used.exchange(false, std::memory_order_relaxed)) group.used_at = now;
    if (now - group.used_at < kLifetime) continue;
    group.entries.clear();
    has_changed = true;
  }
  if (has_changed) publish();
}

void Pins::publish() {
  std::vector<forward::PinTable::Entry> all;
  for (const auto& [key, group] : groups_) {
    all.insert(all.end(), group.entries.begin(), group.entries.end());
  }
  auto fresh = all.empty() ? nullptr : std::make_unique<const forward::PinTable>(all);
  dataplane_.pins.store(fresh.get(), std::memory_order_release);
  dataplane_.rcu.synchronize();
  table_ = std::move(fresh);
  std::erase_if(groups_, [](const auto& entry) { return entry.second.entries.empty(); });
}

std::vector<uint64_t> Pins::keys() const {
  std::vector<uint64_t> all;
  for (const auto& [key, group] : groups_) all.push_back(key);
  return all;
}

}  // namespace weir::control
