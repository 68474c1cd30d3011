// A session's work on epochs and ballots.
#include <algorithm>

#include "nic/protocol/session.hpp"

namespace weir::host {
namespace {

using namespace std::chrono_literals;

// How long the ranks have to meet, before they try on the next tree.
constexpr Duration kFirstPatience = 300ms;
constexpr Duration kLongestPatience = 2s;
constexpr uint32_t kMaxFailovers = 0xffff;

}  // namespace

void Session::watch_trees(Time now) {
  if (!forest_.can_fail_over() || chunk_bytes() == 0 || forest_.is_ending()) return;
  for (size_t index = 0; is_open_ && index < shares().size(); ++index) {
    Tree& tree = forest_.current()->trees[index];
    if (const Channel* dead = tree.find_dead(now)) {
      last_symptom_ = dead->symptom();
      tree.suspect(now);
      fence(now);
    }
  }
  if (is_open_ && !has_its_seats()) fence(now);
  if (is_open_ || now < reopen_at_ || (!has_joined_ && forest_.offer(now) == 0)) return;

  if (epoch_ >> 8 == kMaxFailovers) {
    fail({wire::Cause::kSwitch, "the job has failed over 65535 times, which is the most"}, now);
  } else if (const Tree* next = forest_.tree_after(static_cast<uint8_t>(epoch_), now)) {
    enter_epoch(((epoch_ >> 8) + 1) << 8 | next->label(), now);
  }
}

bool Session::has_its_seats() const {
  for (size_t index = 0; index < shares().size(); ++index) {
    if (shares()[index] != 0 && !plan().trees[index].membership.has_seat()) return false;
  }
  return true;
}

// From here on no result of the old epoch is taken, so what this rank holds stays as it is.
void Session::fence(Time now) {
  forest_.close_channels();
  ballot_.reset();
  backlog_.stop();
  rolling_ = nullptr;
  quorums_.on_new_epoch();
  is_open_ = false;
  reopen_at_ = now;
}

// Meeting again at once would end the same way, and use up an epoch every round trip.
void Session::fence_and_pause(Time now) {
  fence(now);
  reopen_at_ = now + kFirstPatience / 4;
}

void Session::enter_epoch(uint32_t epoch, Time now) {
  // With no plan to offer, its vote would only spoil the job's first ballot.
  if (!has_joined_ && epoch_ == 0 && forest_.offer(now) == 0) return;
  fence(now);
  epoch_ = epoch;
  opening_patience_ = std::clamp(opening_patience_ * 3 / 2, kFirstPatience, kLongestPatience);
  reopen_at_ = now + opening_patience_;
  if (Tree* meeting = forest_.tree_with_label(static_cast<uint8_t>(epoch))) {
    vote(*meeting, 0, now);
    meeting->channels.front().summon_others();
  }
}

void Session::vote(Tree& tree, uint32_t call_number, Time now) {
  ballot_.emplace(forest_.version(), forest_.offer(now, has_joined_ && !is_open_),
                  backlog_.first_lacking());
  if (Plan* plan = forest_.current()) {
    const Balance balance = is_open_ && plan->parts.empty() ? settings_.balance : Balance::kStatic;
    std::ranges::transform(plan->trees, ballot_->trees().begin(),
                           [&](Tree& each) { return each.vote(balance, now); });
  }
  if (!is_open_) clocks_ = {};
  tree.enqueue(ballot_->start(call_number), 0, 1, epoch_, now);
}

// Every rank that gets this outcome does the same with it. One that cannot starts a new epoch.
void Session::count_votes(Time now) {
  const bool opens = !is_open_;
  if (opens) {
    backlog_.restart_from(ballot_->first_lacking());
  } else {
    backlog_.on_ballot();
  }
  const uint32_t version = ballot_->plan();
  if (!forest_.adopt(version, now)) return fence_and_pause(now);
  Plan& plan = *forest_.current();
  for (Tree& tree : plan.trees) {
    for (Channel& channel : tree.channels) channel.forget_done();
  }

  if (opens || ballot_->changes_plan()) reset_shares();
  if (!ballot_->changes_plan()) {
    const size_t meeting = epoch_ % 64;
    balancer_.apply(ballot_->trees(),
                    opens && meeting < plan.trees.size() ? meeting : balancer_.lead());
  }
  if (!opens) last_symptom_.reset();
  ballot_.reset();
  opening_patience_ = {};
  if (!has_joined_) first_epoch_ = epoch_;
  is_open_ = has_joined_ = true;
  if (opens && !has_its_seats()) fence_and_pause(now);
}

void Session::reset_shares() {
  std::vector<uint32_t> planned;
  for (const Tree& tree : plan().trees) planned.push_back(tree.planned_share());
  balancer_.reset(std::move(planned));
}

}  // namespace weir::host
