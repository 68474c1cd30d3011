#include "ctrl/shell/parser.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <set>
#include <utility>

#include "ctrl/config/spelling.hpp"
#include "ctrl/shell/testpmd.hpp"
#include "dataplane/base/text.hpp"

namespace weir::shell {
namespace {

using Words = std::vector<std::string>;
using Pair = std::pair<std::string_view, std::string_view>;

// The Unicode blanks and quotes come from text pasted from web pages and documents.
constexpr auto kBlanks = std::to_array<std::string_view>(
    {" ", "\t", "\r", "\n", "\u00a0", "\u200b", "\u202f", "\u3000", "\ufeff"});
constexpr auto kQuotes =
    std::to_array<Pair>({{"\"", "\""}, {"'", "'"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}});
constexpr auto kOtherSpellings = std::to_array<Pair>(
    {{"neighbor", "neighbour"}, {"neighbors", "neighbours"}, {"delete", "del"}, {"exit", "quit"}});

size_t blank_length(std::string_view text) {
  if (static_cast<signed char>(text[0]) > ' ') return 0;
  const auto* blank =
      std::ranges::find_if(kBlanks, [&](std::string_view one) { return text.starts_with(one); });
  return blank == kBlanks.end() ? 0 : blank->size();
}

std::string take_word(std::string_view& line) {
  for (const auto& [opening, closing] : kQuotes) {
    if (!line.starts_with(opening)) continue;
    const size_t end = line.find(closing, opening.size());
    if (end == std::string_view::npos) throw SyntaxError("Bad arguments: a quote is never closed");
    std::string word(line.substr(opening.size(), end - opening.size()));
    if (word.empty()) throw SyntaxError("Bad arguments: there is nothing between the quotes");
    line.remove_prefix(end + closing.size());
    return word;
  }
  std::string word;
  for (; !line.empty() && blank_length(line) == 0; line.remove_prefix(1)) word += line[0];
  return word;
}

Words split(std::string_view line) {
  Words words;
  while (!line.empty() && line[0] != '#') {
    if (const size_t blank = blank_length(line)) {
      line.remove_prefix(blank);
    } else {
      words.push_back(take_word(line));
    }
  }
  return words;
}

std::string as_keyword(std::string_view word) {
  std::string lowered = config::lower(word);
  const auto* other = std::ranges::find(kOtherSpellings, lowered, &Pair::first);
  return other == kOtherSpellings.end() ? lowered : std::string(other->second);
}

std::string error_in(const Placeholder& placeholder, const std::string& word) {
  try {
    if (placeholder.check != nullptr) placeholder.check(word);
  } catch (const config::Error& error) {
    return fmt::format("{}: {}", placeholder.name, error.what());
  }
  return "";
}

// Matches a line's words against one command's form, as far as they fit.
class Match {
 public:
  Match(const Command& command, const Words& words) : statement{&command} {
    const Words form = split(command.form);
    for (auto item = form.begin(); item != form.end(); ++item) {
      if (item->starts_with('[')) {
        const std::string keyword = item->substr(1);
        ++item;
        options_.emplace_back(keyword, item->substr(0, item->size() - 1));
      } else {
        required_.push_back(item->substr(0, item->find("...")));
        if (item->ends_with("...")) repeated_ = required_.back();
      }
    }
    while (taken < words.size()) {
      const bool has_unit = taken + 1 < words.size() && is_quantity(words[taken], words[taken + 1]);
      if (!take(has_unit ? words[taken] + " " + words[taken + 1] : words[taken])) break;
      taken += has_unit ? 2 : 1;
    }
  }

  bool is_complete() const { return required_.empty(); }

  // The keywords and placeholders that may come next.
  Words expected() const {
    if (!required_.empty()) return {required_.front()};
    if (!repeated_.empty()) return {repeated_};
    Words keywords;
    for (const auto& option : options_) keywords.push_back(option.first);
    return keywords;
  }

  Statement statement;
  size_t taken = 0;
  std::string value_error;  // Why the next word is a bad value, if it is one.

 private:
  // Whether the next value is written as two words, as in "100 Gb/s".
  bool is_quantity(const std::string& number, const std::string& unit) const {
    const Placeholder* next = required_.empty() ? nullptr : find_placeholder(required_.front());
    if (next == nullptr || next->check == nullptr || std::isdigit(unit[0] & 0xff) != 0)
      return false;
    return error_in(*next, number + " " + unit).empty();
  }

  bool take(const std::string& word) {
    if (!required_.empty()) {
      if (!fits(required_.front(), word)) return false;
      required_.erase(required_.begin());
      return true;
    }
    if (!repeated_.empty()) return fits(repeated_, word);
    const auto option = std::ranges::find(options_, as_keyword(word), &Option::first);
    if (option == options_.end()) return false;
    required_.push_back(option->second);
    options_.erase(option);
    return true;
  }

  bool fits(const std::string& item, const std::string& word) {
    const Placeholder* placeholder = find_placeholder(item);
    if (placeholder == nullptr) return item == as_keyword(word);
    value_error = error_in(*placeholder, word);
    if (value_error.empty()) statement.arguments.push_back({placeholder, word});
    return value_error.empty();
  }

