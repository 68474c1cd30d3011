#include "dataplane/nodes/train_sender.hpp"

#include <algorithm>
#include <utility>

namespace weir::pipeline {

static_assert(wire::kHeaderBytes + wire::kMaxChunkBytes <= aggregate::ResultBatch::kMaxBytes);

size_t TrainSender::send(aggregate::ResultBatch& batch, uint16_t child) {
  const wire::Path& path = batch.path(child);
  EgressQueue* const queue = core_.queue_for_datagrams(path.port);
  if (queue == nullptr) return 0;
  if (!std::exchange(is_laid_out_, true)) lay_out(batch);

  const wire::Telemetry* const hop = queue->unqueued_stamp(core_.now);
  const uint32_t mtu = core_.dataplane.ports[path.port]->mtu();
  std::array<wire::Bytes, kMaxResults> datagrams;
  std::array<uint8_t, kMaxResults> indices;
  size_t count = 0;
  bool fits = true;
  batch.for_child(child, [&](size_t index, wire::Header& header, uint32_t bytes) {
    if (hop != nullptr && wire::is_worse(*hop, header.telemetry)) header.telemetry = *hop;
    wire::encode(header, places_[index]);
    fits &= wire::kIpUdpBytes + wire::kHeaderBytes + bytes <= mtu;
    indices[count] = static_cast<uint8_t>(index);
    datagrams[count++] = {places_[index], wire::kHeaderBytes + bytes};
  });
  if (count == 0 || !fits) return 0;
  const uint32_t taken = queue->send_datagrams(path, std::span(datagrams).first(count));
  return taken == count ? batch.size() : indices[taken];
}

void TrainSender::lay_out(const aggregate::ResultBatch& batch) {
  std::byte* to = train_->bytes.data();
  for (size_t index = 0; index < batch.size(); ++index) {
    const wire::Bytes payload = batch.payload(index);
    places_[index] = to;
    to = std::copy(payload.begin(), payload.end(), to + wire::kHeaderBytes);
  }
}

}  // namespace weir::pipeline
