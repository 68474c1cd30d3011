#include "nic/host/board.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <thread>

namespace weir::host::shm {
namespace {

struct Board {
  uint64_t count;
  weir_lateness lateness;
  std::array<weir_tree_signals, WEIR_MAX_TREES> trees;
};

using Words = std::array<uint64_t, sizeof(Board) / sizeof(uint64_t)>;
static_assert(Words().size() <= Header::kBoardWords);

constexpr int kMostReads = 100;

}  // namespace

// The version is odd while the words change. A reader that gets a new word also sees that version.
void write_board(Header& header, const Observations& seen) {
  Board board{.count = std::min<size_t>(seen.trees.size(), WEIR_MAX_TREES),
              .lateness = seen.lateness};
  std::copy_n(seen.trees.begin(), board.count, board.trees.begin());
  Words words;
  std::memcpy(words.data(), &board, sizeof board);

  const uint64_t version = header.board_version.load(std::memory_order_relaxed) | 1;
  header.board_version.store(version, std::memory_order_relaxed);
  for (size_t at = 0; at < words.size(); ++at) {
    header.board[at].store(words[at], std::memory_order_release);
  }
  header.board_version.store(version + 1, std::memory_order_release);
}

std::optional<Observations> read_board(const Header& header) {
  for (int read = 0; read < kMostReads; ++read, std::this_thread::yield()) {
    const uint64_t version = header.board_version.load(std::memory_order_acquire);
    Words words;
    for (size_t at = 0; at < words.size(); ++at) {
      words[at] = header.board[at].load(std::memory_order_acquire);
    }
    if (version % 2 != 0 || header.board_version.load(std::memory_order_relaxed) != version)
      continue;

    const auto board = std::bit_cast<Board>(words);
    Observations seen{.lateness = board.lateness};
    std::copy_n(board.trees.begin(), std::min<uint64_t>(board.count, board.trees.size()),
                std::back_inserter(seen.trees));
    for (weir_tree_signals& tree : seen.trees) tree.aggregator[sizeof tree.aggregator - 1] = '\0';
    return seen;
  }
  return std::nullopt;
}

}  // namespace weir::host::shm
