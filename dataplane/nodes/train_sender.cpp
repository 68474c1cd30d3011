#include "dataplane/nodes/train_sender.hpp"

#include <algorithm>
#include <utility>

namespace weir::pipeline {

static_assert(wire::kHeaderBytes + wire::kMaxChunkBytes <= Train::kMaxBytes);

namespace {

bool extend(Train& train, wire::Bytes datagram) {
  const size_t bytes = train.bytes.size();
  if (train.bytes.data() + bytes != datagram.data() || datagram.size() * train.datagrams != bytes ||
      train.datagrams == Train::kMaxDatagrams || bytes + datagram.size() > Train::kMaxBytes) {
    return false;
  }
  train = {{train.bytes.data(), bytes + datagram.size()}, train.datagrams + 1};
  return true;
}

}  // namespace

size_t TrainSender::send(aggregate::ResultBatch& batch, uint16_t child) {
  const wire::Path& path = batch.path(child);
  EgressQueue* const queue = core_.own_queue(path.port);
  if (queue == nullptr || !queue->takes_trains(core_.now)) return 0;
  if (!std::exchange(is_laid_out_, true)) lay_out(batch);

  const wire::Telemetry* const hop = queue->unqueued_stamp(core_.now);
  std::array<uint16_t, kMaxResults> indices;  // Of the results, by datagram.
  size_t train_count = 0;
  size_t count = 0;
  size_t longest = 0;
  batch.for_child(child, [&](size_t index, wire::Header& header, uint32_t payload_bytes) {
    if (hop != nullptr && wire::is_worse(*hop, header.telemetry)) header.telemetry = *hop;
    wire::encode(header, places_[index]);
    const wire::Bytes datagram(places_[index], wire::kHeaderBytes + payload_bytes);
    if (train_count == 0 || !extend(trains_[train_count - 1], datagram)) {
      trains_[train_count++] = {datagram, 1};
      longest = std::max(longest, datagram.size());
    }
    indices[count++] = static_cast<uint16_t>(index);
  });
  if (wire::kIpUdpBytes + longest > core_.dataplane.ports[path.port]->mtu()) return 0;
  const uint32_t taken = queue->send_trains(path, std::span(trains_).first(train_count));
  return taken == count ? batch.size() : indices[taken];
}

void TrainSender::lay_out(const aggregate::ResultBatch& batch) {
  std::byte* to = layout_->bytes.data();
  for (size_t index = 0; index < batch.size(); ++index) {
    const wire::Bytes payload = batch.payload(index);
    places_[index] = to;
    to = std::copy(payload.begin(), payload.end(), to + wire::kHeaderBytes);
  }
}

}  // namespace weir::pipeline
