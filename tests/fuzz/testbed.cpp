#include "tests/fuzz/testbed.hpp"

#include "ctrl/controller/sizing.hpp"
#include "dataplane/base/secret.hpp"
#include "nic/aggregator/planned_tree.hpp"

namespace weir::fuzz {
namespace {

using namespace std::chrono_literals;
using wire::Collective;

constexpr uint16_t kWorld = 3;
constexpr uint8_t kAllRanks = (1 << kWorld) - 1;
constexpr size_t kMostSteps = 64;
constexpr size_t kMostCalls = 8;
constexpr size_t kMostInARow = 1000;
constexpr Duration kTimeout = 2s;
constexpr std::string_view kSecret = "secret";
constexpr std::array<wire::Endpoint, 3> kServers = {{{{0x0a000001}, wire::kDefaultUdpPort},
                                                     {{0x0a000101}, wire::kDefaultUdpPort},
                                                     {{0x0a000201}, wire::kDefaultUdpPort}}};
constexpr wire::Endpoint kController = kServers[2];
constexpr uint32_t kFirstHost = 0x0a000010;

// Nodes 0 and 1 are the switches, and link N is rank N's.
const config::Fabric& fabric(bool has_token) {
  static const std::string text = R"(version: 1
nodes:
  s0: {role: switch, memory: 1MiB, management: a, address: 10.0.0.1}
  s1: {role: switch, memory: 1MiB, management: b, address: 10.0.1.1}
  h0: {role: host, address: 10.0.0.16}
  h1: {role: host, address: 10.0.0.17}
  h2: {role: host, address: 10.0.0.18}
links: [{ends: [h0, s0]}, {ends: [h1, s0]}, {ends: [h2, s1]}, {ends: [s0, s1]}]
)";
  static const config::Fabric open = config::parse_fabric("/fabric", text);
  static const config::Fabric guarded = [] {
    config::Fabric made = open;
    made.controller.tenants = {{"tenant", std::string(kSecret)}};
    return made;
  }();
  return has_token ? guarded : open;
}

plan::Tree shape_with_root(plan::NodeId root) {
  return {root, {{{2, 0}, {0}}, {{3, 0}, {1}}, {{4, 1}, {2}}, {{1 - root, root}, {3}}}};
}

plan::Tree shape_with_root_in_rank() {
  return {.root = 2,
          .flows = {{{3, 0}, {1}}, {{4, 1}, {2}}, {{1, 0}, {3}}, {{0, 2}, {0}}},
          .in_ranks = {2}};
}

// In the byte that also gives a call's operation and root, both of which it leaves as they are.
constexpr int kEncodingStep = 120;

// The pattern differs between calls and between chunks, and the sum of all ranks' bytes never
// carries. Every second call has some chunks of zeros.
Buffer pattern(size_t size, size_t call, size_t weight) {
  Buffer bytes(size);
  for (size_t at = 0; at < size; ++at) {
    const bool is_zero = call % 2 == 1 && at >= 200 && at < 1400;
    bytes[at] = static_cast<std::byte>(is_zero ? 0 : weight * (1 + (at + call) % 41));
  }
  return bytes;
}

}  // namespace

Testbed::Rank::Rank(host::Settings settings, Wire& wire, const Time& clock)
    : endpoint{{kFirstHost + settings.rank}, 1},
      out(wire),
      present(clock),
      session(with_aggregator(std::move(settings)), clock) {}

host::Settings Testbed::Rank::with_aggregator(host::Settings settings) {
  if (!settings.rank_trees) return settings;
  host::RosterEntry& own = settings.rank_trees->own;
  own = {settings.rank, random_secret(), endpoint.address, wire::kDefaultUdpPort};
  aggregator.emplace(own.address, std::vector<jobs::Tenant>{{"job", own.token()}}, out, present,
                     true);
  settings.rank_trees->aggregator = this;
  return settings;
}

