#include "nic/host/stage_setup.hpp"

#include <algorithm>
#include <cstdio>

#include "dataplane/base/text.hpp"
#include "nic/library/regroup.hpp"

namespace weir::host::shm {
namespace {

constexpr Duration kLongestSecondJoin = std::chrono::seconds(30);

// Steps that all ranks take together. Once one has failed anywhere, the rest do nothing.
class Steps {
 public:
  explicit Steps(Communicator& job) : job_(job) {}

  void skip(std::string why) { obstacle_ = std::move(why); }

  template <typename Work>
  void take(Work work) {
    const int32_t nobody = job_.world();
    Votes votes{.first_failed = nobody};
    try {
      if (obstacle_.empty()) work();
    } catch (const std::exception& error) {
      votes.first_failed = job_.rank();
      obstacle_ = error.what();
    }
    auto* const data = reinterpret_cast<std::byte*>(&votes);
    job_.run({{.count = 3, .dtype = wire::Dtype::kI32, .op = wire::Op::kMin}, data, data});
    if (!obstacle_.empty()) return;
    if (votes.oldest != -votes.minus_newest) {
      obstacle_ = fmt::format("the ranks' libraries have its versions {} and {}", votes.oldest,
                              -votes.minus_newest);
    } else if (votes.first_failed != nobody) {
      obstacle_ = fmt::format("rank {} could not set it up", votes.first_failed);
    }
  }

  // Empty if all went well.
  const std::string& obstacle() const { return obstacle_; }

 private:
  // The least of each counts.
  struct Votes {
    int32_t first_failed = 0;
    int32_t oldest = kStageVersion;
    int32_t minus_newest = -kStageVersion;
  };

  Communicator& job_;
  std::string obstacle_;
};

Hosts hosts_of(const Communicator& job) {
  std::vector<uint64_t> ids;
  for (const RosterEntry& entry : job.roster()) ids.push_back(entry.host);
  return {ids, job.rank()};
}

std::shared_ptr<Communicator> join_first_ranks(const Communicator& job, const Hosts& hosts) {
  std::vector<int> members;
  for (uint16_t host = 0; host < hosts.count(); ++host) {
    members.push_back(hosts.ranks_on(host).front());
  }
  // No other job can hold this name, nor can an earlier run of this one.
  const std::string name = fmt::format("{}/hosts-{:08x}", job.settings().job.substr(0, 100),
                                       public_name(job.roster().front().secret, 1) >> 32);
  Setup setup = setup_for_members(job, members, name.c_str(), nullptr);
  setup.settings.quorum = {};
  setup.settings.setup_calls = 0;
  // If one of them cannot join, the others must give up before the waiting ranks time out. Each
  // piece has the timeout of its call.
  setup.settings.timeout = std::min(job.settings().timeout / 2, kLongestSecondJoin);
  return std::make_shared<Communicator>(std::move(setup));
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
  const size_t bytes = Region::bytes_for(Geometry::of(hosts), hosts.members());

  Steps steps(*job);
  if (hosts.most_members() == 1) {
    steps.skip("no two ranks share a host");
  } else if (job->settings().reproducible) {
    steps.skip("the job is reproducible");
  } else if (std::ranges::any_of(roster, &RosterEntry::prefers_switches)) {
    steps.skip("a rank's transport or WEIR_BALANCE keeps the data on the switches");
  }

  std::optional<Inbox> inbox;
  steps.take([&] {
    if (!is_first) inbox.emplace(roster[job->rank()].secret);
  });
  steps.take([&] {
    if (!is_first) return;
    const PrivateDescriptor file = make_shared_file(bytes);
    parts.memory = std::make_unique<Mapping>(file, bytes);
    for (uint16_t member = 1; member < hosts.members(); ++member) {
      Inbox::send(roster[hosts.rank_of(member)].secret, file);
    }
  });
  steps.take([&] {
    if (!is_first) {
      parts.memory = std::make_unique<Mapping>(inbox->receive(), bytes);
    } else if (!hosts.is_single()) {
      parts.first_ranks = join_first_ranks(*job, hosts);
    }
  });
  report(*job, hosts, steps.obstacle());
  return steps.obstacle().empty() ? std::optional(std::move(parts)) : std::nullopt;
}

}  // namespace weir::host::shm
