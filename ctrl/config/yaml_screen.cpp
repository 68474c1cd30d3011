#include "ctrl/config/yaml_screen.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ctrl/config/spelling.hpp"
#include "dataplane/base/text.hpp"

namespace weir::config {
namespace {

// An escape takes up to ten characters for a byte.
constexpr size_t kMaxWrittenBytes = 10 * kMaxScalarBytes;
// A list that is only a little too long is left to its reader, whose message says more.
constexpr size_t kListSlack = 4096;
// A value has at most an anchor, a tag, an indicator, its text or two brackets, and a comma.
constexpr uint64_t kTokensPerValue = 6;
constexpr uint64_t kSpareTokens = 10'000;

bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\n'; }
bool is_flow_mark(char c) { return c == ',' || c == '[' || c == ']' || c == '{' || c == '}'; }

// Splits YAML into indicators, anchors, aliases, tags and scalars.
class YamlTokens {
 public:
  struct Token {
    char kind = 0;  // Its first character, or kScalar. 0 at the end.
    std::string_view text;
    uint32_t line = 0;
    ptrdiff_t column = 0;
    bool starts_line = false;
  };
  static constexpr char kScalar = 's';

  explicit YamlTokens(std::string_view text) : text_(text) {}

  // Returns the next token's place, since that decides which block is open when it is read.
  Token find_next() {
    const uint32_t last_line = at_ == 0 ? 0 : line_;
    while (is_blank(peek()) || peek() == '#' || (column() == 0 && peek() == '%')) {
      is_blank(peek()) ? advance() : skip_line();
    }
    const bool is_marker = peek() == '-' && !ends_word(1);
    return {is_marker ? kScalar : peek(), {}, line_, column(), line_ != last_line};
  }

  // `indent` is the column of the innermost block.
  void read(Token& token, bool in_flow, ptrdiff_t indent) {
    const size_t start = at_;
    const char first = peek();
    const bool follows_json = std::exchange(last_, first) == '"';
    if (is_flow_mark(first) || ((first == '-' || first == '?' || first == ':') && ends_word(1)) ||
        (first == ':' && in_flow && (follows_json || is_flow_mark(peek(1))))) {
      advance();
    } else if (first == '&' || first == '*' || first == '!') {
      while (!ends_word(0) && !is_flow_mark(peek())) advance();
    } else if (is_document_marker()) {
      token.kind = '!';  // Like a tag, it adds nothing.
      at_ += 3;
    } else {
      token.kind = kScalar;
      read_scalar(in_flow, indent);
    }
    token.text = text_.substr(start, at_ - start);
  }

  bool ended_in_quotes() const { return ended_in_quotes_; }

 private:
  char peek(size_t ahead = 0) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : 0; }
  bool ends_word(size_t ahead) const { return peek(ahead) == 0 || is_blank(peek(ahead)); }
  ptrdiff_t column() const { return static_cast<ptrdiff_t>(at_ - line_start_); }
  bool is_document_marker() const {
    return column() == 0 && ends_word(3) &&
           (text_.substr(at_, 3) == "---" || text_.substr(at_, 3) == "...");
  }

  void advance() {
    if (at_ == text_.size()) return;
    if (text_[at_++] != '\n') return;
    ++line_;
    line_start_ = at_;
  }
  void skip_line() { at_ = std::min(text_.find('\n', at_), text_.size()); }

  // At a line's end: moves to the next word, if that is indented enough to continue a scalar.
  bool continue_scalar(ptrdiff_t indent) {
    const size_t word = text_.find_first_not_of(" \n", at_);
    if (word == std::string_view::npos) return false;
    if (static_cast<ptrdiff_t>(word - text_.rfind('\n', word) - 1) <= indent) return false;
    while (at_ < word) advance();
    return true;
  }

  void read_scalar(bool in_flow, ptrdiff_t indent) {
    const char first = peek();
    advance();
    if (first == '"' || first == '\'') {
      read_quoted(first);
    } else if (!in_flow && (first == '|' || first == '>')) {
      for (skip_line(); continue_scalar(indent);) skip_line();
    } else {
      read_plain(in_flow, in_flow ? -1 : indent);
    }
  }

  void read_quoted(char mark) {
    for (; peek() != 0 && (peek() != mark || (mark == '\'' && peek(1) == mark)); advance()) {
      if (peek() == (mark == '"' ? '\\' : mark)) advance();
    }
    ended_in_quotes_ = peek() == 0;
    advance();
    last_ = '"';
  }

  void read_plain(bool in_flow, ptrdiff_t indent) {
    for (char c = peek(); c != 0; c = peek()) {
      if ((c == '#' && is_blank(text_[at_ - 1])) || (in_flow && is_flow_mark(c)) ||
          (c == ':' && (ends_word(1) || (in_flow && is_flow_mark(peek(1)))))) {
        return;
      }
      if (c != '\n') {
        ++at_;
      } else if (!continue_scalar(indent)) {
        return;
      }
    }
  }

  std::string_view text_;
  size_t at_ = 0;
  size_t line_start_ = 0;
  uint32_t line_ = 1;
  char last_ = 0;
  bool ended_in_quotes_ = false;
};

// Counts one value for each item of a list, and two for each entry of a map.
class YamlScreen {
 public:
  YamlScreen(const Document& document, std::span<const ListLimit> lists)
      : document_(document), lists_(lists) {}

  void run(YamlTokens tokens) {
    for (uint64_t count = 0; (token_ = tokens.find_next()).kind != 0; ++count) {
      if (token_.starts_line && !in_flow()) begin_line();
      tokens.read(token_, in_flow(), open_.empty() ? -1 : open_.back().column);
      if (tokens.ended_in_quotes() && token_.text.size() > kMaxWrittenBytes) {
        fail("a quote here is never closed");
      }
      if (count > kSpareTokens + kTokensPerValue * values_) fail("not YAML");
      in_flow() ? take_in_flow() : take_in_block();
    }
  }