// As SocketAggregator::install does.
std::string Testbed::Rank::install(const wire::Admit& admit,
                                   const wire::RankPlan::Aggregator& part) {
  try {
    aggregator.value().registry().install(host::installation_of(admit, part), present);
    return {};
  } catch (const std::invalid_argument& fault) {
    return fault.what();
  } catch (const std::runtime_error& refusal) {
    return refusal.what();
  }
}

size_t Testbed::Rank::send(const wire::Endpoint& to, std::span<const host::Packet> packets) {
  for (const auto& [head, body, is_input] : packets)
    out.push_back({endpoint, to, Seed().rest(head).rest(body)});
  return packets.size();
}

void Testbed::Rank::make(const Call& made, Time now) {
  const size_t bytes = tensor_bytes(made.call);
  const Collective collective = made.call.collective;
  auto& [input, output] =
      buffers.emplace_back(pattern(bytes * (collective == Collective::kReduceScatter ? kWorld : 1),
                                   buffers.size(), session.settings().rank + 1),
                           Buffer(bytes * (collective == Collective::kAllgather ? kWorld : 1)));
  host::Operation operation{made.call, input.data(), output.data()};
  if (made.has_quorum) {
    operation.quorum = std::make_shared<host::QuorumCall>();
    operation.quorum->params = {.ranks = 2, .max_lag = 2, .grace_us = 1000};
  }
  session.submit(std::move(operation), now);
}

Testbed::Testbed(uint8_t options, bool changes_control)
    : options_(options),
      changes_control_(changes_control),
      state_(fabric((options & kToken) != 0), std::vector<controller::SwitchReport>(5)),
      rank_server_(state_.fabric(),
                   {[this](const wire::Path& path, wire::Bytes bytes) {
                      wire_.push_back({kController, path.remote, Seed().rest(bytes)});
                    },
                    [] {}, require_one_line}) {
  for (size_t index = 0; index < switches_.size(); ++index) inject(kRestart, index);
  for (uint16_t rank = 0; rank < kWorld; ++rank) {
    host::Settings settings{.job = "job",
                            .token = std::string((options & kToken) != 0 ? kSecret : ""),
                            .world = kWorld,
                            .rank = rank,
                            .reproducible = (options & kReproducible) != 0,
                            .timeout = kTimeout};
    const auto join = [&](const wire::Endpoint& server) {
      settings.trees.push_back({server, random_secret(), wire::kMinChunkBytes});
    };
    join((options & kPlanned) != 0 ? kController : kServers[0]);
    if ((options & (kPlanned | kRankTrees | kNoSwitch)) == (kRankTrees | kNoSwitch)) {
      settings.trees[0].role = host::Role::kRendezvous;
    } else if ((options & (kPlanned | kTwoTrees)) == kTwoTrees) {
      join(kServers[1]);
    }
    if ((options & kRankTrees) != 0) {
      settings.rank_trees = {.each = {{}, random_secret(), wire::kMinChunkBytes}};
    }
    ranks_.emplace_back(settings, wire_, now_);
  }
  pass({});
}

void Testbed::form_job() {
  for (Duration span = 1ms; !std::ranges::all_of(ranks_, &Rank::takes_calls); span *= 2) {
    require(span < kTimeout, "the job does not form, though nothing is in its way");
    pass(span);
    deliver_next(kMostInARow);
  }
}

void Testbed::play(Input& script) {
  for (size_t step = 0; step < kMostSteps && !script.empty(); ++step) take_step(script);
}

void Testbed::take_step(Input& script) {
  const auto step = static_cast<Step>(script.below(kSteps));
  const uint8_t choice = script.byte();
  const auto chosen = wire_.empty() ? wire_.end() : wire_.begin() + choice % wire_.size();
  switch (step) {
    case kDeliver:
      return deliver_next(choice % 16 + 1);
    case kSettle:
      return deliver_next(kMostInARow);
    case kLose:
      if (chosen != wire_.end()) wire_.erase(chosen);
      return;
    case kDelay:
      if (chosen != wire_.end()) std::rotate(chosen, chosen + 1, wire_.end());
      return;
    case kChange:
      if (chosen != wire_.end() && may_change(*chosen)) change(*chosen, script);
      return;
    case kReplay:
      if (!history_.empty()) {
        Datagram copy = history_[history_.size() - 1 - choice % history_.size()];
        change(copy, script);
        deliver(copy);
      }
      return;
    case kWait:
      return pass(100us * (1 << choice % 18));
    case kCall:
      call(script);
      return make_calls(choice);
    case kEvent:
      return inject(static_cast<Event>(choice % kEvents), choice / kEvents);
    default:
      return send_as_stranger(choice, script.piece());
  }
}

