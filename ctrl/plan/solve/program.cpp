#include "ctrl/plan/solve/program.hpp"
#include "dataplane/base/time.hpp"

#include <CbcModel.hpp>
#include <CbcStrategy.hpp>
#include <ClpEventHandler.hpp>
#include <ClpSimplex.hpp>
#include <OsiClpSolverInterface.hpp>
#include <algorithm>
#include <chrono>

namespace weir::plan {
namespace {

constexpr double kTolerance = 1e-9;

double finite(double limit) { return std::clamp(limit, -COIN_DBL_MAX, COIN_DBL_MAX); }

// Rows or columns, as Clp takes them.
struct Packed {
  template <typename Line>
  explicit Packed(const std::vector<Line>& lines) {
    for (const Line& line : lines) {
      lower.push_back(finite(line.lower));
      upper.push_back(finite(line.upper));
      cost.push_back(line.cost);
      for (const auto& [index, factor] : line.terms) {
        indexes.push_back(index);
        factors.push_back(factor);
      }
      starts.push_back(static_cast<CoinBigIndex>(indexes.size()));
    }
  }

  std::vector<double> lower, upper, cost, factors;
  std::vector<CoinBigIndex> starts{0};
  std::vector<int> indexes;
};

// Cbc looks at its clock only between linear programs, and one of those can take minutes.
class DeadlineHandler : public ClpEventHandler {
 public:
  explicit DeadlineHandler(Clock::time_point deadline) : deadline_(deadline) {}
  int event(Event which) override {
    return which == endOfIteration && Clock::now() > deadline_ ? 0 : -1;
  }
  ClpEventHandler* clone() const override { return new DeadlineHandler(*this); }

 private:
  Clock::time_point deadline_;
};

}  // namespace

Program::Program() : model_(std::make_unique<ClpSimplex>()) {
  model_->setLogLevel(0);
  model_->setPrimalTolerance(kTolerance);
  model_->setDualTolerance(kTolerance);
  model_->scaling(0);  // Callers keep their numbers near 1, and the tolerances must hold unscaled.
  model_->setPerturbation(50);
}

Program::~Program() = default;

int Program::add_row(double lower, double upper, const Terms& columns) {
  const int row = model_->numberRows() + static_cast<int>(new_rows_.size());
  Line& line = new_rows_.emplace_back(Line{lower, upper, 0, {}});
  for (const Term& term : columns) {
    const int pending = term.index - model_->numberColumns();
    if (pending < 0) {
      line.terms.push_back(term);
    } else {
      new_columns_[pending].terms.push_back({row, term.factor});
    }
  }
  return row;
}

int Program::add_column(double lower, double upper, double cost, const Terms& rows) {
  new_columns_.push_back({lower, upper, cost, rows});
  return model_->numberColumns() + static_cast<int>(new_columns_.size()) - 1;
}

int Program::add_binary(double cost, const Terms& rows) {
  return binaries_.emplace_back(add_column(0, 1, cost, rows));
}

void Program::set_range(int column, double lower, double upper) {
  flush();
  model_->setColumnBounds(column, finite(lower), finite(upper));
}

void Program::set_cost(int column, double cost) {
  flush();
  model_->setObjectiveCoefficient(column, cost);
}

void Program::flush() {
  if (!new_rows_.empty()) {
    const Packed rows(new_rows_);
    model_->addRows(static_cast<int>(new_rows_.size()), rows.lower.data(), rows.upper.data(),
                    rows.starts.data(), rows.indexes.data(), rows.factors.data());
    new_rows_.clear();
  }
  if (!new_columns_.empty()) {
    const Packed columns(new_columns_);
    model_->addColumns(static_cast<int>(new_columns_.size()), columns.lower.data(),
                       columns.upper.data(), columns.cost.data(), columns.starts.data(),
                       columns.indexes.data(), columns.factors.data());
    new_columns_.clear();
  }
}

bool Program::solve(Simplex simplex, double most_work) {
  flush();
  const double step_work = 15.0 * model_->numberRows() + 5.0 * model_->getNumElements() + 1000;
  model_->setMaximumIterations(static_cast<int>(std::clamp(most_work / step_work, 1.0, 1e9)));
  if (simplex == Simplex::kPrimal) {
    model_->primal();
  } else {
    model_->dual();
  }
  constexpr double kStepsToStart = 20;
  work_ += step_work * (model_->numberIterations() + kStepsToStart);
  return model_->isProvenOptimal();
}

double Program::cost() const { return model_->objectiveValue(); }
double Program::value(int column) const { return model_->primalColumnSolution()[column]; }
double Program::dual(int row) const { return model_->dualRowSolution()[row]; }

Program::IntegerResult Program::solve_integer(double seconds, double cutoff) {
  flush();
  const auto start = Clock::now();
  // Cbc reads an interrupted linear program as infeasible, so its own limit must expire first.
  constexpr double kGraceSeconds = 1;
  const auto deadline = start + std::chrono::duration_cast<Clock::duration>(
                                    std::chrono::duration<double>(seconds + kGraceSeconds));
  ClpSimplex relaxed(*model_);
  const DeadlineHandler handler(deadline);
  relaxed.passInEventHandler(&handler);
  relaxed.setMaximumIterations(std::numeric_limits<int>::max());
  relaxed.setPrimalTolerance(1e-7);
  relaxed.setDualTolerance(1e-7);
  relaxed.dual();
  if (!relaxed.isProvenOptimal()) return {};
  IntegerResult result{.bound = std::min(relaxed.objectiveValue(), cutoff)};
  if (result.bound == cutoff) return result;

  OsiClpSolverInterface solver(&relaxed);
  solver.messageHandler()->setLogLevel(0);
  ClpSolve without_signals;
  without_signals.setSpecialOption(2, 1);
  solver.setSolveOptions(without_signals);
  solver.setInteger(binaries_.data(), static_cast<int>(binaries_.size()));
  CbcModel search(solver);
  search.setLogLevel(0);
  CbcStrategyDefault strategy;
  search.setStrategy(strategy);
  search.setUseElapsedTime(true);
  search.setMaximumSeconds(seconds - std::chrono::duration<double>(Clock::now() - start).count());
  search.setCutoffIncrement(1e-7);
  if (cutoff < kInfinity) search.setCutoff(cutoff);
  search.branchAndBound();

  if (const double* best = search.bestSolution()) {
    result.values.assign(best, best + model_->numberColumns());
  }
  if (Clock::now() < deadline) {
    const double best = result.values.empty() ? cutoff : search.getObjValue();
    const double proved = search.status() == 0 ? best : search.getBestPossibleObjValue();
    result.bound = std::max(result.bound, std::min(proved, best));
  }
  return result;
}

}  // namespace weir::plan
