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
  if (preamble.version != wire::kVersion) return Verdict::kWrongVersion;
  if (datagram.size() < wire::kHeaderBytes) return Verdict::kMalformed;

  const auto header = wire::load<wire::Header>(datagram.data());
  const Tree* tree =
      header.tree < kCapacity ? trees_[header.tree].load(std::memory_order_acquire) : nullptr;
  if (tree == nullptr) return Verdict::kUnknownJob;
  const TreeSpec& spec = tree->spec();
  if (header.key != spec.key) return Verdict::kWrongKey;
  if (header.lane != lane || lane >= spec.lanes) return Verdict::kWrongLane;
  return tree->lanes()[lane]->receive(header, datagram.subspan(sizeof header), marked, io);
}

}  // namespace weir::aggregate
