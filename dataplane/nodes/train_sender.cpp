#include "dataplane/nodes/train_sender.hpp"

namespace weir::pipeline {

size_t TrainSender::send(aggregate::ResultBatch& batch, uint16_t child) {
  const wire::Path& path = batch.path(child);
  EgressQueue* const queue = core_.own_queue(path.port);
  if (queue == nullptr || !queue->takes_trains(core_.now)) return 0;

  const std::span trains = trains_.make(batch, child, queue->unqueued_stamp(core_.now));
  if (wire::kIpUdpBytes + trains_.longest_datagram() > core_.dataplane.ports[path.port]->mtu())
    return 0;
  const uint32_t taken = queue->send_trains(path, trains);
  return taken == trains_.datagrams() ? batch.size() : trains_.first_result_in(taken);
}

}  // namespace weir::pipeline