void Testbed::deliver(const Datagram& datagram) {
  if (may_change(datagram)) history_.push_back(datagram);
  // A copy has no spare capacity, in which ASan would miss a read.
  const Datagram exact = datagram;  // NOLINT(performance-unnecessary-copy-initialization)
  for (size_t index = 0; index < switches_.size(); ++index) {
    if (exact.to.address == kServers[index].address) switches_[index]->receive(exact);
  }
  if (exact.to == kController) rank_server_.receive({.remote = exact.from}, exact.bytes, now_);
  for (Rank& rank : ranks_) {
    if (rank.aggregator && exact.to.address == rank.endpoint.address) {
      rank.aggregator->receive(exact);
    }
    if (exact.to != rank.endpoint) continue;
    rank.session.receive(exact.bytes, exact.marked, now_);
    rank.session.transmit(rank, now_);
  }
}

void Testbed::deliver_next(size_t most) {
  for (; most != 0 && !wire_.empty(); --most) {
    const Datagram next = std::move(wire_.front());
    wire_.pop_front();
    now_ += 1us;
    deliver(next);
  }
}

bool Testbed::may_change(const Datagram& datagram) const {
  return datagram.bytes.size() >= sizeof(wire::Preamble) &&
         is_control(wire::load<wire::Preamble>(datagram.bytes.data()).type) == changes_control_;
}

void Testbed::change(Datagram& datagram, Input& script) {
  enum Edit : uint8_t { kSet, kAdd, kSetWord, kSetFarByte, kResize, kMark, kEdits };
  Buffer& bytes = datagram.bytes;
  const Buffer original = bytes;
  for (uint32_t left = script.below(8); left != 0 && !bytes.empty(); --left) {
    const uint32_t edit = script.below(kEdits);
    const uint8_t place = script.byte();
    const size_t at = (place + (edit == kSetFarByte ? 256 : 0)) % bytes.size();
    if (edit == kMark) {
      datagram.marked = true;
    } else if (edit == kResize) {
      bytes.resize(place + 256 * script.below(3));
    } else if (edit == kSetWord && at / 4 < bytes.size() / 4) {
      wire::store(&bytes[at / 4 * 4], script.take<uint32_t>());
    } else {
      const int base = edit == kAdd ? std::to_integer<int>(bytes[at]) : 0;
      bytes[at] = static_cast<std::byte>(base + script.byte());
    }
  }
  if (auto join = wire::parse<wire::Join>(bytes); join && (options_ & kToken) != 0) {
    if (join->signature[0] != 0) wire::sign(*join, kSecret);
    wire::store(bytes.data(), *join);
  }
  is_forged_ |= bytes != original;
}

void Testbed::add_call(Seed& script, Collective collective, uint8_t count, uint8_t ranks,
                       bool has_quorum, wire::Encoding encoding) {
  const bool is_native = encoding == wire::Encoding::kNative;
  script.bytes(kCall, ranks, has_quorum ? wire::kCollectiveNames.size() : size_t(collective),
               is_native ? wire::Dtype::kI32 : wire::Dtype::kF32, kEncodingStep * int(encoding),
               count);
}

