// One tree's channels, as the session sees them. Each lives in the group of its lane's thread.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "nic/protocol/membership/membership.hpp"
#include "nic/protocol/reliability/groups.hpp"

namespace weir::host {

// The channels open with an epoch's first chunk. They must be closed before a transfer that they
// have not completed is destroyed.
class TreeChannels {
 public:
  // The groups must outlive it.
  explicit TreeChannels(Groups& groups) : groups_(&groups) {}

  bool is_open() const { return set_ != 0; }
  SetId set() const { return set_; }
  bool is_busy() const { return ranges_ != 0; }

  void open(const Membership& membership, wire::Epoch epoch);
  void close();

  // The chunks are split evenly, and the first goes to lane 0.
  void enqueue(const Chunks& chunks, Time now);
  // These two are for lane 0.
  void announce_epoch(Time now) { post({.kind = Order::Kind::kAnnounceEpoch}, now); }
  void probe(Time now) {
    if (is_open()) post({.kind = Order::Kind::kProbe}, now);
  }

  void on_completion() { --ranges_; }
  void on_doubt(const Report::Doubt& doubt);
  bool seem_dead() const { return doubted_lanes_ != 0; }

  // These ask the lanes' threads, so they are slow. The first needs seem_dead().
  Symptom symptom_of_dead() const;
  std::vector<Symptom> symptoms_of_call(uint32_t call_number) const;

 private:
  size_t thread_of_lane(size_t lane) const {
    return thread_of(tree_, lanes_, lane, groups_->size());
  }
  void post(Order order, Time now);
  Symptom symptom_of(const Channel& channel) const;
  void visit(uint8_t lane, const std::function<void(const Channel&)>& work) const;

  Groups* groups_;
  SetId set_ = 0;
  std::string far_end_;
  uint8_t tree_ = 0;
  uint8_t lanes_ = 0;
  uint32_t ranges_ = 0;  // Those that are not complete.
  uint64_t doubted_lanes_ = 0;
};

}  // namespace weir::host
