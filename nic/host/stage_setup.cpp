#include "nic/host/stage_setup.hpp"

#include <algorithm>
#include <cstdio>
#include <stdexcept>

#include "dataplane/base/text.hpp"
#include "nic/library/regroup.hpp"

namespace weir::host::shm {
namespace {

// The ranks' votes on whether to go on. Once one has failed, the others attempt nothing more.
class Ballot final : public Communicator::Sponsor {
 public:
  explicit Ballot(Communicator& job) : job_(job) {}

  // For a reason that every rank has.
  void skip(std::string why) { obstacle_ = std::move(why); }

  template <typename Work>
  void attempt(Work work) {
    try {
      if (obstacle_.empty()) work();
    } catch (const std::exception& error) {
      if (!obstacle_.empty()) return;
      has_failed_ = true;
      obstacle_ = error.what();
    }
  }

  // Votes until so many have been held.
  void hold(uint32_t votes) {
    while (held_ < votes) vote();
  }

  // Empty if all went well.
  const std::string& obstacle() const { return obstacle_; }

  // No first rank waits in a join for one that could not open its sockets, or has died.
  void before_join() override {
    vote();
    if (!obstacle_.empty()) throw std::runtime_error(obstacle_);
  }
  void while_joining() override { job_.check(); }

 private:
  // The least of each counts.
  struct Vote {
    int32_t first_failed = 0;
    int32_t oldest = kStageVersion;
    int32_t minus_newest = -kStageVersion;
  };

  void vote() {
    const int32_t nobody = job_.world();
    Vote all{.first_failed = has_failed_ ? job_.rank() : nobody};
    auto* const data = reinterpret_cast<std::byte*>(&all);
    // The last vote waits for the first ranks, whose join may take a whole timeout to fail.
    job_.run({.call = {.count = 3, .dtype = wire::Dtype::kI32, .op = wire::Op::kMin},
              .send = data,
              .receive = data,
              .timeout = job_.settings().timeout * (held_ + 1 == kSetupCalls ? 2 : 1)});
    ++held_;
    if (!obstacle_.empty()) return;
    if (all.oldest != -all.minus_newest) {
      obstacle_ = fmt::format("the ranks' libraries have its versions {} and {}", all.oldest,
                              -all.minus_newest);
    } else if (all.first_failed != nobody) {
      obstacle_ = fmt::format("rank {} could not set it up", all.first_failed);
    }
  }

  Communicator& job_;
  uint32_t held_ = 0;
  bool has_failed_ = false;
  std::string obstacle_;
};

Hosts hosts_of(const Communicator& job) {
  std::vector<uint64_t> ids;
  for (const RosterEntry& entry : job.roster()) ids.push_back(entry.host);
  return {ids, job.rank()};
}

size_t shared_bytes(const Hosts& hosts) {
  return Region::bytes_for(Geometry::of(hosts), hosts.members());
}

std::unique_ptr<Mapping> share_memory(const Roster& roster, const Hosts& hosts) {
  const PrivateDescriptor file = make_shared_file("weir-host", shared_bytes(hosts));
  auto memory = std::make_unique<Mapping>(file, shared_bytes(hosts));
  Mapping::populate(memory->start(), Region::control_bytes(Geometry::of(hosts), hosts.members()));
  for (uint16_t member = 1; member < hosts.members(); ++member) {
    Inbox::send(roster[hosts.rank_of(member)].secret, file);
  }
  return memory;
}

Setup setup_of_first_ranks(const Communicator& job, const Hosts& hosts) {
  std::vector<int> members;
  for (uint16_t host = 0; host < hosts.count(); ++host) {
    members.push_back(hosts.ranks_on(host).front());
  }
  // No other job can hold this name, nor can an earlier run of this one.
  const std::string name = fmt::format("{}/hosts-{:08x}", job.settings().job.substr(0, 100),
                                       public_name(job.roster().front().secret, 1) >> 32);
  // WEIR_QUORUM counts the whole job's ranks.
  constexpr weir_quorum kEveryone{.size = sizeof(weir_quorum), .ranks = WEIR_ALL_RANKS};
  const weir_options options{.size = sizeof(weir_options), .quorum = &kEveryone};
  Setup setup = setup_for_members(job, members, name.c_str(), &options);
  setup.settings.setup_calls = 0;
  return setup;
}

void report(const Communicator& job, const Hosts& hosts, const std::string& obstacle) {
  if (!job.setup().debug) return;
  const std::string text =
      !obstacle.empty()
          ? "no shared memory, because " + obstacle
          : fmt::format("shared memory among the {} of host {} of {}",
                        hosts.members() == 1 ? "1 rank" : fmt::format("{} ranks", hosts.members()),
                        hosts.own(), hosts.count());
  std::fprintf(stderr, "weir: rank %u: %s\n", job.rank(), text.c_str());
}

}  // namespace

std::optional<Parts> set_up_stage(const std::shared_ptr<Communicator>& job) {
  const Roster& roster = job->roster();
  if (roster.empty()) return std::nullopt;
  Parts parts{hosts_of(*job), job};
  const Hosts& hosts = parts.hosts;
  const bool is_first = hosts.member() == 0;

  Ballot ballot(*job);
  if (hosts.most_members() == 1) {
    ballot.skip("no two ranks share a host");
  } else if (job->settings().reproducible) {
    ballot.skip("the job is reproducible");
  } else if (std::ranges::any_of(roster, &RosterEntry::prefers_switches)) {
    ballot.skip("a rank's transport or WEIR_BALANCE keeps the data on the switches");
  }

  std::optional<Inbox> inbox;
  if (!is_first) ballot.attempt([&] { inbox.emplace(roster[job->rank()].secret); });
  ballot.hold(1);
  if (is_first) {
    ballot.attempt([&] { parts.memory = share_memory(roster, hosts); });
  }
  if (is_first && !hosts.is_single()) {
    ballot.attempt([&] {
      parts.first_ranks =
          std::make_shared<Communicator>(setup_of_first_ranks(*job, hosts), &ballot);
    });
  }
  ballot.hold(2);
  if (!is_first) {
    ballot.attempt(
        [&] { parts.memory = std::make_unique<Mapping>(inbox->receive(), shared_bytes(hosts)); });
  }
  ballot.hold(kSetupCalls);
  report(*job, hosts, ballot.obstacle());
  return ballot.obstacle().empty() ? std::optional(std::move(parts)) : std::nullopt;
}

}  // namespace weir::host::shm
