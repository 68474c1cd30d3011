#include "nic/host/rewording.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

namespace weir::host::shm {
namespace {

struct Found {
  size_t begin = 0;  // Of the word.
  size_t end = 0;    // Of the number.
  uint64_t number = 0;
};

std::optional<Found> find_numbered(std::string_view text, std::string_view word, size_t from) {
  const size_t limit = std::min(text.find("aborted the job"), text.size());
  for (size_t at = text.find(word, from); at < limit; at = text.find(word, at + 1)) {
    uint64_t number = 0;
    const auto [end, error] =
        std::from_chars(text.data() + at + word.size(), text.data() + text.size(), number);
    if (error == std::errc()) return Found{at, static_cast<size_t>(end - text.data()), number};
  }
  return std::nullopt;
}

}  // namespace

std::string renumber(std::string_view text, std::string_view word,
                     const std::function<uint64_t(uint64_t)>& replacement) {
  std::string result;
  size_t done = 0;
  while (const auto found = find_numbered(text, word, done)) {
    result += text.substr(done, found->begin + word.size() - done);
    result += std::to_string(replacement(found->number));
    done = found->end;
  }
  return result += text.substr(done);
}

std::string replace_call(std::string_view text, std::string_view mention, std::string_view bare) {
  std::string result(text);
  const auto found = find_numbered(text, "call ", 0);
  if (!found) return result;
  const size_t close = text.substr(found->end).starts_with(", ") ? text.find("),", found->end)
                                                                 : std::string_view::npos;
  return close != std::string_view::npos
             ? result.replace(found->begin, close + 2 - found->begin, mention)
             : result.replace(found->begin, found->end - found->begin, bare);
}

}  // namespace weir::host::shm
