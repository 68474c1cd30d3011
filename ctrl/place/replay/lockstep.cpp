#include "ctrl/place/replay/lockstep.hpp"

#include <span>

namespace weir::place {

Lockstep::Lockstep(const Cluster& cluster, uint64_t seed)
    : cluster_(cluster), deadlines_(cluster.agents(), now_) {
  for (AgentId id = 0; id < cluster.agents(); ++id) {
    agents_.emplace_back(cluster, id, kTiming, seed, Saved{}, now_);
  }
  while (next() != kNever) advance(next());
  counts_ = {};
}

Time Lockstep::next() const {
  const Time first = std::min(arrival_, std::ranges::min(deadlines_));
  return first >= Time(kMaxTerm) ? kNever : std::max(first, now_);
}

void Lockstep::advance(Time time) {
  now_ = time;
  if (now_ >= arrival_) {
    arrival_ = kNever;
    arriving_.swap(in_flight_);
    for (const auto& [from, outgoing] : arriving_) {
      const std::span<const AgentId> receivers = outgoing.to == kNeighbours
                                                     ? std::span(cluster_.neighbours(from))
                                                     : std::span(&outgoing.to, 1);
      for (const AgentId to : receivers) {
        agents_[to].receive(from, outgoing.message, now_);
        deadlines_[to] = now_;
      }
      (std::holds_alternative<Bids>(outgoing.message)       ? counts_.bids
       : std::holds_alternative<Readings>(outgoing.message) ? counts_.readings
                                                            : counts_.leases) += receivers.size();
    }
    arriving_.clear();
  }
  for (AgentId id = 0; id < deadlines_.size(); ++id) {
    if (deadlines_[id] <= now_) flush(id);
  }
}

void Lockstep::flush(AgentId id) {
  agents_[id].flush(now_, out_);
  deadlines_[id] = agents_[id].deadline();
  if (!out_.empty()) arrival_ = std::min(arrival_, now_ + kTiming.round);
  for (Outgoing& outgoing : out_) in_flight_.push_back({id, std::move(outgoing)});
  out_.clear();
}

JobView Lockstep::serve(AgentId id, const Message& request) {
  JobView job = std::move(agents_[id].serve(request, now_).items.at(0));
  flush(id);
  return job;
}

}  // namespace weir::place