  using Option = std::pair<std::string, std::string>;
  Words required_;
  std::string repeated_;
  std::vector<Option> options_;
};

// Returns the matches that consume the most words.
std::vector<Match> best_matches(const Words& words) {
  const std::string first = words.empty() ? "" : as_keyword(words[0]);
  const bool is_known = std::ranges::count(commands(), first, &Command::first_word) != 0;
  std::vector<Match> best;
  for (const Command& command : commands()) {
    if (is_known && command.first_word() != first) continue;
    Match match(command, words);
    if (!best.empty() && match.taken > best[0].taken) best.clear();
    if (best.empty() || match.taken == best[0].taken) best.push_back(std::move(match));
  }
  return best;
}

std::set<std::string> expected_by(const std::vector<Match>& matches) {
  std::set<std::string> items;
  for (const Match& match : matches) {
    for (std::string& item : match.expected()) items.insert(std::move(item));
  }
  return items;
}

std::string describe(const std::string& item) {
  const Placeholder* placeholder = find_placeholder(item);
  return placeholder == nullptr ? item : fmt::format("{} ({})", item, placeholder->meaning);
}

// Starts with testpmd's words for the two kinds of mistake.
std::string explain(const Words& words, const std::vector<Match>& matches) {
  const Match& first = matches.front();
  const std::set<std::string> expected = expected_by(matches);
  const std::string kind = matches.size() == 1 ? "Bad arguments: " : "Command not found: ";
  if (!first.value_error.empty()) return kind + first.value_error;
  if (first.taken == words.size()) {
    std::string list;
    for (const std::string& item : expected) list += (list.empty() ? "" : ", ") + describe(item);
    return fmt::format("{}expected {}{}", kind, expected.size() > 1 ? "one of: " : "", list);
  }
  const std::string& word = words[first.taken];
  if (expected.empty()) {
    return fmt::format("{}unexpected {} after {}", kind, config::quote(word),
                       first.statement.command->form);
  }
  return kind + config::quote(word) + config::suggest(word, {expected.begin(), expected.end()});
}

std::string common_start(const std::set<std::string>& words) {
  const std::string& first = *words.begin();
  return {first.begin(), std::ranges::mismatch(first, *words.rbegin()).in1};
}

}  // namespace

std::string first_keyword(std::string_view line) {
  while (!line.empty() && line[0] != '#') {
    const size_t blank = blank_length(line);
    if (blank == 0) return config::lower(take_word(line));
    line.remove_prefix(blank);
  }
  return "";
}

std::optional<Statement> parse(std::string_view line) {
  const Words words = split(line);
  if (words.empty()) return std::nullopt;
  const std::vector<Match> matches = best_matches(words);
  const auto complete = std::ranges::find_if(matches, &Match::is_complete);
  if (complete == matches.end() || complete->taken < words.size()) {
    const std::optional<std::string> advice = testpmd_advice(words);
    throw SyntaxError(advice ? "Command not found: that is testpmd's. Here, " + *advice
                             : explain(words, matches));
  }
  return complete->statement;
}

api::Request request_for(const Statement& statement) {
  const Command& command = *statement.command;
  std::string path(command.path);
  Json body = Json::parse(command.body);
  for (const auto& [placeholder, word] : statement.arguments) {
    const std::string slot = fmt::format("{{{}}}", placeholder->name);
    const std::string key(placeholder->key);
    if (const size_t at = path.find(slot); at != std::string::npos) {
      path.replace(at, slot.size(), api::escape(word));
    } else if (command.form.ends_with(fmt::format("{}...", placeholder->name))) {
      body[key].push_back(word);
    } else {
      body[key] = word;
    }
  }
  return {std::string(command.method), path, body.empty() ? "" : api::to_body(body)};
}

Completion complete(std::string_view line, const Lookup& lookup) {
  if (line.find('#') != std::string_view::npos) return {};
  const size_t start = line.find_last_of(" \t") + 1;
  const std::string begun(line.substr(start));
  Words words;
  try {
    words = split(line.substr(0, start));
  } catch (const SyntaxError&) {
    return {};  // The cursor is within quotes.
  }
  const std::vector<Match> matches = best_matches(words);
  if (matches[0].taken < words.size()) return {};

  Completion completion;
  std::set<std::string> candidates;
  for (const std::string& item : expected_by(matches)) {
    const Placeholder* placeholder = find_placeholder(item);
    if (placeholder == nullptr) {
      if (item.starts_with(config::lower(begun))) candidates.insert(item);
      continue;
    }
    completion.choices.push_back(describe(item));
    for (const std::string& word : lookup(*placeholder, begun)) {
      if (word.starts_with(begun)) candidates.insert(word);
    }
  }
  completion.choices.insert(completion.choices.end(), candidates.begin(), candidates.end());
  if (!candidates.empty()) completion.addition = common_start(candidates).substr(begun.size());
  if (candidates.size() == 1 && !candidates.begin()->ends_with('/')) completion.addition += ' ';

  const auto could_be = [&](const std::string& item) {
    return find_placeholder(item) != nullptr || candidates.contains(item);
  };
  for (const Match& match : matches) {
    if (!begun.empty() && std::ranges::none_of(match.expected(), could_be)) continue;
    const Command& command = *match.statement.command;
    completion.forms.push_back(fmt::format("{}: {}", command.form, command.help));
  }
  return completion;
}

}  // namespace weir::shell
