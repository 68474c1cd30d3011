#include "tests/sim/controller.hpp"

#include <utility>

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

void Controller::tick() {
  if (version_ != 0) return;
  lobby_.expire(now());
  network_.scheduler().after(kTick, [this] { tick(); });
}

void Controller::receive(const Datagram& datagram) {
  if (is_silent) return;
  const wire::Path path{.remote = datagram.from};
  const uint64_t nonce = wire::load<wire::Echo>(datagram.bytes.data()).nonce;
  const auto join = wire::parse<wire::Join>(datagram.bytes);
  const auto seat = seats_.find(nonce);
  if (seat == seats_.end()) {
    if (join) lobby_.on_join(path, *join, now());
  } else if (join) {
    admit(nonce);
  } else if (const auto beat = wire::parse<wire::Heartbeat>(datagram.bytes)) {
    const wire::Status status{.may_leave = beat->leaving, .nonce = nonce, .plan = version_};
    send_control(path, wire::bytes_of(status));
  } else if (wire::parse<wire::Abort>(datagram.bytes)) {
    send_control(path, wire::bytes_of(wire::Status{.may_leave = 1, .nonce = nonce}));
  } else if (const auto request = wire::load<wire::PlanPage>(datagram.bytes.data());
             request.plan == version_) {
    wire::PlanPage page = seat->second.pages.at(request.page);
    page.nonce = nonce;
    page.plan = version_;
    send_control(path, wire::bytes_of(page));
  }
}

bool Controller::on_complete(const jobs::JobName& /*name*/, const jobs::Gathering& gathering,
                             Time /*now*/) {
  for (const jobs::Claim* claim : gathering.confirmed()) {
    seats_[claim->join.nonce] = {claim->join.rank, claim->path};
    reproducible_ = claim->join.reproducible != 0;
    admit(claim->join.nonce);
  }
  replan(layout_);
  return true;
}

void Controller::on_refusal(const jobs::JobName& /*name*/, const jobs::Gathering& gathering,
                            const wire::Failure& failure, Time /*now*/) {
  for (const jobs::Claim* claim : gathering.confirmed()) {
    send_control(claim->path, wire::bytes_of(wire::abort_for(claim->join.nonce, failure)));
  }
}

void Controller::admit(uint64_t nonce) {
  const wire::Admit terms{.nonce = nonce,
                          .params = {.key = 1, .chunk_bytes = chunk_bytes_},
                          .lease_ms = kLeaseMs,
                          .is_from_controller = true};
  send_control(seats_.at(nonce).path, wire::encode(terms, wire::kVersion).bytes());
}

void Controller::replan(Layout layout) {
  layout_ = std::move(layout);
  if (seats_.empty()) return;
  ++version_;
  std::vector<wire::RankPlan> plans(seats_.size(), {.parts = layout_.parts});
  for (const Layout::Tree& tree : layout_.trees) {
    Planting planting{tree,
                      {.job = "planned",
                       .params = {.key = random(),
                                  .first_sequence = 0U - random_.below(1U << random_.below(9)),
                                  .chunk_bytes = chunk_bytes_,
                                  .window = tree.window,
                                  .lanes = tree.lanes,
                                  .reproducible = reproducible_},
                       .ranks = tree.root.ranks()},
                      plans};
    install(planting, tree.root, 0, std::nullopt);
  }
  for (auto& [nonce, seat] : seats_) seat.pages = wire::to_pages(plans[seat.rank], wire::kVersion);
}

void Controller::install(Planting& planting, const Branch& branch, uint16_t first_member,
                         std::optional<jobs::Installation::Parent> parent) {
  jobs::Installation own = planting.common;
  own.memory = branch.memory;
  own.part_chunks = branch.part_chunks;
  own.parent = parent;
  for (const Branch& child : branch.children) {
    const auto count = static_cast<uint16_t>(child.ranks().size());
    own.children.push_back({random(), {first_member, count}, !child.is_rank()});
    first_member += count;
  }
  const jobs::Installed installed = branch.aggregator->install(own);
  const wire::Endpoint here{address_of(branch.aggregator->node()), wire::kDefaultUdpPort};

  for (uint16_t index = 0; index < static_cast<uint16_t>(own.children.size()); ++index) {
    const Branch& child = branch.children[index];
    const jobs::Installation::Child& seat = own.children[index];
    if (seat.is_aggregator) {
      install(planting, child, seat.members.first,
              {{.endpoint = here, .nonce = seat.nonce, .tree = installed.tree, .child = index}});
      continue;
    }
    const wire::Admit terms{.tree = installed.tree,
                            .child = index,
                            .nonce = seat.nonce,
                            .params = own.params,
                            .lease_ms = installed.lease_ms,
                            .member = seat.members.first,
                            .uses_acks = planting.tree.uses_acks};
    planting.plans[child.rank].trees.push_back(
        {terms, here.address, here.port, planting.tree.share});
  }
}

void Controller::send_control(const wire::Path& path, wire::Bytes datagram) {
  network_.send({endpoint_, path.remote, {datagram.begin(), datagram.end()}});
}

}  // namespace weir::sim
