#include "ctrl/switch/jobs/roce_service.hpp"

#include <algorithm>
#include <bit>

#include "dataplane/base/secret.hpp"
#include "dataplane/nodes/roce_endpoint.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::control {
namespace {

using Answer = wire::Connected::Answer;

constexpr uint64_t kAssumedLineRate = 100'000'000'000;

// Frees the unsent messages of a queue pair that no core uses any more.
class Discarder final : public roce::Output {
  void send(const wire::RoceHeaders& /*headers*/, wire::Bytes /*head*/, const roce::Body& /*body*/,
            wire::Bytes /*part*/) override {}
  void release(const roce::Body& body) override { pipeline::release_body(body); }
};

bool is_valid(const wire::Connect& request, const aggregate::TreeSpec& tree) {
  const bool has_service =
      request.service == wire::Service::kReliable || request.service == wire::Service::kUnreliable;
  return has_service && request.lane < tree.params.lanes && request.queue_pair <= wire::kMask24 &&
         std::has_single_bit(request.path_mtu) && request.path_mtu >= wire::kMinPathMtu &&
         std::has_single_bit(request.slots) && request.slots <= wire::kMaxRingSlots &&
         request.slot_bytes >=
             sizeof(wire::RingPrefix) + wire::kHeaderBytes + tree.params.chunk_bytes;
}

uint32_t random_word() { return static_cast<uint32_t>(random_secret()); }

}  // namespace

wire::Connected RoceService::connect(const aggregate::TreeSpec& tree, uint16_t child,
                                     const wire::Path& path, const wire::Connect& request) {
  if (!dataplane_.ports[path.port]->traits().takes_roce) return {.answer = Answer::kPortHasNoRoce};
  if (!is_valid(request, tree)) return {.answer = Answer::kBadTerms};

  TreeEntries& known = find_or_add(tree);
  const size_t index = size_t{child} * tree.params.lanes + request.lane;
  Entry& entry = known.entries[index];
  if (entry.connection && request.attempt > entry.attempt) {
    known.published.connections[index] = nullptr;
    destroy({&entry, 1});
  }
  if (!entry.connection) {
    if (count_ == roce::Table::kCapacity) return {.answer = Answer::kNoQueuePairLeft};
    entry = {make(tree, path, request), request.attempt};
    ++count_;
    table_.by_index[entry.connection->number % roce::Table::kCapacity] = entry.connection.get();
    known.published.connections[index] = entry.connection.get();
  }
  const roce::Params& params = entry.connection->queue_pair.params();
  return {.path_mtu = static_cast<uint16_t>(params.path_mtu),
          .queue_pair = entry.connection->number,
          .first_psn = params.first_psn_out,
          .key = params.key};
}

RoceService::TreeEntries& RoceService::find_or_add(const aggregate::TreeSpec& spec) {
  const auto [found, is_new] = trees_.try_emplace(spec.id);
  TreeEntries& tree = found->second;
  if (is_new) {
    tree.entries.resize(spec.children.size() * spec.params.lanes);
    tree.published = {spec.params.lanes,
                      std::vector<std::atomic<roce::Connection*>>(tree.entries.size())};
    table_.by_tree[spec.id] = &tree.published;
  }
  return tree;
}

std::unique_ptr<roce::Connection> RoceService::make(const aggregate::TreeSpec& tree,
                                                    const wire::Path& path,
                                                    const wire::Connect& request) {
  const pipeline::Port& port = *dataplane_.ports[path.port];
  uint64_t line_rate = (*dataplane_.queues.load())[path.port].rate_bps;
  if (line_rate == 0) line_rate = port.speed_bps() != 0 ? port.speed_bps() : kAssumedLineRate;
  const roce::Params params{
      .service = request.service,
      .path_mtu = std::min<uint32_t>(request.path_mtu, wire::path_mtu_within(port.mtu())),
      .peer = request.queue_pair,
      .first_psn_in = request.first_psn,
      .key = random_word(),
      .region_bytes = static_cast<uint32_t>(wire::kHeaderBytes + tree.params.chunk_bytes),
      .first_psn_out = random_word() & wire::kMask24,
      .ring_address = request.ring_address,
      .ring_key = request.ring_key,
      .slot_bytes = request.slot_bytes,
      .slots = request.slots,
      .line_rate_bps = line_rate};

  while (table_.by_index[serial_ % roce::Table::kCapacity] != nullptr) ++serial_;
  auto connection = std::make_unique<roce::Connection>(params);
  connection->number = roce::Table::number_for(serial_++, request.lane);
  connection->udp_path = path;
  connection->peer = {request.address};
  const uint8_t dscp = dataplane_.settings.roce.dscp.value_or(request.traffic_class >> 2);
  connection->traffic_class = dscp << 2 | wire::kEcnCapable;
  uint32_t& held = held_packets_[request.lane];
  connection->holds_packets = held + params.packets_to_hold() <= roce::kHeldPacketsPerLane;
  if (connection->holds_packets) held += params.packets_to_hold();
  return connection;
}

void RoceService::disconnect(uint16_t tree) {
  const auto found = trees_.find(tree);
  if (found == trees_.end()) return;
  table_.by_tree[tree] = nullptr;
  destroy(found->second.entries);
  trees_.erase(found);
}

void RoceService::destroy(std::span<Entry> entries) {
  for (const auto& [connection, attempt] : entries) {
    if (connection) table_.by_index[connection->number % roce::Table::kCapacity] = nullptr;
  }
  dataplane_.rcu.synchronize();
  Discarder discarder;
  for (auto& [connection, attempt] : entries) {
    if (!connection) continue;
    connection->queue_pair.fail(discarder);
    if (connection->holds_packets) {
      held_packets_[roce::Table::lane_of(connection->number)] -=
          connection->queue_pair.params().packets_to_hold();
    }
    connection.reset();
    --count_;
  }
}

}  // namespace weir::control
