#include "tests/sim/rank.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <utility>

#include "nic/aggregator/planned_tree.hpp"
#include "nic/aggregator/policies.hpp"

namespace weir::sim {
namespace {

constexpr std::byte kPoison{0x5a};

ThreadModel thread_model(const RankModel& rank) {
  return {rank.host, rank.latency, rank.transmit_queue_bytes};
}

}  // namespace

Rank::Rank(Network& network, RankModel model, std::shared_ptr<const Workload> workload,
           Random random)
    : Thread(network, thread_model(model), random.fork(), blocks),
      model_(std::move(model)),
      workload_(std::move(workload)),
      random_(random),
      memory_(workload_->initial_memory(model_.settings.rank)) {
  Thread& own = *this;
  while (threads_.size() + 1 < model_.threads)
    threads_.emplace_back(network, thread_model(model_), random_.fork(), blocks, own, heap);
  network.scheduler().after(model_.start_delay, [this, &network] {
    if (exited_) return;
    host::Settings settings = model_.settings;
    for (host::TreeSettings& tree : settings.trees) tree.nonce = random_.next() | 1;
    for (GroupThread& thread : threads_) settings.remote_groups.push_back(&thread);
    if (settings.rank_trees) open_aggregator(network, *settings.rank_trees);
    session_.emplace(std::move(settings), now());
    wake_by(now());
  });
}

void Rank::open_aggregator(Network& network, host::RankTreeSettings& own) {
  own.each.nonce = random_.next() | 1;
  own.own.host = model_.host;
  own.own.secret = random_.next();
  own.own.address = address_of(model_.host);
  own.own.port = network.unused_port();
  SwitchModel model = model_.aggregator;
  model.policy = host::aggregator_policy(model_.settings.world, own.own);
  model.policy.max_window = model_.aggregator.policy.max_window;
  model.port = own.own.port;
  model.host_refuses = model_.host_refuses;
  model.is_in_rank = true;
  aggregator_.emplace(network, model_.host, std::move(model), random_.fork());
  own.aggregator = this;
}

std::string Rank::install(const wire::Admit& admit, const wire::RankPlan::Aggregator& part) {
  const Heap::Use unlimited(nullptr);
  aggregator_->install(host::installation_of(admit, part));
  return {};
}

void Rank::kill() {
  if (exited_) return;
  killed_ = true;
  exit();
}

void Rank::stop() {
  Thread::stop();
  if (aggregator_) aggregator_->stop();
  for (GroupThread& thread : threads_) thread.stop();
}

void Rank::resume() {
  if (aggregator_) aggregator_->resume();
  for (GroupThread& thread : threads_) thread.resume();
  Thread::resume();
}

void Rank::remap(wire::Ipv4 address, bool old_ones_refuse) {
  if (exited_) return;
  Thread::remap(address, old_ones_refuse);
  for (GroupThread& thread : threads_) thread.remap(address, old_ones_refuse);
}

void Rank::abort(const std::string& reason) {
  if (!session_) return;
  session_->abort(reason, now());
  observe();
  wake_by(now());
}

// It treats a failed allocation as the library does.
void Rank::attempt(const std::function<void()>& work) {
  try {
    const Heap::Use own(&heap);
    work();
  } catch (const std::bad_alloc&) {
    const Heap::Use own(&heap);
    session_->abort(host::kOutOfMemory, now());
  }
}

void Rank::on_burst(std::span<const host::Arrival> burst) {
  if (!session_) return;
  attempt([&] { session_->receive(burst, now()); });
  observe();
}

void Rank::run() {
  if (!session_) return;
  attempt([&] {
    if (std::ranges::any_of(threads_, &GroupThread::take_failure)) throw std::bad_alloc();
    session_->receive({}, now());  // Reads the other threads' reports.
  });
  observe();
  if (session_->has_joined() && !has_failed()) make_calls();
  Time deadline = now() + std::chrono::milliseconds(1);
  attempt([&] { deadline = session_->transmit(*this, now()); });
  observe();
  if (session_->is_closed()) {
    exit();
    return;
  }
  ASSERT_GT(deadline, now()) << "rank " << model_.settings.rank << " would spin";
  wake_by(deadline);
}

void Rank::make_calls() {
  next_call_at_ = std::max(next_call_at_, joined_at_ + model_.first_call_delay);
  while (submitted_ < call_count() && submitted_ - finished_ < model_.depth) {
    if (now() < next_call_at_) {
      wake_by(next_call_at_);
      return;
    }
    if (model_.on_call) model_.on_call(submitted_);
    const Workload::Step& step = workload_->steps()[submitted_];
    const Workload::Buffers& buffers = step.buffers[model_.settings.rank];
    const auto wrong = model_.wrong_calls.find(submitted_);
    host::Operation operation{.call = wrong == model_.wrong_calls.end() ? step.call : wrong->second,
                              .send = memory_.data() + buffers.send,
                              .receive = memory_.data() + buffers.receive};
    if (step.quorum.ranks != 0 && wrong == model_.wrong_calls.end()) {
      operation.quorum = quorum_calls_[submitted_] = std::make_shared<host::QuorumCall>();
      operation.quorum->params = step.quorum;
    }
    uint64_t number = ++submitted_;
    attempt([&] { number = session_->submit(operation, now()); });
    EXPECT_EQ(number, submitted_);
    next_call_at_ = now() + random_.up_to(model_.think);
    observe();
    if (has_failed()) return;
  }
  if (submitted_ == call_count() && model_.leaves) session_->leave();
}

void Rank::observe() {
  if (joined_at_ == kNever && session_->has_joined()) joined_at_ = now();
  for (; finished_ < session_->calls_finished(); ++finished_) {
    workload_->check_output(finished_, model_.settings.rank, memory_);
    if (const auto call = quorum_calls_.extract(finished_); call && model_.on_quorum) {
      const Workload::Step& step = workload_->steps()[finished_];
      model_.on_quorum(
          finished_, call.mapped()->result,
          {&memory_[step.buffers[model_.settings.rank].receive], tensor_bytes(step.call)});
    }
    if (model_.compute) next_call_at_ = now() + model_.compute(finished_ + 1);
    poison_spent_buffers();
    outcome_at_ = now();
  }
  if (session_->has_failed() && !has_failed()) {
    failure_ = session_->failure();
    outcome_at_ = now();
    memory_at_failure_ = memory_;
  }
}

// Whoever reads them from now on gets a wrong result, and a write shows at the exit.
void Rank::poison_spent_buffers() {
  unpoisoned_.resize(memory_.size());
  for (const auto [offset, bytes] : workload_->steps()[finished_].spent) {
    std::copy_n(&memory_[offset], bytes, &unpoisoned_[offset]);
    std::fill_n(&memory_[offset], bytes, kPoison);
  }
}

void Rank::exit() {
  const uint16_t rank = model_.settings.rank;
  if (has_failed()) {
    EXPECT_TRUE(first_difference(memory_, memory_at_failure_) == memory_.size())
        << "rank " << rank << " wrote after it failed";
  } else if (!killed_) {
    EXPECT_EQ(finished_, call_count()) << "rank " << rank << " left early, with no error";
  }
  for (size_t step = 0; step < finished_; ++step) {
    for (const auto [offset, bytes] : workload_->steps()[step].spent) {
      EXPECT_TRUE(first_difference({&memory_[offset], bytes}, Workload::Memory(bytes, kPoison)) ==
                  bytes)
          << "rank " << rank << " wrote to a buffer of call " << step + 1 << " after its end";
      std::copy_n(&unpoisoned_[offset], bytes, &memory_[offset]);
    }
  }
  workload_->check_rest_is_untouched(rank, memory_);
  failovers_ = failovers();
  segments_ = segments();
  exited_ = true;
  if (aggregator_ && !killed_ && random_.chance(0.7)) {
    // A process that just exits says nothing.
    aggregator_->registry().end_all(host::farewell_of(rank), now());
  }
  if (aggregator_) aggregator_->kill();
  end(model_.host_refuses);
  for (GroupThread& thread : threads_) thread.end(model_.host_refuses);
  session_.reset();
}

}  // namespace weir::sim
