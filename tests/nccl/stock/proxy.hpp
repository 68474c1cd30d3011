// NCCL's own CollNet proxy: its code sets up, connects, posts, polls and frees. This plays the GPU.
#pragma once

#include <functional>
#include <span>

#include "tests/nccl/stock/library.hpp"

namespace weir::test {

class StockProxy {
 public:
  static constexpr size_t kSlots = 8;

  using Visit = std::function<void(size_t channel, size_t step, std::span<std::byte> chunk)>;
  struct Allreduce {
    size_t steps;
    size_t chunk_bytes;
    nccl::Type type = nccl::Type::kF32;
    nccl::Op op = nccl::Op::kSum;
    Visit write = nullptr;
    Visit read = nullptr;
    // Like NCCL's abort flag. It is told how many chunks have been written, at each idle turn.
    std::function<bool(size_t written)> must_stop = nullptr;
  };

  StockProxy(const StockLibrary& library, const StockComm& comm, size_t channels,
             size_t most_chunk_bytes);
  StockProxy(const StockProxy&) = delete;
  ~StockProxy();

  // Returns false if NCCL would go on without CollNet.
  bool connect(Meeting& meeting, bool reverses_handles = false);
  void run(const Allreduce& call);

 private:
  struct Fifo {  // NCCL's ncclConnFifo.
    int mode;
    int offset;
    ssize_t size;
    void* pointer;
  };
  // One direction of a channel.
  struct End {
    Struct transport;
    Struct connection;
    uint64_t* head = nullptr;
    uint64_t* tail = nullptr;
    Fifo* fifo = nullptr;
  };

  End& set_up(std::vector<End>& ends, const char* direction, Meeting::Handle& handle);
  bool join(End& end, const char* resources, const Meeting& meeting, const Struct& infos);
  Struct arguments(const std::vector<End>& ends, const Allreduce& call) const;

  const StockLibrary& library_;
  const size_t channels_;
  const Struct state_;
  const Struct shared_;
  std::vector<End> senders_;
  std::vector<End> receivers_;
  uint64_t base_ = 0;  // The steps of earlier calls.
};

}  // namespace weir::test
