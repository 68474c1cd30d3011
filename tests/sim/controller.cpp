#include "tests/sim/controller.hpp"

#include <algorithm>
#include <utility>

#include "dataplane/wire/weir/rank_aggregator.hpp"
#include "dataplane/wire/weir/refusal.hpp"

namespace weir::sim {
namespace {

constexpr Duration kTick = std::chrono::milliseconds(100);
constexpr uint32_t kLeaseMs = 10'000;

}  // namespace

Controller::Controller(Network& network, Node node, uint32_t chunk_bytes, Layout first,
                       Random random)
    : network_(network),
      endpoint_(network.bind_any(node, [this](const Datagram& got) { receive(got); })),
      chunk_bytes_(chunk_bytes),
      layout_(std::move(first)),
      random_(random) {
  tick();
}

void Controller::restart() {
  if (!knows_the_job()) return;
  joiners_.clear();
  version_ = 0;
  if (!is_ticking_) tick();
}

void Controller::tick() {
  is_ticking_ = version_ == 0;
  if (!is_ticking_) return;
  rendezvous_.expire(now());
  network_.scheduler().after(kTick, [this] { tick(); });
}

void Controller::receive(const Datagram& datagram) {
  if (is_silent) return;
  const wire::Path path{.remote = datagram.from};
  const uint64_t nonce = wire::nonce_of(datagram.bytes);
  const auto join = wire::parse<wire::Join>(datagram.bytes);
  const auto joiner = joiners_.find(nonce);
  if (wire::parse<wire::Refusal>(datagram.bytes)) return;
  if (wire::parse<wire::Echo>(datagram.bytes))
    return answer_echo(path, 0, datagram.bytes, UINT16_MAX, 0);
  if (joiner != joiners_.end()) joiner->second.path = path;
  if (joiner == joiners_.end()) {
    if (join) rendezvous_.on_join(path, *join, now());
    if (const auto beat = wire::parse<wire::Heartbeat>(datagram.bytes))
      send_message(path, wire::kVersion, wire::Status{.may_leave = beat->leaving, .nonce = nonce});
  } else if (join) {
    admit(nonce);
  } else if (const auto beat = wire::parse<wire::Heartbeat>(datagram.bytes)) {
    const wire::Status status{.may_leave = beat->leaving, .nonce = nonce, .plan = version_};
    send_message(path, wire::kVersion, status);
  } else if (wire::parse<wire::Abort>(datagram.bytes)) {
    send_message(path, wire::kVersion, wire::Status{.may_leave = 1, .nonce = nonce});
  } else if (const auto request = wire::load<wire::PlanPage>(datagram.bytes.data());
             request.plan == version_) {
    wire::PlanPage page = joiner->second.pages.at(request.page);
    page.nonce = nonce;
    page.plan = version_;
    send_message(path, wire::kVersion, page);
  }
}

bool Controller::on_complete(const jobs::PendingJob& pending, Time /*now*/) {
  for (const jobs::JoinRequest* request : pending.confirmed()) {
    joiners_[request->join.nonce] = {request->join.rank, request->path,
                                     request->join.aggregator_port};
    version_ = std::max(version_, request->join.plan);
    reproducible_ = request->join.reproducible != 0;
    asked_lease_ms_ = pending.negotiate().asked_lease_ms;
    admit(request->join.nonce);
  }
  replan(layout_);
  return true;
}

void Controller::on_refusal(const jobs::PendingJob& pending, const wire::Failure& failure,
                            Time /*now*/) {
  pending.to_job(*this, now()).fail(failure, now());
}

void Controller::admit(uint64_t nonce) {
  const wire::Admit message{.nonce = nonce,
                            .params = {.key = 1, .chunk_bytes = chunk_bytes_},
                            .lease_ms = asked_lease_ms_ != 0 ? asked_lease_ms_ : kLeaseMs,
                            .is_from_controller = true};
  send_message(joiners_.at(nonce).path, wire::kVersion, message);
}

void Controller::replan(Layout layout) {
  layout_ = std::move(layout);
  if (joiners_.empty()) return;
  ++version_;
  std::vector<wire::RankPlan> plans(joiners_.size(), {.parts = layout_.parts});
  for (const Layout::Tree& tree : layout_.trees) {
    TreeInstall shared{tree,
                       static_cast<uint16_t>(&tree - layout_.trees.data()),
                       {.job = "planned",
                        .params = {.key = random(),
                                   .first_sequence = 0U - random_.below(1U << random_.below(9)),
                                   .chunk_bytes = chunk_bytes_,
                                   .window = tree.window,
                                   .lanes = tree.lanes,
                                   .reproducible = reproducible_,
                                   .asked_lease_ms = asked_lease_ms_},
                        .ranks = tree.root.ranks()},
                       plans};
    install(shared, tree.root, 0, std::nullopt);
  }
  for (auto& [nonce, joiner] : joiners_)
    joiner.pages = wire::to_pages(plans[joiner.rank], wire::kVersion);
}

void Controller::install(TreeInstall& shared, const Branch& branch, uint16_t first_member,
                         std::optional<jobs::Installation::Parent> parent) {
  jobs::Installation own = shared.common;
  own.memory = branch.memory;
  own.is_elastic = shared.tree.is_elastic && own.memory == aggregate::Memory::kReserved;
  own.part_chunks = branch.part_chunks;
  own.parent = parent;
  for (const Branch& child : branch.children) {
    const auto count = static_cast<uint16_t>(child.ranks().size());
    own.children.push_back({random(), {first_member, count}, !child.is_rank()});
    first_member += count;
  }
  const jobs::Installed installed =
      branch.is_in_rank ? hand_to_rank(shared, branch.rank, own) : branch.aggregator->install(own);
  const wire::Endpoint here = endpoint_of(branch);

  for (uint16_t index = 0; index < static_cast<uint16_t>(own.children.size()); ++index) {
    const Branch& child = branch.children[index];
    const jobs::Installation::Child& entry = own.children[index];
    if (entry.is_aggregator) {
      install(shared, child, entry.members.first,
              {{.endpoint = here, .nonce = entry.nonce, .tree = installed.tree, .child = index}});
      continue;
    }
    const wire::Admit message{.tree = installed.tree,
                              .child = index,
                              .nonce = entry.nonce,
                              .params = own.params,
                              .lease_ms = installed.lease_ms,
                              .member = entry.members.first,
                              .uses_acks = shared.tree.uses_acks};
    shared.plans[child.rank].trees.push_back(
        {message, here.address, here.port, shared.tree.share, shared.tree.root.needs_ranks(),
         branch.is_in_rank ? std::optional(branch.rank) : std::nullopt});
  }
}

jobs::Installed Controller::hand_to_rank(TreeInstall& shared, uint16_t rank,
                                         const jobs::Installation& own) const {
  auto& part = shared.plans[rank].aggregators.emplace_back();
  part = {.tree = shared.index, .ranks = own.ranks};
  for (const jobs::Installation::Child& child : own.children) {
    part.children.push_back({child.nonce, child.members, child.is_aggregator});
  }
  if (const auto& up = own.parent) {
    part.parent = {up->nonce, up->endpoint.address, {}, up->endpoint.port, up->tree, up->child};
  }
  return {.tree = wire::number_in_ranks(version_, shared.index),
          .lease_ms = asked_lease_ms_ != 0 ? asked_lease_ms_ : kLeaseMs};
}

wire::Endpoint Controller::endpoint_of(const Branch& branch) const {
  if (!branch.is_in_rank) return {address_of(branch.aggregator->node()), wire::kDefaultUdpPort};
  const Joiner& host = std::ranges::find_if(joiners_, [&](const auto& entry) {
                         return entry.second.rank == branch.rank;
                       })->second;
  return {address_of(node_of(host.path.remote.address)), host.aggregator_port};
}

void Controller::send(const wire::Path& path, uint16_t /*lane*/, wire::Bytes datagram) {
  network_.send(make_datagram(endpoint_, path.remote, datagram));
}

}  // namespace weir::sim
