// Every number is a LEB128 varint, and a list or string starts with its length. Each type lists its
// fields once, with their bounds, for both the writer and the reader.
#include "ctrl/place/codec.hpp"

#include "ctrl/config/spelling.hpp"

namespace weir::place {
namespace {

constexpr uint64_t kAny = std::numeric_limits<uint64_t>::max();
// The limit for times, versions and attempts, which leaves room to add a term or to count on.
constexpr uint64_t kLatest = 7'000'000'000'000'000'000;
constexpr size_t kMaxText = 1024;
constexpr size_t kMaxItems = 1 << 20;

class Writer {
 public:
  template <typename Number>
  void number(const Number& field, uint64_t = kAny) {
    auto value = static_cast<uint64_t>(field);
    for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<std::byte>(value | 0x80));
    bytes.push_back(static_cast<std::byte>(value));
  }
  void agent(AgentId field) { number(field); }
  void node(NodeId field) { number(field); }
  void resource(Resource field, bool = false) { number(field); }
  void span(Duration field) { number(field.count()); }
  void time(Time field) { span(field.time_since_epoch()); }
  void text(const std::string& field) {
    number(std::min(field.size(), kMaxText));
    for (const char c : field.substr(0, kMaxText)) bytes.push_back(static_cast<std::byte>(c));
  }
  void name(const std::string& field, bool = false) { text(field); }
  template <typename Item, typename Each>
  void list(const std::vector<Item>& items, size_t, Each each) {
    number(items.size());
    for (const Item& item : items) each(item);
  }
  void require(bool) {}

  Buffer bytes;
};

// After the first invalid field, all further fields read as zero.
class Reader {
 public:
  Reader(wire::Bytes bytes, const Cluster& cluster) : rest_(bytes), cluster_(cluster) {}

  bool is_done() const { return is_valid_ && rest_.empty(); }

  template <typename Number>
  void number(Number& field, uint64_t most = kAny) {
    if constexpr (!std::is_enum_v<Number>) {
      most = std::min<uint64_t>(most, std::numeric_limits<Number>::max());
    }
    const uint64_t value = varint();
    require(value <= most);
    field = static_cast<Number>(is_valid_ ? value : 0);
  }
  void agent(AgentId& field) { number(field, cluster_.agents() - 1); }
  void node(NodeId& field) { number(field, cluster_.fabric().nodes.size() - 1); }
  void resource(Resource& field, bool may_be_none = false) {
    number(field);
    require(field == kNone ? may_be_none
                           : field < cluster_.resources() && cluster_.owner(field) != kNone);
  }
  void span(Duration& field) { field = nanoseconds(kMaxTerm.count()); }
  void time(Time& field) { field = Time(nanoseconds(kLatest)); }
  void text(std::string& field) {
    field.resize(length(kMaxText));
    for (char& c : field) {
      c = static_cast<char>(byte());
      require(c >= ' ' && c <= '~');
    }
  }
  void name(std::string& field, bool may_be_empty = false) {
    text(field);
    try {
      if (!field.empty() || !may_be_empty) config::check_name(field);
    } catch (const config::Error&) {
      is_valid_ = false;
    }
  }
  template <typename Item, typename Each>
  void list(std::vector<Item>& items, size_t most, Each each) {
    for (size_t left = length(most); left != 0 && is_valid_; --left) each(items.emplace_back());
  }
  void require(bool holds) { is_valid_ &= holds; }

 private:
  uint8_t byte() {
    require(!rest_.empty());
    if (!is_valid_) return 0;
    const auto first = static_cast<uint8_t>(rest_.front());
    rest_ = rest_.subspan(1);
    return first;
  }
  uint64_t varint() {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      const uint8_t next = byte();
      require((shift < 63 || next <= 1) && (shift == 0 || next != 0));
      if (!is_valid_) return 0;
      value |= uint64_t{next & 0x7fU} << shift;
      if (next < 0x80) return value;
    }
  }
  size_t length(size_t most) {
    size_t count = 0;
    number(count, std::min(most, rest_.size()));
    return count;
  }
  Duration nanoseconds(uint64_t most) {
    int64_t count = 0;
    number(count, most);
    return Duration(count);
  }

  wire::Bytes rest_;
  const Cluster& cluster_;
  bool is_valid_ = true;
};

template <typename Given, typename Type>
concept Is = std::same_as<std::remove_const_t<Given>, Type>;

void fields(auto& io, Is<Demand> auto& demand) {
  io.number(demand.slots, kMaxSlots);
  io.number(demand.max_per_host, kMaxSlots);
  io.number(demand.cpus, kMaxDevices);
  io.number(demand.gpus, kMaxDevices);
  io.number(demand.rate_bps, kMaxRateBps);
  io.number(demand.min_rate_bps, kMaxRateBps);
  io.number(demand.memory_bytes);
  io.number(demand.policy, static_cast<uint64_t>(Policy::kFewestFree));
  io.number(demand.weights, static_cast<uint64_t>(Weights::kBoth));
  io.require(demand.slots != 0 && demand.max_per_host != 0);
}

void fields(auto& io, Is<std::vector<Allocation>> auto& allocations) {
  io.list(allocations, kMaxItems, [&](auto& allocation) {
    io.resource(allocation.resource);
    io.number(allocation.amount);
  });
}