// Makes only calls that libweir's checks of arguments would let through.
void Testbed::call(Input& script) {
  const uint32_t kind = script.below(wire::kCollectiveNames.size() + 1);
  const bool wants_quorum = kind == wire::kCollectiveNames.size();
  wire::Call made{.collective = wants_quorum ? Collective::kAllreduce : Collective(kind),
                  .dtype = static_cast<wire::Dtype>(script.below(wire::kDtypeNames.size()))};
  const uint8_t op_and_root = script.byte();
  const uint8_t count = script.byte();
  if (made.collective != Collective::kBarrier) made.count = uint64_t{count} * 2;
  if (has_root(made.collective)) made.root = op_and_root / 8 % kWorld;
  if (reduces(made.collective))
    made.op = static_cast<wire::Op>(op_and_root % wire::kOpNames.size());
  const auto encoding = static_cast<wire::Encoding>(op_and_root / kEncodingStep);
  if (can_encode(made, encoding)) made.encoding = encoding;
  const bool is_additive =
      made.op == wire::Op::kSum || (made.op == wire::Op::kAvg && is_float(made.dtype));
  if (calls_.size() == kMostCalls) return;
  calls_.push_back({made, wants_quorum && is_additive && (options_ & kReproducible) == 0});
}

void Testbed::make_calls(uint8_t ranks) {
  for (Rank& rank : ranks_) {
    if ((ranks >> rank.session.settings().rank & 1) == 0) continue;
    while (rank.takes_calls() && rank.buffers.size() < calls_.size()) {
      rank.make(calls_[rank.buffers.size()], now_);
    }
    rank.session.transmit(rank, now_);
  }
}

void Testbed::inject(Event event, uint8_t whom) {
  const size_t index = whom % switches_.size();
  const auto rank = [&]() -> Rank& { return *std::next(ranks_.begin(), whom % kWorld); };
  switch (event) {
    case kLeave:
      if (!rank().takes_calls()) return;
      rank().is_leaving = true;
      return rank().session.leave();
    case kAbort:
      return rank().session.fail({wire::Cause::kAborted, "oops"}, now_);
    case kRestart:
      switches_[index].emplace(kServers[index].address, state_.fabric().controller.tenants, wire_,
                               now_);
      return;
    case kNoMemory:
      switches_[index]->has_memory ^= true;
      return;
    case kReplan:
      return reconcile(true);
    case kDrain:
      return switches_[index]->registry().drain();
    default:
      switches_[index]->registry().jobs(now_);
      rank_server_.listing(now_);
  }
}

void Testbed::send_as_stranger(uint8_t whom, Buffer bytes) {
  constexpr wire::Endpoint kSender{{kFirstHost}, 9};
  const size_t before = wire_.size();
  const size_t asked = bytes.size();
  const wire::Endpoint& rank = ranks_.front().endpoint;
  const std::array<wire::Endpoint, 5> receivers = {
      kServers[0], kServers[1], kController, rank, {rank.address, wire::kDefaultUdpPort}};
  const wire::Endpoint to = receivers[whom % receivers.size()];
  is_forged_ = true;
  deliver({kSender, to, std::move(bytes)});
  size_t answered = 0;
  for (const Datagram& answer : std::ranges::subrange(wire_.begin() + before, wire_.end())) {
    if (answer.to == kSender) answered += answer.bytes.size();
  }
  require(answered <= asked, "a stranger got more bytes than it sent");
}

// Switches and the controller tick all along. To a rank, a long span is a pause.
void Testbed::pass(Duration span) {
  const Time end = now_ + span;
  do {
    now_ = std::min(now_ + jobs::kLongestTickGap, end);
    expire_leases();
    rank_server_.expire(now_);
  } while (now_ < end);
  reconcile(false);
  for (Rank& rank : ranks_) rank.session.transmit(rank, now_);
}

void Testbed::expire_leases() {
  for (auto& each : switches_) each->registry().expire(now_);
  for (Rank& rank : ranks_) {
    if (rank.aggregator) rank.aggregator->registry().expire(now_);
  }
}

