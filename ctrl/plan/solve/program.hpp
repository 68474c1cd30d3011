// A linear or integer program to minimise, on Clp and Cbc. It can grow between solves.
#pragma once

#include <limits>
#include <memory>
#include <vector>

class ClpSimplex;

namespace weir::plan {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Program {
 public:
  struct Term {
    int index;  // A column's index within a row, or a row's within a column.
    double factor;
  };
  using Terms = std::vector<Term>;

  struct IntegerResult {
    std::vector<double> values;  // Empty if nothing below the cutoff was found.
    double bound = -kInfinity;   // No solution costs less.
  };

  Program();
  ~Program();

  int add_row(double lower, double upper, const Terms& columns = {});
  int add_column(double lower, double upper, double cost, const Terms& rows = {});
  int add_binary(double cost, const Terms& rows = {});
  void set_range(int column, double lower, double upper);
  void set_cost(int column, double cost);

  // The primal method suits new columns and costs; the dual, new rows and narrower ranges.
  enum class Simplex { kPrimal, kDual };
  // Starts from the last basis, and takes binaries as fractions. True if it found the optimum.
  bool solve(Simplex simplex, double most_work = kInfinity);
  double cost() const;
  double value(int column) const;
  double dual(int row) const;  // How the cost changes with the row's limit.
  // The estimated nanoseconds of all solves. It is derived from step counts, so it is reproducible.
  double work() const { return work_; }

  IntegerResult solve_integer(double seconds, double cutoff = kInfinity);

 private:
  struct Line {
    double lower, upper, cost;
    Terms terms;
  };

  void flush();

  std::unique_ptr<ClpSimplex> model_;
  std::vector<Line> new_rows_, new_columns_;
  std::vector<int> binaries_;
  double work_ = 0;
};

}  // namespace weir::plan
