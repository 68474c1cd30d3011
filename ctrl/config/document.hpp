// YAML as a tree of text, with aliases shared, merge keys applied and every limit enforced.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weir::config {

inline constexpr size_t kMaxFileBytes = size_t{8} << 20;
inline constexpr uint32_t kMaxDepth = 32;
inline constexpr uint64_t kMaxValues = 1'000'000;  // Keys and values, with aliases expanded.
inline constexpr size_t kMaxScalarBytes = 4096;
inline constexpr size_t kMaxExpandedBytes = size_t{32} << 20;  // Of all keys and values.

// The most entries that a list or map may have under a key, at any depth.
struct ListLimit {
  std::string_view key;
  size_t max = 0;
};

class Document {
 public:
  struct Node {
    enum class Kind : uint8_t { kNull, kScalar, kList, kMap };
    struct Entry {
      const Node* key = nullptr;  // Null in a list.
      const Node* value = nullptr;
      bool merged = false;  // Merged entries come last, and the first with a key wins.
    };

    Kind kind = Kind::kNull;
    uint32_t line = 0;
    std::string text;
    std::vector<Entry> entries;
  };

  // `text` is as read_text() gives it. Throws Error. `lists` only speeds up the refusal of far too
  // long ones, so their readers must still check them.
  Document(std::string file, const std::string& text, std::span<const ListLimit> lists = {});
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  const Node& root() const { return *root_; }
  const std::string& file() const { return file_; }
  [[noreturn]] void fail(uint32_t line, const std::string& cause) const;

 private:
  class Builder;

  std::string file_;
  std::deque<Node> nodes_;
  const Node* root_ = nullptr;
};

}  // namespace weir::config