bool Testbed::install(controller::CompiledTree& tree, const wire::TreeParams& params) {
  for (controller::CompiledTree::Aggregator& each : tree.aggregators) {
    jobs::Installation& installation = each.installation;
    installation.params = params;
    installation.part_chunks = 2;
    if (each.parent) installation.parent->tree = tree.aggregators[*each.parent].installed.tree;
    if (each.rank) continue;  // It gets its part with its plan.
    try {
      each.installed = switches_[each.node]->registry().install(installation, now_);
    } catch (const std::runtime_error&) {
      return false;  // The switch is full or draining.
    }
  }
  return true;
}

// Stands in for the reconciler, whose planners and threads would take most of the time.
void Testbed::reconcile(bool replans) {
  using State = controller::JobStatus::State;
  for (const controller::JobStatus& status : rank_server_.jobs(now_)) {
    if (status.state != (replans ? State::kRunning : State::kWaiting)) continue;
    auto job = std::make_shared<controller::JobInfo>(*status.job);
    job->params.chunk_bytes = wire::kMinChunkBytes;
    job->spec.shares_memory = (options_ & kSharedMemory) != 0 && !job->params.reproducible;
    if (job->spec.workers != std::vector<plan::NodeId>{2, 3, 4}) continue;
    auto made = std::make_shared<controller::Deployment>(
        controller::Deployment{job, deployment_ ? deployment_->version + 1 : 1});
    for (plan::NodeId root = (options_ & kTwoTrees) != 0 ? 0 : 1; root < 2; ++root) {
      wire::TreeParams params = job->params;
      params.key = random_secret();
      params.first_sequence = static_cast<uint32_t>(random_secret());
      params.window = 4;
      params.lanes = TestSwitch::kLanes;
      const bool is_in_rank = made->trees.empty() && !job->aggregator_ports.empty();
      controller::CompiledTree& tree = made->trees.emplace_back(
          compile_tree(*job,
                       {.shape = is_in_rank ? shape_with_root_in_rank() : shape_with_root(root),
                        .params = params,
                        .uses_acks = (options_ & kAcks) != 0 && !job->params.reproducible,
                        .number_in_ranks = wire::number_in_ranks(made->version, 0)},
                       state_));
      choose_memory(*job, tree);
      if (!install(tree, params)) return;
    }
    deployment_ = made;
    rank_server_.offer(status.id, made, now_);
  }
}

bool Testbed::finish() {
  const auto is_done = [&](const Rank& rank) {
    return rank.session.has_failed() ||
           (rank.session.has_joined() &&
            (rank.is_leaving || rank.buffers.size() == calls_.size()) &&
            rank.session.calls_finished() >= rank.buffers.size());
  };
  const Time limit = now_ + 60 * kTimeout;
  for (Duration span = 1ms; !std::ranges::all_of(ranks_, is_done);) {
    require(now_ < limit, "a call hangs");
    pass(span = std::min<Duration>(4 * span, 2 * wire::kHeartbeatInterval));
    make_calls(kAllRanks);
    deliver_next(kMostInARow);
  }

  bool has_finished = false;
  for (const Rank& rank : ranks_) {
    if (!is_forged_) check_sums(rank);
    has_finished |= rank.session.calls_finished() != 0;
  }
  for (const Time end = now_ + 3 * jobs::Policy{}.lease; now_ < end;) {
    now_ += jobs::kLongestTickGap;
    expire_leases();
  }
  for (const auto& each : switches_) each->require_empty();
  for (const Rank& rank : ranks_) {
    if (rank.aggregator) rank.aggregator->require_empty();
  }
  return has_finished;
}

// Loss, delay and repeats alone never change a result.
void Testbed::check_sums(const Rank& rank) const {
  const size_t finished = std::min<size_t>(rank.session.calls_finished(), rank.buffers.size());
  for (size_t number = 0; number < finished; ++number) {
    const auto& [made, has_quorum] = calls_[number];
    if (made.collective != Collective::kAllreduce || made.op != wire::Op::kSum ||
        is_float(made.dtype) || has_quorum) {
      continue;
    }
    const Buffer& sum = rank.buffers[number].second;
    require(sum == pattern(sum.size(), number, 1 + 2 + 3), "a sum is wrong");
  }
}

}  // namespace weir::fuzz
