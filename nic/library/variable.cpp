#include "nic/library/variable.hpp"

#include <charconv>
#include <cstdlib>
#include <utility>

#include "dataplane/base/text.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  const size_t first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlanks) + 1 - first);
}

Variable::Variable(std::string name, const char* argument) : name_(std::move(name)) {
  const char* value = argument != nullptr ? argument : secure_getenv(name_.c_str());
  if (value != nullptr) value_ = trim(value);
  if (argument != nullptr) name_ = fmt::format("the option for {}", name_);
}

std::string Variable::lowercase() const {
  std::string text = value_;
  for (char& c : text) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return text;
}

long Variable::integer(std::string_view part, long least, long most) const {
  long number = 0;
  const char* end = part.data() + part.size();
  const auto [stop, error] = std::from_chars(part.data(), end, number);
  if (error != std::errc{} || stop != end || number < least || number > most) {
    reject(fmt::format("'{}' is not a whole number from {} to {}", part, least, most));
  }
  return number;
}

double Variable::seconds() const {
  double number = 0;
  const char* end = value_.data() + value_.size();
  const auto [stop, error] = std::from_chars(value_.data(), end, number);
  const std::string_view unit = trim({stop, end});
  if (error != std::errc{} || !(unit.empty() || unit == "s") || !(number > 0)) {
    reject("it should be a number of seconds above 0");
  }
  return number;
}

bool Variable::flag() const {
  const std::string word = lowercase();
  if (word == "1" || word == "true" || word == "on" || word == "yes") return true;
  if (word.empty() || word == "0" || word == "false" || word == "off" || word == "no") return false;
  reject("it should be 1 or 0");
}

void Variable::reject(std::string_view expectation) const {
  throw Error(WEIR_ERR_ARGUMENT, fmt::format("{} is '{}': {}", name_, value_, expectation));
}

}  // namespace weir::host
