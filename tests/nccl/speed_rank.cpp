// A driven rank for `tools/compare nccl`, with the plugins that NCCL's own loader finds.
//
// Usage: speed_rank NCCL_FOLDER MEETING_FOLDER collnet|NET CHANNELS CHUNK_BYTES SOCKET
//
// With collnet, NCCL's proxy makes allreduces. With the name of a net, each channel sends to the
// next rank and receives from the one before, as in a ring. The GPU's part takes no time: as many
// chunks as can be in flight are filled once, and go again and again.
#include <sched.h>

#include <algorithm>
#include <iostream>

#include "tests/nccl/stock/proxy.hpp"
#include "tools/comparisons/ranks/driven.h"

namespace weir::test {
namespace {

constexpr size_t kSlots = StockProxy::kSlots;

struct Shape {
  size_t channels;
  size_t chunk_bytes;
};

class Traffic {
 public:
  Traffic(Meeting& meeting, Shape shape) : meeting_(meeting), shape_(shape) {}
  virtual ~Traffic() = default;

  void prepare(size_t bytes) {
    steps_ = bytes / shape_.channels / shape_.chunk_bytes;
    require(steps_ >= kSlots && steps_ * shape_.channels * shape_.chunk_bytes == bytes,
            "the size is not a whole number of steps, or too few");
    ++runs_;
    for (size_t chunk = 0; chunk < inputs_.size(); ++chunk) {
      for (size_t at = 0; at < floats(); ++at) {
        inputs_[chunk][at] = pattern(chunk, at) * static_cast<float>(meeting_.rank + 1);
      }
    }
  }
  virtual void call() = 0;
  void check() const {
    for (size_t chunk = 0; chunk < outputs_.size(); ++chunk) {
      for (size_t at = 0; at < floats(); ++at) {
        require(outputs_[chunk][at] == pattern(chunk, at) * factor_, "a value is wrong");
      }
    }
  }

 protected:
  size_t floats() const { return shape_.chunk_bytes / sizeof(float); }
  float pattern(size_t chunk, size_t at) const {
    return static_cast<float>((at + 7 * chunk + runs_) % 1021);
  }

  Meeting& meeting_;
  const Shape shape_;
  // By channel, then slot.
  std::vector<float*> inputs_{shape_.channels * kSlots};
  std::vector<float*> outputs_{shape_.channels * kSlots};
  float factor_ = 0;  // Of the pattern, in the outputs.
  size_t steps_ = 0;
  size_t runs_ = 0;
};

class Allreduces : public Traffic {
 public:
  Allreduces(const StockLibrary& library, const StockComm& comm, Meeting& meeting, Shape shape)
      : Traffic(meeting, shape), proxy_(library, comm, shape.channels, shape.chunk_bytes) {
    require(comm.collnet() != nullptr && proxy_.connect(meeting), "NCCL has no CollNet");
    const auto note_in = [](std::vector<float*>& chunks) {
      return [&](size_t channel, size_t step, std::span<std::byte> chunk) {
        chunks[channel * kSlots + step] = reinterpret_cast<float*>(chunk.data());
      };
    };
    proxy_.run({.steps = kSlots,
                .chunk_bytes = shape.chunk_bytes,
                .write = note_in(inputs_),
                .read = note_in(outputs_)});
    factor_ = static_cast<float>(meeting.ranks * (meeting.ranks + 1)) / 2;
  }

  void call() override { proxy_.run({steps_, shape_.chunk_bytes}); }

 private:
  StockProxy proxy_;
};

class Ring : public Traffic {
 public:
  Ring(const StockComm& comm, Meeting& meeting, Shape shape)
      : Traffic(meeting, shape), net_(comm.net()), memory_(2 * inputs_.size() * floats()) {
    for (size_t chunk = 0; chunk < inputs_.size(); ++chunk) {
      inputs_[chunk] = &memory_[chunk * floats()];
      outputs_[chunk] = &memory_[(inputs_.size() + chunk) * floats()];
    }
    for (size_t channel = 0; channel < shape.channels; ++channel) connect(comm, channel);
    factor_ = static_cast<float>((meeting.rank + meeting.ranks - 1) % meeting.ranks + 1);
  }

