#include "dataplane/nodes/aggregator.hpp"

namespace weir::pipeline {

void Aggregator::receive_roce(std::span<const Datagram> packets) {
  if (!faults_.is_on()) return dispatch_roce(packets);
  for (const Datagram& packet : packets) receive(packet);
}

void Aggregator::receive_steered(std::span<rte_mbuf*> burst, bool is_backlogged) {
  std::array<Datagram, kRxBurst> roce;
  size_t count = 0;
  for (rte_mbuf* const packet : burst) {
    Datagram datagram = datagram_in(*packet);
    datagram.marked |= is_backlogged;
    if (datagram.is_roce) {
      roce[count++] = datagram;
    } else {
      receive(datagram);
    }
  }
  receive_roce({roce.data(), count});
  rte_pktmbuf_free_bulk(burst.data(), burst.size());
}

void Aggregator::dispatch_roce(std::span<const Datagram> packets) {
  icrcs_.begin(packets);
  for (const Datagram& packet : packets) {
    if (const auto message = roce_.receive(packet, icrcs_.is_intact(packet.bytes))) {
      deliver(message->connection->udp_path, {message->parts, &icrcs_.undone()}, message->marked);
      roce_.release(*message);
    }
  }
}

void Aggregator::deliver(const wire::Path& path, const aggregate::Payload& datagram, bool marked) {
  const aggregate::Verdict verdict = intake_.receive(path, datagram, marked);
  core_.counters.ports[path.port].count(verdict);
  if (verdict == aggregate::Verdict::kForControl) {
    core_.post_to_control(metadata_for({path, core_.id, marked}), pools_.copy(datagram.first));
  }
}

void Aggregator::raise(const aggregate::Fault& fault) {
  Packet message = pools_.allocate(sizeof fault);
  if (message) wire::store(bytes_of(*message).data(), fault);
  core_.post_to_control({.type = MessageType::kFault}, std::move(message));
}

void Aggregator::send(const wire::Path& path, const wire::Header& header, wire::Bytes body) {
  body = wire::encode_body(header, body);
  if (roce::Connection* const connection = roce_.connection_for(path, header.tree, header.child)) {
    return roce_.send(*connection, header, body);
  }
  udp_.send(path, wire::encode(header), body);
}

void Aggregator::send_result(const wire::Path& path, const wire::Header& header,
                             aggregate::Buffer payload, uint32_t bytes) {
  if (roce::Connection* const connection = roce_.connection_for(path, header.tree, header.child)) {
    return roce_.send_result(*connection, header, payload, bytes);
  }
  udp_.send_result(path, header, payload, bytes);
}

void Aggregator::send_results(aggregate::ResultBatch& batch) {
  trains_.begin_batch();
  roce_.begin_batch();
  for (uint16_t child = 0; child < batch.child_count(); ++child) {
    if (roce_.send_results(batch, child)) continue;
    const size_t first = faults_.is_on() ? 0 : trains_.send(batch, child);
    if (first == batch.size()) continue;
    UdpSender::Run run(udp_, batch.path(child));
    const auto send_frame = [&](size_t index, const wire::Header& header, uint32_t bytes) {
      run.send_result(header, batch.buffer(index), bytes);
    };
    batch.for_child(child, run.hop(), send_frame, first);
  }
  roce_.end_batch();
}

}  // namespace weir::pipeline
