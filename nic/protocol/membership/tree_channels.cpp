#include "nic/protocol/membership/tree_channels.hpp"

#include <bit>

namespace weir::host {

void TreeChannels::open(const Membership& membership, wire::Epoch epoch) {
  set_ = groups_->new_set();
  tree_ = membership.tree();
  far_end_ = membership.far_end();
  lanes_ = static_cast<uint8_t>(membership.admit().params.lanes);
  for (size_t lane = 0; lane < lanes_; ++lane) {
    groups_->visit(thread_of_lane(lane), [&](ChannelGroup& group) {
      group.open(set_, membership.place(lane), membership.admit(), epoch);
    });
  }
}

void TreeChannels::close() {
  if (is_open()) groups_->close(set_);
  *this = TreeChannels(*groups_);
}

void TreeChannels::enqueue(const Chunks& chunks, Time now) {
  const auto boundary = [&](uint64_t lane) {
    return chunks.first_chunk + static_cast<uint32_t>((chunks.count * lane + lanes_ - 1) / lanes_);
  };
  for (uint8_t lane = 0; lane < lanes_; ++lane) {
    const uint32_t count = boundary(lane + 1) - boundary(lane);
    if (count == 0) continue;
    ++ranges_;
    post({.lane = lane, .chunks = {chunks.transfer, boundary(lane), count, chunks.portion}}, now);
  }
}

void TreeChannels::post(Order order, Time now) {
  order.set = set_;
  groups_->post(thread_of_lane(order.lane), order, now);
}

void TreeChannels::on_doubt(const Report::Doubt& doubt) {
  const uint64_t bit = uint64_t{1} << doubt.lane;
  doubted_lanes_ = doubt.seems_dead ? doubted_lanes_ | bit : doubted_lanes_ & ~bit;
}

void TreeChannels::visit(uint8_t lane, const std::function<void(const Channel&)>& work) const {
  groups_->visit(thread_of_lane(lane),
                 [&](ChannelGroup& group) { work(group.channel(set_, lane)); });
}

Symptom TreeChannels::symptom_of(const Channel& channel) const {
  Symptom symptom = channel.symptom();
  symptom.far_end = far_end_;
  return symptom;
}

Symptom TreeChannels::symptom_of_dead() const {
  Symptom symptom;
  visit(static_cast<uint8_t>(std::countr_zero(doubted_lanes_)),
        [&](const Channel& channel) { symptom = symptom_of(channel); });
  return symptom;
}

std::vector<Symptom> TreeChannels::symptoms_of_call(uint32_t call_number) const {
  std::vector<Symptom> symptoms;
  for (uint8_t lane = 0; lane < lanes_; ++lane) {
    visit(lane, [&](const Channel& channel) {
      if (channel.is_waiting_for(call_number)) symptoms.push_back(symptom_of(channel));
    });
  }
  return symptoms;
}

}  // namespace weir::host
