#include "dataplane/aggregate/tree_table.hpp"

#include "dataplane/aggregate/tree.hpp"

namespace weir::aggregate {

void TreeTable::publish(Tree& tree) {
  trees_[tree.spec().id].store(&tree, std::memory_order_release);
}

void TreeTable::withdraw(const Tree& tree) {
  trees_[tree.spec().id].store(nullptr, std::memory_order_release);
}

Verdict TreeTable::receive(uint16_t lane, wire::Bytes datagram, bool marked, LaneIo& io) const {
  if (datagram.size() < sizeof(wire::Preamble)) return Verdict::kMalformed;
  const auto preamble = wire::load<wire::Preamble>(datagram.data());
  if (preamble.magic != wire::kMagic) return Verdict::kMalformed;
  if (wire::is_control(preamble.type)) return Verdict::kForControl;
  if (!wire::is_served(preamble.version)) return Verdict::kWrongVersion;

  wire::Header header = blank_header_;
  const auto body = wire::decode(datagram, header);
  if (!body) return Verdict::kMalformed;
  const Tree* tree =
      header.tree < kCapacity ? trees_[header.tree].load(std::memory_order_acquire) : nullptr;
  if (tree == nullptr) return Verdict::kUnknownJob;
  const wire::TreeParams& params = tree->spec().params;
  if (header.key != params.key) return Verdict::kWrongKey;
  if (header.version != params.version) return Verdict::kWrongVersion;
  if (header.lane != lane || lane >= params.lanes) return Verdict::kWrongLane;
  if (marked) header.flags |= wire::kCongested;
  return tree->lanes()[lane]->receive(header, *body, io);
}

}  // namespace weir::aggregate