  ~Ring() override {
    for (const End& end : ends_) {
      net_.dereg_mr(end.connection, end.region);
      (end.sends ? net_.close_send : net_.close_recv)(end.connection);
    }
  }

  void call() override {
    for (End& end : ends_) end.posted = end.done = 0;
    while (std::ranges::any_of(ends_, [&](const End& end) { return end.done < steps_; })) {
      bool is_idle = true;
      for (End& end : ends_) is_idle = !advance(end) && is_idle;
      if (is_idle) sched_yield();  // As NCCL's progress thread does.
    }
  }

 private:
  struct End {
    bool sends;
    float** chunks;
    void* connection = nullptr;
    void* region = nullptr;
    std::array<void*, kSlots> requests{};
    size_t posted = 0;
    size_t done = 0;
  };

  void connect(const StockComm& comm, size_t channel) {
    Meeting::Handle handle{};
    void* listener = nullptr;
    must(net_.listen(comm.net_context(), 0, handle.data(), &listener), "listen");
    handle = meeting_.gather(handle)[static_cast<size_t>((meeting_.rank + 1) % meeting_.ranks)];
    End out{true, &inputs_[channel * kSlots]};
    End in{false, &outputs_[channel * kSlots]};
    for (void* state = nullptr; out.connection == nullptr || in.connection == nullptr;) {
      if (out.connection == nullptr) {
        must(net_.connect(comm.net_context(), 0, handle.data(), &out.connection, &state),
             "connect");
      }
      if (in.connection == nullptr) must(net_.accept(listener, &in.connection, &state), "accept");
    }
    must(net_.close_listen(listener), "closeListen");
    for (End end : {out, in}) {
      must(net_.reg_mr(end.connection, end.chunks[0], kSlots * shape_.chunk_bytes,
                       nccl::kHostMemory, &end.region),
           "regMr");
      ends_.push_back(end);
    }
  }

  // Like NCCL's proxy, it posts what it can, and tests only the oldest request.
  bool advance(End& end) {
    if (end.posted < std::min(steps_, end.done + kSlots)) {
      void*& request = end.requests[end.posted % kSlots];
      void* data = end.chunks[end.posted % kSlots];
      size_t bytes = shape_.chunk_bytes;
      int tag = 0;
      void* event = nullptr;
      must(end.sends
               ? net_.isend(end.connection, data, bytes, tag, end.region, event, &request)
               : net_.irecv(end.connection, 1, &data, &bytes, &tag, &end.region, &event, &request),
           "a post");
      if (request != nullptr) return ++end.posted != 0;
    }
    int is_done = 0;
    int bytes = 0;
    if (end.done < end.posted) {
      must(net_.test(end.requests[end.done % kSlots], &is_done, &bytes), "test");
    }
    if (is_done != 0) ++end.done;
    return is_done != 0;
  }

  const nccl::Net& net_;
  std::vector<float> memory_;
  std::vector<End> ends_;
};

Traffic* traffic = nullptr;

void serve_traffic(const char* socket, Traffic&& chosen) {
  traffic = &chosen;
  serve(socket, {[](size_t bytes) { traffic->prepare(bytes); }, [] { traffic->call(); },
                 [] { traffic->check(); }});
}

}  // namespace
}  // namespace weir::test

int main(int argc, char** argv) try {
  using namespace weir::test;
  require(argc == 7, "the usage is at the head of speed_rank.cpp");
  const StockLibrary library(argv[1]);
  const StockComm comm(library);
  Meeting meeting(argv[2]);
  const Shape shape{std::stoul(argv[4]), std::stoul(argv[5])};
  if (std::string_view(argv[3]) == "collnet") {
    serve_traffic(argv[6], Allreduces(library, comm, meeting, shape));
  } else {
    // NCCL goes on with its own sockets if it cannot load a plugin.
    require(comm.net().name == std::string_view(argv[3]), "NCCL chose another net");
    serve_traffic(argv[6], Ring(comm, meeting, shape));
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
