#include "ctrl/place/replay/trace.hpp"

#include <cmath>

#include "ctrl/config/spelling.hpp"
#include "ctrl/config/text_file.hpp"
#include "ctrl/place/replay/csv.hpp"
#include "dataplane/wire/text.hpp"

namespace weir::place {
namespace {

using config::quote;

enum ColumnId : uint8_t { kRuntime, kWorkers, kCpus, kGpus, kRate, kArrival, kColumns };

struct Column {
  std::string_view name;
  double most;
  bool may_be_empty;
};

constexpr std::array<Column, kColumns> kKnown = {{{"runtime", 1e8, false},
                                                  {"inst_num", 1e6, false},
                                                  {"plan_cpu", 1e8, true},
                                                  {"plan_gpu", 1e8, true},
                                                  {"net_read", 1e6, true},
                                                  {"arrival", 1e10, false}}};
constexpr size_t kMostTitleRows = 100;
constexpr size_t kAbsent = std::string::npos;
constexpr double kPercent = 100;
constexpr double kGigabit = 1e9;

struct Header {
  char separator = ',';
  size_t row = 0;
  std::vector<std::string> cells;
  std::array<size_t, kColumns> places{};
  size_t known = 0;
};

struct Row {
  size_t number = 0;
  std::array<std::string, kColumns> cells;
};

std::string key_of(std::string_view name) {
  std::string key = config::lower(name);
  std::erase_if(key, [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); });
  return key;
}

bool is_missing(const std::string& cell) {
  constexpr std::array<std::string_view, 8> kWords = {"",    "-",    "na",   "n/a",
                                                      "nan", "null", "none", "#n/a"};
  return std::ranges::count(kWords, config::lower(cell)) != 0;
}

// Not a spreadsheet's "#DIV/0!".
bool is_comment(const std::string& cell) { return cell == "#" || cell.starts_with("# "); }

class TraceReader {
 public:
  TraceReader(const std::string& file, std::string_view text) : file_(file), text_(text) {}

  Trace read() {
    find_header();
    read_rows();
    find_decimal_mark();
    Trace trace;
    for (const Row& row : rows_) trace.jobs.push_back(job_in(row));
    for (size_t column = 0; column < kColumns; ++column) {
      const std::vector<size_t>& rows = empty_rows_[column];
      if (rows.empty()) continue;
      trace.notes.push_back(concat(file_, ": ", kKnown[column].name, " is empty in row ", rows[0],
                                   rows.size() > 1 ? concat(" and ", rows.size() - 1, " more") : "",
                                   ", and counts as 0"));
    }
    return trace;
  }

 private:
  [[noreturn]] void fail(size_t row, const std::string& cause) const {
    throw Error(concat(file_, ": row ", row, ": ", cause));
  }

  // It is the row that names the most columns, under whichever separator.
  void find_header() {
    for (const char separator : {',', ';', '\t', '|'}) {
      CsvRows rows(text_, separator);
      for (Header each{separator}; rows.row() < kMostTitleRows && rows.next(each.cells);) {
        each.row = rows.row();
        each.places.fill(kAbsent);
        for (size_t place = 0; place < each.cells.size(); ++place) {
          const size_t column = column_named(each.cells[place]);
          if (column != kColumns && each.places[column] == kAbsent) each.places[column] = place;
        }
        each.known = kColumns - std::ranges::count(each.places, kAbsent);
        if (each.known > header_.known) header_ = each;
      }
    }
    if (header_.known == 0) {
      throw Error(file_ + ": no row names the columns runtime, inst_num, plan_cpu, plan_gpu and " +
                  "net_read");
    }
    for (size_t place = 0; place < header_.cells.size(); ++place) {
      const size_t column = column_named(header_.cells[place]);
      if (column != kColumns && header_.places[column] != place) {
        fail(header_.row, concat("two columns are called ", kKnown[column].name));
      }
    }
    for (size_t column = 0; column < kArrival; ++column) {
      if (header_.places[column] != kAbsent) continue;
      fail(header_.row, concat("no column is called ", kKnown[column].name));
    }
  }

  size_t column_named(const std::string& name) const {
    return std::ranges::find(keys_, key_of(name)) - keys_.begin();
  }

