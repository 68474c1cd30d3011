#include "ctrl/config/document.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <sstream>
#include <unordered_map>
#include <utility>

#include "ctrl/config/error.hpp"
#include "ctrl/config/spelling.hpp"
#include "ctrl/config/yaml_screen.hpp"
#include "dataplane/base/printable.hpp"
#include "dataplane/base/text.hpp"

namespace weir::config {
namespace {

using Kind = Document::Node::Kind;

// Text pasted from a web page has no-break spaces. Those inside a word stay.
std::string with_plain_spaces(std::string_view text) {
  constexpr std::string_view kNoBreak = "\u00a0";
  constexpr std::string_view kBeforeSpace = "\n :,-[{";
  std::string plain;
  while (!text.empty()) {
    const bool is_space = text.starts_with(kNoBreak) &&
                          (plain.empty() || kBeforeSpace.find(plain.back()) != std::string::npos);
    plain += is_space ? ' ' : text.front();
    text.remove_prefix(is_space ? kNoBreak.size() : 1);
  }
  return plain;
}

// Values must be printable text, so that they can be printed as JSON and read back.
bool is_text(std::string value) {
  std::erase_if(value, [](char c) { return c == '\n' || c == '\t'; });
  return as_text(value) == value;
}

// Refuses tab indents and Markdown fences, which yaml-cpp misreads or rejects without a cause.
void refuse_foreign_lines(const Document& document, const std::string& text) {
  std::istringstream lines(text);
  uint32_t number = 0;
  ptrdiff_t brackets = 0;  // Indentation does not matter inside brackets.
  for (std::string line; std::getline(lines, line);) {
    ++number;
    const size_t start = line.find_first_not_of(" \t");
    if (start == std::string::npos || line[start] == '#') continue;
    if (brackets <= 0 && line.find('\t') < start) {
      document.fail(number, "the line is indented with a tab; YAML needs spaces");
    }
    if (line.starts_with("```"))
      document.fail(number, "this Markdown fence is not YAML; remove it");
    brackets += std::ranges::count_if(line, [](char c) { return c == '[' || c == '{'; }) -
                std::ranges::count_if(line, [](char c) { return c == ']' || c == '}'; });
  }
}

}  // namespace

class Document::Builder : public YAML::EventHandler {
 public:
  explicit Builder(Document& document) : document_(document) {}

