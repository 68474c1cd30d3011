#include "dataplane/aggregate/return_paths.hpp"

#include "dataplane/wire/weir/challenge.hpp"

namespace weir::aggregate {

ReturnPaths::ReturnPaths(const TreeSpec& tree, uint8_t lane)
    : tree_(tree), children_(tree.children.size()) {
  for (const Child& child : tree.children) {
    recipients_.push_back({child.path, child.tree.value_or(tree.id)});
    if (child.tree) recipients_.back().path.remote.port += lane;
  }
}

void ReturnPaths::on_new_source(const wire::Path& source, const wire::Header& header, bool is_first,
                                LaneIo& io) {
  if (tree_.params.version == 1) return;
  Recipient& recipient = recipients_[header.child];
  ChildState& child = children_[header.child];
  // The address was proved at the join, and a child may use another port of it for each lane.
  if (is_first && source.remote.address == recipient.path.remote.address) {
    recipient.path.remote.port = source.remote.port;
    return;
  }
  // Of a window's chunks only the first is challenged. If that is lost, the child's polls follow.
  if (header.type == wire::Type::kContribution && source.remote == child.challenged) return;

  const uint64_t serial = uint64_t{child.moves} << 32 | header.lane << 16 | header.child;
  const uint64_t challenge = wire::challenge_for(source.remote, tree_.secret, serial);
  if (header.type != wire::Type::kResponse) {
    child.challenged = source.remote;
    io.send(source,
            {.type = wire::Type::kChallenge,
             .version = header.version,
             .tree = recipient.tree,
             .child = header.child,
             .key = header.key,
             .lane = header.lane,
             .epoch = header.epoch,
             .challenge = challenge},
            {});
  } else if (header.challenge == challenge) {
    recipient.path = source;
    ++child.moves;
  }
}

}  // namespace weir::aggregate
