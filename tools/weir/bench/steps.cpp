#include "tools/weir/bench/steps.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>
#include <utility>

#include "dataplane/base/time.hpp"

namespace weir::bench {
namespace {

double per_second(double count, Duration span) {
  return span.count() == 0 ? 0 : count / std::chrono::duration<double>(span).count();
}

// Every input holds the same small integers, starting with 1. A result is therefore an exact
// multiple of the input, and its first element is the number of inputs in the sum.
class Run {
 public:
  Run(const Comm& comm, const Training& training, size_t count)
      : comm_(comm), training_(training), input_(count), result_(count) {
    for (size_t index = 0; index < count; ++index)
      input_[index] = static_cast<float>(index % 13 + 1);
  }

  weir_turnout step(uint64_t index) {
    const bool computes = pending_inputs_ == 0;
    if (computes) {
      const auto done_at = Clock::now() + training_.compute.of(comm_.rank(), index);
      check_last();  // Checking counts as part of the compute time.
      std::this_thread::sleep_until(done_at);
      ++inputs_;
    }
    return call(computes, 0);
  }

  uint64_t inputs() const { return inputs_; }

  // Flushes, and counts this rank's wrong values.
  uint64_t finish() {
    if (training_.has_quorum) call(false, WEIR_ALL_RANKS);
    check_last();
    std::vector<int64_t> all(counted_.size() * comm_.size());
    comm_.allgather(counted_.data(), all.data(), counted_.size());
    for (size_t at = 0; at < all.size(); ++at)
      seen_[at % seen_.size()] -= static_cast<double>(all[at]);
    return wrong_ + std::ranges::count_if(seen_, [](double rest) { return rest != 0; });
  }

 private:
  weir_turnout call(bool has_input, int ranks) {
    check_last();
    weir_turnout turnout{.contributors = comm_.size(), .counted = 1, .quorum = comm_.size()};
    if (training_.has_quorum) {
      const weir_quorum quorum{.size = sizeof quorum, .ranks = ranks};
      turnout = comm_.allreduce_quorum(has_input ? input_.data() : nullptr, result_.data(),
                                       result_.size(), WEIR_SUM, &quorum);
    } else {
      comm_.allreduce(input_.data(), result_.data(), result_.size());
    }
    pending_inputs_ += has_input ? 1 : 0;
    counted_.push_back(turnout.counted != 0 ? std::exchange(pending_inputs_, 0) : 0);
    return turnout;
  }

  void check_last() {
    if (seen_.size() == counted_.size()) return;
    const float multiple = result_.front();
    seen_.push_back(multiple);
    for (size_t at = 0; at < result_.size(); ++at)
      wrong_ += result_[at] != multiple * input_[at] ? 1 : 0;
    std::ranges::fill(result_, -1.0F);
  }

  const Comm& comm_;
  const Training& training_;
  std::vector<float> input_;
  std::vector<float> result_;
  std::vector<int64_t> counted_;  // For each call, how many of this rank's inputs it took.
  std::vector<double> seen_;      // For each call, how many inputs its result held.
  int64_t pending_inputs_ = 0;
  uint64_t inputs_ = 0;
  uint64_t wrong_ = 0;
};

}  // namespace

StepRow train(const Comm& comm, const Training& training, uint64_t bytes) {
  const size_t count = std::max<size_t>(bytes / sizeof(float), 1);
  const auto steps = static_cast<uint64_t>(training.steps);
  Run run(comm, training, count);
  for (int64_t index = 0; index < training.warmups; ++index) run.step(index);
  comm.barrier();

  StepRow row{.bytes = count * sizeof(float)};
  int least_quorum = comm.size();
  const uint64_t untimed_inputs = run.inputs();
  const auto start = Clock::now();
  for (uint64_t index = 0; index < steps; ++index) {
    const weir_turnout turnout = run.step(index);
    row.contributors += turnout.contributors / static_cast<double>(steps);
    row.quorum += turnout.quorum / static_cast<double>(steps);
    least_quorum = std::min(least_quorum, turnout.quorum);
  }
  const Duration spent = Clock::now() - start;

  const uint64_t wrong = run.finish();
  const std::array<int64_t, 3> own = {spent.count(),
                                      static_cast<int64_t>(run.inputs() - untimed_inputs),
                                      static_cast<int64_t>(wrong)};
  std::vector<int64_t> all(own.size() * comm.size());
  comm.allgather(own.data(), all.data(), own.size());
  Duration longest{};
  double inputs = 0;
  for (size_t at = 0; at < all.size(); at += own.size()) {
    longest = std::max(longest, Duration(all[at]));
    inputs += static_cast<double>(all[at + 1]);
    row.wrong += all[at + 2];
  }
  row.wrong = std::max(row.wrong, wrong);
  row.steps_per_second = per_second(training.steps, longest);
  row.inputs_per_second = per_second(inputs, longest);
  row.waiting_steps_per_second =
      per_second(training.steps, training.compute.total(steps, comm.size(), comm.size()));
  row.best_steps_per_second =
      per_second(training.steps, training.compute.total(steps, least_quorum, comm.size()));
  return row;
}

}  // namespace weir::bench
