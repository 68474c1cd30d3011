#include "ctrl/config/units.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>

#include "ctrl/config/spelling.hpp"
#include "dataplane/base/text.hpp"

namespace weir::config {
namespace {

struct Unit {
  std::string_view name;
  uint64_t factor;
};

constexpr uint64_t kSecond = 1'000'000'000;
constexpr long double kMaxQuantity = 4e18L;
// "rate: 10000" means megabits to ethtool and bits to tc, so small bare numbers are refused.
constexpr uint64_t kMinBareRate = 1'000'000;

// The units that are printed, in the order of preference.
constexpr auto kSizes = std::to_array<Unit>({{"TiB", 1ULL << 40},
                                             {"TB", 1'000'000'000'000},
                                             {"GiB", 1 << 30},
                                             {"GB", 1'000'000'000},
                                             {"MiB", 1 << 20},
                                             {"MB", 1'000'000},
                                             {"KiB", 1 << 10},
                                             {"kB", 1000},
                                             {"B", 1}});
constexpr auto kRates = std::to_array<Unit>({{"Tbit", 1'000'000'000'000},
                                             {"Gbit", 1'000'000'000},
                                             {"Mbit", 1'000'000},
                                             {"kbit", 1000},
                                             {"bit", 1}});
constexpr auto kDurations = std::to_array<Unit>({{"h", 3600 * kSecond},
                                                 {"min", 60 * kSecond},
                                                 {"s", kSecond},
                                                 {"ms", 1'000'000},
                                                 {"us", 1000},
                                                 {"ns", 1}});
constexpr auto kDurationWords = std::to_array<Unit>({{"hour", 3600 * kSecond},
                                                     {"hr", 3600 * kSecond},
                                                     {"minute", 60 * kSecond},
                                                     {"min", 60 * kSecond},
                                                     {"m", 60 * kSecond},
                                                     {"second", kSecond},
                                                     {"sec", kSecond},
                                                     {"", kSecond},
                                                     {"millisecond", 1'000'000},
                                                     {"msec", 1'000'000},
                                                     {"microsecond", 1000},
                                                     {"usec", 1000},
                                                     {"\u00b5", 1000},
                                                     {"\u03bc", 1000}});

struct Quantity {
  long double number = 0;
  std::string unit;
};

std::string without(std::string_view text, std::initializer_list<std::string_view> parts) {
  std::string result;
  while (!text.empty()) {
    const auto* part = std::ranges::find_if(parts, [&](auto p) { return text.starts_with(p); });
    if (part == parts.end()) result += text[0];
    text.remove_prefix(part == parts.end() ? 1 : part->size());
  }
  return result;
}

// `what` completes "... is not", and has an example.
Quantity split(std::string_view text, std::string_view what) {
  const std::string plain = without(text, {"_"});
  const char* begin = plain.data() + std::min(plain.find_first_not_of(" +"), plain.size());
  const char* end = plain.data() + plain.size();
  Quantity quantity;
  const auto [stop, error] = std::from_chars(begin, end, quantity.number);
  if (error != std::errc{} || !std::isfinite(quantity.number)) {
    throw Error(fmt::format("{} is not {}", quote(text), what));
  }
  if (quantity.number < 0) throw Error(quote(text) + " is negative");
  // Text pasted from a document has no-break spaces before its units.
  quantity.unit = without(std::string_view(stop, end), {" ", "\t", "\u00a0", "\u202f"});
  if (quantity.unit.find_first_of(",.'0123456789") == 0) {
    throw Error(quote(text) + " is ambiguous: write one number, with '.' as its decimal point " +
                "and nothing but '_' between its digits");
  }
  return quantity;
}

std::optional<uint64_t> find_factor(std::string_view unit, std::span<const Unit> units) {
  for (const Unit& known : units) {
    if (lower(known.name) == unit) return known.factor;
  }
  return std::nullopt;
}

Error unknown_unit(std::string_view text, std::string_view unit, std::span<const Unit> units) {
  std::vector<std::string_view> names;
  for (const Unit& known : units) names.push_back(known.name);
  return Error{
      fmt::format("unknown unit {} in {}{}", quote(unit), quote(text), suggest(unit, names))};
}

uint64_t scale(std::string_view text, long double number, uint64_t factor) {
  const long double value = std::round(number * static_cast<long double>(factor));
  if (value > kMaxQuantity) throw Error(quote(text) + " is too large");
  // Refuse a small amount that rounds to 0, because 0 often means "none" or "no limit".
  if (value == 0 && number != 0) throw Error(quote(text) + " is too small");
  return static_cast<uint64_t>(value);
}

bool remove_suffix(std::string& text, std::initializer_list<std::string_view> suffixes) {
  const auto* found = std::ranges::find_if(suffixes, [&](auto s) { return text.ends_with(s); });
  if (found == suffixes.end()) return false;
  text.resize(text.size() - found->size());
  return true;
}

std::string format(uint64_t value, std::span<const Unit> units) {
  if (value == 0) return "0";
  const auto unit = std::ranges::find_if(units, [&](Unit u) { return value % u.factor == 0; });
  return fmt::format("{}{}", value / unit->factor, unit->name);
}

}  // namespace

uint64_t parse_bytes(std::string_view text) {
  const Quantity quantity = split(text, "a size, such as 64MiB");
  std::string prefix = lower(quantity.unit);
  const bool spelled = remove_suffix(prefix, {"bytes", "byte", "b"});
  const auto factor = find_factor(prefix + (!spelled && prefix.size() == 1 ? "ib" : "b"), kSizes);
  if (!factor) throw unknown_unit(text, quantity.unit, kSizes);
  return scale(text, quantity.number, *factor);
}

uint64_t parse_rate(std::string_view text) {
  const Quantity quantity = split(text, "a rate, such as 100Gbit");
  if (quantity.unit.empty() && quantity.number != 0 && quantity.number < kMinBareRate) {
    throw Error(fmt::format("{} needs a unit, such as Mbit or Gbit", quote(text)));
  }
  std::string prefix = lower(quantity.unit);
  remove_suffix(prefix, {"/second", "/sec", "/s", "ps"});
  bool in_bytes = remove_suffix(prefix, {"bytes", "byte"});
  if (!in_bytes && !remove_suffix(prefix, {"bits", "bit", "be"}) && remove_suffix(prefix, {"b"})) {
    in_bytes = quantity.unit[prefix.size()] == 'B';
    // In an all-capitals unit such as GBPS, the B may mean bits or bytes.
    if (in_bytes && quantity.unit.find('s') == std::string::npos) {
      throw Error(quote(text) + " could be bits or bytes: write the unit like Gbit or GB/s");
    }
  }
  const auto factor = prefix.ends_with('i') ? find_factor(prefix + "b", kSizes)
                                            : find_factor(prefix + "bit", kRates);
  if (!factor) throw unknown_unit(text, quantity.unit, kRates);
  return scale(text, quantity.number, *factor * (in_bytes ? 8 : 1));
}

Duration parse_duration(std::string_view text) {
  const Quantity quantity = split(text, "a duration, such as 10s");
  std::string unit = lower(quantity.unit);
  auto factor = find_factor(unit, kDurations);
  remove_suffix(unit, {"s"});
  if (!factor) factor = find_factor(unit, kDurationWords);
  if (!factor) throw unknown_unit(text, quantity.unit, kDurations);
  return Duration(scale(text, quantity.number, *factor));
}

double parse_probability(std::string_view text) {
  constexpr std::string_view kWhat = "a probability: write 0 to 1, or 0% to 100%";
  const Quantity quantity = split(text, kWhat);
  const bool percent = quantity.unit == "%";
  const long double value = quantity.number / (percent ? 100 : 1);
  if (value > 1 || (!percent && !quantity.unit.empty())) {
    throw Error(fmt::format("{} is not {}", quote(text), kWhat));
  }
  return static_cast<double>(value);
}

uint64_t parse_integer(std::string_view text, uint64_t min, uint64_t max) {
  const std::string what = fmt::format("a whole number from {} to {}", min, max);
  // long double holds every 64-bit integer on x86-64 and AArch64.
  Quantity quantity = split(text, what);
  if (const std::string unit = lower(quantity.unit);
      quantity.number == 0 && unit.starts_with('x')) {
    uint64_t value = 0;
    const char* end = unit.data() + unit.size();
    const auto [stop, error] = std::from_chars(unit.data() + 1, end, value, 16);
    if (error == std::errc{} && stop == end) quantity = {static_cast<long double>(value), ""};
  }
  if (!quantity.unit.empty() || quantity.number != std::floor(quantity.number) ||
      quantity.number < static_cast<long double>(min) ||
      quantity.number > static_cast<long double>(max)) {
    throw Error(fmt::format("{} is not {}", quote(text), what));
  }
  return static_cast<uint64_t>(quantity.number);
}

bool parse_bool(std::string_view text) {
  const std::string word = lower(text);
  if (word == "on" || word == "true" || word == "yes" || word == "1") return true;
  if (word == "off" || word == "false" || word == "no" || word == "0") return false;
  throw Error(fmt::format("{} is neither on nor off{}", quote(text),
                          suggest(text, {"on", "off", "true", "false", "yes", "no"})));
}

std::string format_bytes(uint64_t bytes) { return format(bytes, kSizes); }

std::string format_rate(uint64_t bps) { return format(bps, kRates); }

std::string format_duration(Duration span) { return format(span.count(), kDurations); }

std::string format_probability(double probability) {
  if (std::string percent = fmt::format("{:g}%", probability * 100);
      probability >= 0 && probability <= 1 && parse_probability(percent) == probability) {
    return percent;
  }
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), probability).ptr};
}

}  // namespace weir::config
