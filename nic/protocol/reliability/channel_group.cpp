#include "nic/protocol/reliability/channel_group.hpp"

#include <algorithm>
#include <utility>

#include "dataplane/wire/weir/bundle.hpp"
#include "dataplane/wire/weir/run.hpp"

namespace weir::host {
namespace {

bool is_result(wire::Type type) {
  return type == wire::Type::kResult || type == wire::Type::kDirectResult;
}

bool continues_run(const wire::Header& header, const Arrival& first, const Arrival& next,
                   size_t body_offset, uint32_t distance) {
  return next.bytes.size() >= body_offset && next.is_marked == first.is_marked &&
         (wire::left_out_of(next.bytes.data()) == 0 || wire::may_bundle(header)) &&
         wire::continues_run(first.bytes.data(), next.bytes.data(), distance);
}

// Appends a result for each chunk of a packet, whose header differs from `header` as in a run.
void unbundle(const wire::Header& header, const Arrival& packet, size_t body_offset,
              std::vector<Channel::Result>& results) {
  const uint8_t left_out = wire::left_out_of(packet.bytes.data());
  if (left_out != 0) results.insert(results.end(), left_out, {.is_left_out = true});
  wire::Bytes body = packet.payload.empty() ? packet.bytes.subspan(body_offset) : packet.payload;
  if (wire::has_second_payload(header, body.size())) {
    results.push_back({body.first(header.call.chunk_bytes)});
    body = body.subspan(header.call.chunk_bytes);
  }
  results.push_back({body, header.has(wire::kZeros)});
}

}  // namespace

void ChannelGroup::open(SetId set, const Channel::Place& place, const wire::Admit& admit,
                        wire::Epoch epoch) {
  channels_.push_back(std::make_unique<Channel>(set, place, admit, epoch, report));
}

void ChannelGroup::close(SetId set) {
  for (const auto& each : channels_) {
    if (each->set() == set) each->close();
  }
  std::erase_if(channels_, [&](const auto& each) { return each->set() == set; });
}

Channel& ChannelGroup::channel(SetId set, uint8_t lane) {
  return **std::ranges::find_if(
      channels_, [&](const auto& each) { return each->set() == set && each->lane() == lane; });
}

Channel* ChannelGroup::addressee(const wire::Header& header) {
  for (const auto& each : channels_) {
    if (each->key() == header.key && each->lane() == header.lane) return each.get();
  }
  return nullptr;
}

void ChannelGroup::execute(const Order& order, Time now) {
  Channel& target = channel(order.set, order.lane);
  switch (order.kind) {
    case Order::Kind::kEnqueue:
      return target.enqueue(order.chunks, now);
    case Order::Kind::kAnnounceEpoch:
      return target.announce_epoch();
    case Order::Kind::kProbe:
      return target.request_probe();
  }
}

void ChannelGroup::receive(std::span<const Arrival> burst, Time now) {
  while (!burst.empty()) burst = burst.subspan(receive_run(burst, now));
}

size_t ChannelGroup::receive_run(std::span<const Arrival> burst, Time now) {
  const Arrival& first = burst.front();
  wire::Header header;
  const auto body = wire::decode(first.bytes, header);
  if (body && header.version != wire::kVersion) return 1;
  Channel* target = body ? addressee(header) : nullptr;
  if (target == nullptr || header.epoch != target->epoch() ||
      header.type == wire::Type::kRoundNotice) [[unlikely]] {
    // The session needs only the header of a result.
    const size_t bytes =
        body && is_result(header.type) ? first.bytes.size() - body->size() : first.bytes.size();
    report.add_other(first.bytes.first(bytes));
    return 1;
  }
  if (!is_result(header.type)) {
    target->on_signal(header, *body, now);
    return 1;
  }

  const size_t body_offset = first.bytes.size() - body->size();
  size_t packets = 0;
  results_.clear();
  do {
    unbundle(header, burst[packets++], body_offset, results_);
  } while (packets < burst.size() && results_.size() < wire::kMaxWindow &&
           continues_run(header, first, burst[packets], body_offset,
                         static_cast<uint32_t>(results_.size()) - header.left_out));
  if (wire::Header last; packets > 1 && wire::decode(burst[packets - 1].bytes, last)) {
    header.completions = last.completions;
    header.released = last.released;
    header.telemetry = last.telemetry;
  }
  if (first.is_marked) header.flags |= wire::kCongested;
  header.sequence -= header.left_out;
  header.call.chunk -= header.left_out;
  target->on_results(header, results_, now);
  return packets;
}

Duration ChannelGroup::slack() const {
  Duration least = Duration::max();
  for (const auto& each : channels_) least = std::min(least, each->slack());
  return least == Duration::max() ? Duration() : least;
}

// Ranks' trees share the hosts' links with each other and with the switches. A tree that was left
// to finish alone could use only a part of them, so ranks' trees keep in step with the slowest. All
// ranks send in that one order, so none waits for a chunk that another holds back.
Channel::Position ChannelGroup::horizon() const {
  Channel::Position least = Channel::kAnywhere;
  if (std::ranges::none_of(channels_, &Channel::is_rank_tree)) return least;
  for (const auto& each : channels_) least = std::min(least, each->reach());
  return least;
}

Channel::Position ChannelGroup::parts_horizon() const {
  Channel::Position least = Channel::kAnywhere;
  for (const auto& each : channels_) {
    if (each->holds_parts()) least = std::min(least, each->position());
  }
  return least;
}

// With ACKs, no result paces a rank, so each could send its parts in an order of its own. Results
// would then come late, and a link that they fill could not make up for that. So the trees of parts
// go side by side, in small steps.
Time ChannelGroup::transmit_parts(Link& link, Time now) {
  for (Channel::Position slowest = parts_horizon();;) {
    Time deadline = kNever;
    for (const auto& each : channels_) {
      if (each->holds_parts()) deadline = std::min(deadline, each->transmit(link, now, slowest));
    }
    const Channel::Position before = std::exchange(slowest, parts_horizon());
    if (slowest == before) return deadline;
  }
}

// The channels take turns to go first, so that none keeps a full link to itself.
Time ChannelGroup::transmit(Link& link, Time now) {
  const Channel::Position slowest = horizon();
  Time deadline = transmit_parts(link, now);
  if (++first_to_transmit_ >= channels_.size()) first_to_transmit_ = 0;
  const std::span all(channels_);
  for (const std::span part : {all.subspan(first_to_transmit_), all.first(first_to_transmit_)}) {
    for (const auto& each : part) {
      if (each->holds_parts()) continue;
      deadline =
          std::min(deadline, each->is_rank_tree() ? each->transmit(link.to_ranks(), now, slowest)
                                                  : each->transmit(link, now));
    }
  }
  return deadline;
}

}  // namespace weir::host
