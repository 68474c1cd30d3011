#include "dataplane/nodes/aggregator.hpp"

namespace weir::pipeline {

void Aggregator::deliver(const Datagram& datagram) {
  const aggregate::Verdict verdict =
      intake_.receive(datagram.path.remote, datagram.bytes, datagram.marked);
  core_.counters.ports[datagram.path.port].count(verdict);
  if (verdict == aggregate::Verdict::kForControl) {
    core_.post_to_control(metadata_for(datagram), pools_.copy(datagram.bytes));
  }
}

void Aggregator::raise(const aggregate::Fault& fault) {
  Packet message = pools_.allocate(sizeof fault);
  if (message) wire::store(bytes_of(*message).data(), fault);
  core_.post_to_control({.type = MessageType::kFault}, std::move(message));
}

void Aggregator::send(const wire::Path& path, const wire::Header& header, wire::Bytes body) {
  body = wire::encode_body(header, body);
  if (roce::Connection* const connection = roce_.connection_for(path, header)) {
    return roce_.send(*connection, header, body);
  }
  udp_.send(path, wire::encode(header), body);
}

void Aggregator::send_result(const wire::Path& path, const wire::Header& header,
                             aggregate::Buffer payload, uint32_t bytes) {
  if (roce::Connection* const connection = roce_.connection_for(path, header)) {
    return roce_.send_result(*connection, header, payload, bytes);
  }
  udp_.send_result(path, header, payload, bytes);
}

void Aggregator::send_results(aggregate::ResultBatch& batch) {
  trains_.begin_batch();
  for (uint16_t child = 0; child < batch.child_count(); ++child) {
    const auto send_frame = [&](size_t index, const wire::Header& header, uint32_t bytes) {
      send_result(batch.path(child), header, batch.buffer(index), bytes);
    };
    batch.for_child(child, send_frame, faults_.is_on() ? 0 : trains_.send(batch, child));
  }
}

}  // namespace weir::pipeline