void fields(auto& io, Is<std::vector<Reading>> auto& readings) {
  io.list(readings, kMaxItems, [&](auto& reading) {
    io.resource(reading.resource);
    io.number(reading.version, kLatest);
    io.number(reading.free, kLatest);
  });
}

void fields(auto& io, Is<Placement> auto& placement) {
  io.list(placement.shares, kMaxSlots, [&](auto& share) {
    io.agent(share.agent);
    io.number(share.slots, kMaxSlots);
  });
  io.number(placement.rate_bps, kMaxRateBps);
  io.list(placement.aggregators, kMaxSlots, [&](auto& node) { io.node(node); });
}

void fields(auto& io, Is<Bids> auto& bids) {
  io.agent(bids.origin);
  io.number(bids.attempt, kLatest);
  fields(io, bids.demand);
  uint32_t before = Auction::kMaxBid;
  io.list(bids.winners, bids.demand.slots, [&](auto& bid) {
    io.agent(bid.agent);
    io.number(bid.value, before);
    before = bid.value;
  });
  io.number(bids.wants_answer);
}

void fields(auto& io, Is<Readings> auto& readings) { fields(io, readings.items); }

void fields(auto& io, Is<LeaseRequest> auto& request) {
  io.number(request.attempt, kLatest);
  io.number(request.step);
  io.span(request.term);
  io.number(request.job);
  io.name(request.name);
  fields(io, request.allocations);
}

void fields(auto& io, Is<LeaseReply> auto& reply) {
  io.number(reply.attempt, kLatest);
  io.number(reply.step);
  io.number(reply.is_granted);
  io.resource(reply.exhausted, true);
  fields(io, reply.readings);
}

void fields(auto& io, Is<LeaseCheck> auto& check) {
  io.number(check.attempt, kLatest);
  io.number(check.is_revoked);
}

void fields(auto& io, Is<LeaseEnd> auto& end) { io.number(end.attempt, kLatest); }

void fields(auto& io, Is<Submit> auto& spec) {
  io.number(spec.job);
  io.name(spec.name);
  fields(io, spec.demand);
  io.span(spec.term);
  io.require(spec.job != 0);
}

void fields(auto& io, Is<Renew> auto& renew) {
  io.number(renew.job);
  io.number(renew.renewal);
  io.span(renew.term);
}

void fields(auto& io, Is<Release> auto& release) { io.number(release.job); }

void fields(auto& io, Is<List> auto& list) {
  io.name(list.name, true);
  io.number(list.after);
}

void fields(auto& io, Is<Jobs> auto& jobs) {
  io.list(jobs.items, kMaxItems, [&](auto& job) {
    io.number(job.id);
    io.name(job.name, true);
    io.agent(job.origin);
    io.number(job.state, static_cast<uint64_t>(JobView::State::kEnded));
    fields(io, job.demand);
    io.text(job.reason);
    fields(io, job.placement);
    io.span(job.left);
    io.number(job.renewal);
    io.require(job.state != JobView::State::kPlaced || !job.placement.shares.empty());
  });
  io.number(jobs.has_more);
}

void fields(auto& io, Is<Saved> auto& saved) {
  io.list(saved.leases, kMaxItems, [&](auto& lease) {
    io.agent(lease.origin);
    io.number(lease.attempt, kLatest);
    io.number(lease.job);
    io.name(lease.name);
    io.time(lease.until);
    fields(io, lease.allocations);
  });
  io.list(saved.jobs, kMaxJobs, [&](auto& job) {
    fields(io, job.spec);
    io.time(job.submitted);
    io.number(job.is_placed);
    io.number(job.attempt, kLatest);
    fields(io, job.placement);
    fields(io, job.allocations);
    io.time(job.until);
  });
}

template <size_t... Kinds>
Message blank(size_t kind, std::index_sequence<Kinds...>) {
  Message message;
  ((kind == Kinds ? static_cast<void>(message.emplace<Kinds>()) : void()), ...);
  return message;
}

}  // namespace

Buffer encode(const Message& message) {
  Writer writer;
  writer.number(message.index());
  std::visit([&](const auto& each) { fields(writer, each); }, message);
  return std::move(writer.bytes);
}

std::optional<Message> decode(wire::Bytes bytes, const Cluster& cluster) {
  constexpr size_t kKinds = std::variant_size_v<Message>;
  Reader reader(bytes, cluster);
  size_t kind = 0;
  reader.number(kind, kKinds - 1);
  Message message = blank(kind, std::make_index_sequence<kKinds>());
  std::visit([&](auto& each) { fields(reader, each); }, message);
  if (!reader.is_done()) return std::nullopt;
  return message;
}

Buffer encode(const Saved& saved) {
  Writer writer;
  fields(writer, saved);
  return std::move(writer.bytes);
}

std::optional<Saved> decode_saved(wire::Bytes bytes, const Cluster& cluster, AgentId self) {
  Reader reader(bytes, cluster);
  Saved saved;
  fields(reader, saved);
  if (!reader.is_done()) return std::nullopt;
  for (const Lease& lease : saved.leases) {
    for (const Allocation& allocation : lease.allocations) {
      if (cluster.owner(allocation.resource) != self) return std::nullopt;
    }
  }
  return saved;
}

}  // namespace weir::place