 private:
  struct Size {
    uint64_t values = 0;  // Inside the collection.
    size_t depth = 1;
  };
  struct Collection {
    char kind = 0;  // '-' or ':' for a block, or else its bracket.
    ptrdiff_t column = 0;
    std::string_view anchor;
    const ListLimit* limit = nullptr;
    uint64_t values_before = 0;
    size_t depth = 1;
    size_t entries = 0;
    bool is_in_entry = false;
  };

  [[noreturn]] void fail(const std::string& cause) const { document_.fail(token_.line, cause); }
  bool is_in(char kind) const { return !open_.empty() && open_.back().kind == kind; }
  bool in_flow() const { return is_in('[') || is_in('{'); }

  void begin_line() {
    node_.kind = 0;
    const ptrdiff_t column = token_.column;
    while (!open_.empty() && (open_.back().column > column || (open_.back().column == column &&
                                                               is_in('-') && token_.kind != '-'))) {
      close();
    }
  }

  void take_in_block() {
    if (node_.kind == 0) node_ = token_;
    const char kind = token_.kind == '?' ? ':' : token_.kind;
    if (kind != '-' && kind != ':') return take_node();
    if (kind == ':' && anchor_.line == node_.line) anchor_ = {};  // It is the key's.
    if (!is_in(kind) || open_.back().column != node_.column) open(kind, node_.column);
    if (token_.kind != '?') add_entry();
    node_.kind = 0;
    end_node();
  }

  void take_in_flow() {
    if (token_.kind == ']' || token_.kind == '}') {
      close();
      return end_node();
    }
    if (!std::exchange(open_.back().is_in_entry, token_.kind != ',')) add_entry();
    if (token_.kind == ':' && is_in('[')) add(2);
    token_.kind == ',' || token_.kind == ':' ? end_node() : take_node();
  }

  void take_node() {
    if (token_.kind == '[' || token_.kind == '{') {
      open(token_.kind, token_.column);
    } else if (token_.kind == '&') {
      if (anchor_.kind == 0) anchor_ = token_;  // A second one is that of a map's first key.
      sizes_.erase(token_.text.substr(1));
    } else if (token_.kind == '*') {
      const auto found = sizes_.find(token_.text.substr(1));
      if (found == sizes_.end()) return;
      add(found->second.values);
      nest(found->second.depth);
    } else if (token_.kind == YamlTokens::kScalar) {
      scalar_ = token_.text;
      if (scalar_.size() > kMaxWrittenBytes &&
          scalar_.size() - std::ranges::count_if(scalar_, is_blank) > kMaxWrittenBytes) {
        fail(too_long(scalar_));
      }
    }
  }

  void end_node() {
    anchor_ = {};
    key_ = token_.kind == ':' ? scalar_ : "";
    scalar_ = {};
    if (key_.starts_with('"') || key_.starts_with('\'')) key_ = key_.substr(1, key_.size() - 2);
    if (token_.kind == ':' && open_.size() == 1) is_ignored_ = lower(key_).starts_with("x-");
  }

  void open(char kind, ptrdiff_t column) {
    nest(1);
    const auto list = std::ranges::find(lists_, lower(std::exchange(key_, {})), &ListLimit::key);
    open_.push_back({kind, column, std::exchange(anchor_, {}).text,
                     is_ignored_ || list == lists_.end() ? nullptr : &*list, values_});
  }

  void close() {
    const Collection closed = open_.back();
    open_.pop_back();
    if (!closed.anchor.empty()) {
      sizes_[closed.anchor.substr(1)] = {values_ - closed.values_before, closed.depth};
    }
    nest(closed.depth);
  }

  void nest(size_t depth) {
    if (open_.size() + depth > kMaxDepth) fail(too_deep());
    if (!open_.empty()) open_.back().depth = std::max(open_.back().depth, depth + 1);
  }

  void add_entry() {
    add(is_in('-') || is_in('[') ? 1 : 2);
    const ListLimit* const limit = open_.back().limit;
    if (limit != nullptr && ++open_.back().entries > limit->max + kListSlack) {
      fail(fmt::format("{}: more than the limit of {}", limit->key, limit->max));
    }
  }

  void add(uint64_t values) {
    values_ += values;
    if (values_ > kMaxValues) fail(too_many_values());
  }

  const Document& document_;
  std::span<const ListLimit> lists_;
  YamlTokens::Token token_;
  YamlTokens::Token node_;    // In a block, the first token since the last indicator on this line.
  YamlTokens::Token anchor_;  // One that waits for its node.
  std::string_view scalar_;
  std::string_view key_;     // Of the value that comes next.
  bool is_ignored_ = false;  // We are below a key that only holds anchors.
  std::vector<Collection> open_;
  std::unordered_map<std::string_view, Size> sizes_;  // By anchor.
  uint64_t values_ = 1;
};

}  // namespace

void screen_yaml(const Document& document, std::string_view text,
                 std::span<const ListLimit> lists) {
  YamlScreen(document, lists).run(YamlTokens(text));
}

std::string too_deep() {
  return fmt::format("nested deeper than the limit of {} levels", kMaxDepth);
}

std::string too_many_values() {
  return fmt::format("more than the limit of {} values, with aliases expanded", kMaxValues);
}

std::string too_long(std::string_view value) {
  return fmt::format("a value is longer than the limit of {} bytes: {}...", kMaxScalarBytes,
                     quote(value.substr(0, 20)));
}

}  // namespace weir::config