  void read_rows() {
    CsvRows rows(text_, header_.separator);
    for (std::vector<std::string> cells; rows.next(cells);) {
      if (rows.ends_in_quotes()) fail(rows.row(), "a quote is never closed");
      const size_t all = cells.size();
      while (!cells.empty() && cells.back().empty()) cells.pop_back();
      if (rows.row() <= header_.row || cells.empty() || is_comment(cells[0])) continue;
      if (cells.size() > header_.cells.size()) {
        fail(rows.row(),
             concat("it has ", cells.size(), " cells, and the header ", header_.cells.size(),
                    "; a cell with '", header_.separator, "' in it needs quotes"));
      }
      Row row{rows.row()};
      for (size_t column = 0; column < kColumns; ++column) {
        const size_t place = header_.places[column];
        if (place == kAbsent) continue;
        if (place >= all) fail(row.number, concat("it ends before ", kKnown[column].name));
        if (place < cells.size()) row.cells[column] = std::move(cells[place]);
      }
      if (column_named(row.cells[kRuntime]) == kRuntime) continue;  // Files were joined.
      if (rows_.size() == kMaxTraceJobs) {
        fail(row.number, concat("a trace has at most ", kMaxTraceJobs, " jobs"));
      }
      rows_.push_back(std::move(row));
    }
    if (rows_.empty()) fail(header_.row, "no job follows this header");
  }

  // The first cell that only one mark can explain decides for the file.
  void find_decimal_mark() {
    for (const Row& row : rows_) {
      for (const std::string& cell : row.cells) {
        const bool with_point = parse_number(cell, '.').has_value();
        if (with_point == parse_number(cell, ',').has_value()) continue;
        decimal_mark_ = with_point ? '.' : ',';
        deciding_row_ = row.number;
        return;
      }
    }
  }

  double number_in(const Row& row, ColumnId column) {
    const std::string& cell = row.cells[column];
    const std::string_view name = kKnown[column].name;
    if (is_missing(cell)) {
      if (!kKnown[column].may_be_empty) fail(row.number, concat(name, " has no value"));
      empty_rows_[column].push_back(row.number);
      return 0;
    }
    const std::string subject = concat(name, ' ', quote(cell));
    const auto value = parse_number(cell, decimal_mark_);
    const auto otherwise = parse_number(cell, decimal_mark_ == '.' ? ',' : '.');
    if (!value && otherwise) {
      fail(row.number, concat(subject, " has another decimal mark than row ", deciding_row_));
    }
    if (!value) fail(row.number, subject + " is not a number");
    // Between commas, a point is always a decimal point.
    const bool is_plain = header_.separator == ',' && cell.find(',') == std::string::npos;
    if (deciding_row_ == 0 && value != otherwise && !is_plain) {
      fail(row.number, subject + " is ambiguous: give it more or fewer than three decimals, or " +
                           "leave out the mark between thousands");
    }
    if (*value < 0) fail(row.number, subject + " is negative");
    if (*value > kKnown[column].most) {
      fail(row.number, concat(subject, " is more than ", std::llround(kKnown[column].most)));
    }
    return *value;
  }

  TracedJob job_in(const Row& row) {
    TracedJob job{.row = row.number, .runtime_seconds = number_in(row, kRuntime)};
    const double workers = number_in(row, kWorkers);
    if (workers < 1 || workers != std::floor(workers)) {
      fail(row.number, "inst_num " + quote(row.cells[kWorkers]) + " is not a whole number above 0");
    }
    job.demand.slots = static_cast<uint32_t>(workers);
    job.demand.cpus = std::llround(number_in(row, kCpus) * kWholeDevice / kPercent);
    job.demand.gpus = std::llround(number_in(row, kGpus) * kWholeDevice / kPercent);
    job.demand.rate_bps = std::llround(number_in(row, kRate) * kGigabit);
    if (header_.places[kArrival] != kAbsent) job.arrival_seconds = number_in(row, kArrival);
    return job;
  }

  static std::array<std::string, kColumns> known_keys() {
    std::array<std::string, kColumns> keys;
    std::ranges::transform(kKnown, keys.begin(), key_of, &Column::name);
    return keys;
  }

  const std::string& file_;
  std::string_view text_;
  std::array<std::string, kColumns> keys_ = known_keys();
  Header header_;
  std::vector<Row> rows_;
  char decimal_mark_ = '.';
  size_t deciding_row_ = 0;
  std::array<std::vector<size_t>, kColumns> empty_rows_;
};

}  // namespace

Trace parse_trace(const std::string& file, std::string_view text) {
  return TraceReader(file, text).read();
}

Trace load_trace(const std::string& path) {
  return parse_trace(path, config::read_text(path, kMaxTraceBytes));
}

}  // namespace weir::place