  // The line of the innermost list or map that has not ended, or 0.
  uint32_t open_line() const { return open_.empty() ? 0 : open_.back().node->line; }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override { anchors_.clear(); }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    finish({&create(Kind::kNull, mark)}, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& text) override {
    Node& node = create(Kind::kScalar, mark);
    if (text.size() > kMaxScalarBytes) fail(mark, too_long(text));
    if (!is_text(text)) {
      document_.fail(node.line, quote(text) + " has a control character, or is not UTF-8");
    }
    node.text = text;
    count({.values = 0, .bytes = text.size()}, mark);
    finish({.node = &node, .bytes = text.size()}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) fail(mark, "an alias refers to a value that contains it");
    if (open_.size() + found->second.depth > kMaxDepth) fail(mark, too_deep());
    count(found->second, mark);
    finish(found->second, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    start(Kind::kList, mark, anchor);
  }
  void OnSequenceEnd() override { end(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    start(Kind::kMap, mark, anchor);
  }
  void OnMapEnd() override { end(); }

 private:
  // A finished node, and how much an alias to it would add to the document.
  struct Subtree {
    const Node* node = nullptr;
    uint64_t values = 1;
    uint32_t depth = 0;
    size_t bytes = 0;
  };

  struct Open {
    Node* node = nullptr;
    YAML::anchor_t anchor = YAML::NullAnchor;
    Subtree subtree;
    const Node* key = nullptr;  // In a map, the key whose value comes next.
  };

  [[noreturn]] void fail(const YAML::Mark& mark, const std::string& cause) const {
    document_.fail(mark.line + 1, cause);
  }

  void count(const Subtree& added, const YAML::Mark& mark) {
    values_ += added.values;
    bytes_ += added.bytes;
    if (values_ > kMaxValues) fail(mark, too_many_values());
    if (bytes_ > kMaxExpandedBytes) {
      fail(mark, fmt::format("more than the limit of {} MiB of text, with aliases expanded",
                             kMaxExpandedBytes >> 20));
    }
  }

  Node& create(Kind kind, const YAML::Mark& mark) {
    count({.values = 1}, mark);
    return document_.nodes_.emplace_back(Node{kind, static_cast<uint32_t>(mark.line + 1)});
  }

  void start(Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (open_.size() == kMaxDepth) fail(mark, too_deep());
    Node& node = create(kind, mark);
    open_.push_back({&node, anchor, {&node, 1, 1}});
  }

  void end() {
    const Open closed = open_.back();
    open_.pop_back();
    std::ranges::stable_partition(closed.node->entries, [](auto entry) { return !entry.merged; });
    finish(closed.subtree, closed.anchor);
  }

  void finish(Subtree child, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = child;
    if (open_.empty()) {
      if (child.node->kind == Kind::kNull) return;
      if (document_.root_ != nullptr) {
        document_.fail(child.node->line,
                       "a second document starts here, and a file holds one; "
                       "look for a '---' or a wrong indent");
      }
      document_.root_ = child.node;
      return;
    }
    Open& parent = open_.back();
    parent.subtree.values += child.values;
    parent.subtree.bytes += child.bytes;
    parent.subtree.depth = std::max(parent.subtree.depth, child.depth + 1);
    if (parent.node->kind == Kind::kMap && parent.key == nullptr) {
      if (child.node->kind != Kind::kScalar) {
        document_.fail(child.node->line, "expected a word as a key");
      }
      parent.key = child.node;
      return;
    }
    const Node* key = std::exchange(parent.key, nullptr);
    if (key == nullptr || key->text != "<<") {
      parent.node->entries.push_back({key, child.node});
    } else if (child.node->kind == Kind::kList) {
      for (const Node::Entry& item : child.node->entries) merge(*parent.node, *item.value, *key);
    } else {
      merge(*parent.node, *child.node, *key);
    }
  }

  void merge(Node& into, const Node& from, const Node& key) const {
    if (from.kind != Kind::kMap) document_.fail(key.line, "'<<' takes a map, or a list of maps");
    for (const Node::Entry& entry : from.entries) {
      into.entries.push_back({entry.key, entry.value, true});
    }
  }

  Document& document_;
  std::vector<Open> open_;
  std::unordered_map<YAML::anchor_t, Subtree> anchors_;
  uint64_t values_ = 0;
  size_t bytes_ = 0;
};

Document::Document(std::string file, const std::string& text, std::span<const ListLimit> lists)
    : file_(std::move(file)) {
  refuse_foreign_lines(*this, text);
  std::string plain = with_plain_spaces(text);
  screen_yaml(*this, plain, lists);
  // yaml-cpp accepts an unclosed quote if the input ends with a line end.
  std::istringstream input(std::move(plain) + "\n#");
  Builder builder(*this);
  try {
    YAML::Parser parser(input);
    // On some malformed input, yaml-cpp yields empty documents for ever.
    constexpr int kMaxDocuments = 8;
    for (int documents = 0; parser.HandleNextDocument(builder); ++documents) {
      if (documents == kMaxDocuments) fail(1, "not YAML: look for a stray ',' or '---'");
    }
  } catch (const YAML::Exception& error) {
    const auto last = static_cast<uint32_t>(std::ranges::count(text, '\n') + 1);
    const auto line = static_cast<uint32_t>(error.mark.line + 1);
    if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) {
      fail(nodes_.empty() ? 1 : nodes_.back().line, "a quote here or below is never closed");
    }
    if (error.msg == YAML::ErrorMsg::END_OF_SEQ_FLOW ||
        error.msg == YAML::ErrorMsg::END_OF_MAP_FLOW) {
      fail(builder.open_line(), "a '[' or '{' on this line lacks a ',' or its closing bracket");
    }
    const bool layout = error.msg == YAML::ErrorMsg::MAP_VALUE ||
                        error.msg == YAML::ErrorMsg::END_OF_MAP ||
                        error.msg == YAML::ErrorMsg::END_OF_SEQ;
    fail(std::clamp(line, 1U, last),
         fmt::format("not YAML: {}{}", quote(error.msg),
                     layout ? "; check the indent, and that each key has a ':' and a space" : ""));
  }
  if (root_ == nullptr) fail(1, "the file is empty");
}

void Document::fail(uint32_t line, const std::string& cause) const {
  throw Error(fmt::format("{}:{}: {}", file_, line, cause));
}

}  // namespace weir::config
