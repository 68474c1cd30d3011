// One host, on which NCCL's own loader and proxy drive the plugin.
//
// Usage: proxy_rank NCCL_FOLDER MEETING_FOLDER CHANNELS
//
// It takes orders on its standard input, a line each, and prints "did ORDER" after each.
#include <algorithm>
#include <bit>
#include <iostream>
#include <optional>
#include <sstream>

#include "tests/nccl/stock/proxy.hpp"

namespace weir::test {
namespace {

using nccl::Op;
using nccl::Type;

constexpr size_t kLeastChunk = 32 << 10;
constexpr size_t kMostChunk = 256 << 10;

// Whole numbers that differ with everything, and are exact in every type and order.
struct Pattern {
  size_t call;
  bool has_sign = true;

  int at(int rank, size_t channel, size_t step, size_t index) const {
    const uint64_t key = (((call * 67 + channel) * 4099 + step) * 262'147 + index) * 5;
    const auto value =
        static_cast<int>((key + static_cast<size_t>(rank)) * 0x9e3779b97f4a7c15 >> 62);
    return has_sign && value == 0 ? -2 : has_sign ? value : value + 1;
  }
};

int fold(Op op, int left, int right) {
  return op == Op::kSum    ? left + right
         : op == Op::kProd ? left * right
         : op == Op::kMax  ? std::max(left, right)
                           : std::min(left, right);
}

// The low bytes are the element. The value is not 0.
uint64_t encode(Type type, int value) {
  const auto single = std::bit_cast<uint32_t>(static_cast<float>(value));
  switch (type) {
    case Type::kF16:
      return (single >> 16 & 0x8000) | (((single & 0x7fff'ffff) >> 13) - ((127 - 15) << 10));
    case Type::kBf16:
      return single >> 16;
    case Type::kF32:
      return single;
    case Type::kF64:
      return std::bit_cast<uint64_t>(static_cast<double>(value));
    default:
      return static_cast<uint64_t>(int64_t{value});
  }
}

size_t width_of(Type type) {
  return std::array<size_t, 12>{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1}.at(static_cast<size_t>(type));
}

class Host {
 public:
  Host(const char* nccl, const char* meeting, size_t channels)
      : library_(nccl), meeting_(meeting), channels_(channels) {}

  void obey(const std::string& order, std::istream& words);

 private:
  // Only the first `used` bytes of a chunk count. The rest is padding of NaNs.
  StockProxy::Allreduce checked_call(size_t steps, size_t chunk, Type type = Type::kF32,
                                     Op op = Op::kSum, size_t used = kMostChunk);
  void sum_all_types();
  void print_costs(std::istream& words);
  void connect(bool reverses_handles);
  void abort_two_jobs();

  StockLibrary library_;
  Meeting meeting_;
  size_t channels_;
  std::optional<StockComm> comm_{std::in_place, library_};
  std::optional<StockProxy> proxy_;
  size_t calls_ = 0;
};

StockProxy::Allreduce Host::checked_call(size_t steps, size_t chunk, Type type, Op op,
                                         size_t used) {
  const Pattern pattern{calls_++, type != Type::kU8 && type != Type::kU32 && type != Type::kU64};
  const size_t width = width_of(type);
  const size_t count = std::min(used, chunk) / width;
  const auto write = [=, this](size_t channel, size_t step, std::span<std::byte> bytes) {
    std::ranges::fill(bytes.subspan(count * width), std::byte{0xff});
    for (size_t index = 0; index < count; ++index) {
      const uint64_t bits = encode(type, pattern.at(meeting_.rank, channel, step, index));
      std::memcpy(&bytes[index * width], &bits, width);
    }
  };
  const auto read = [=, this](size_t channel, size_t step, std::span<std::byte> bytes) {
    for (size_t index = 0; index < count; ++index) {
      int right = pattern.at(0, channel, step, index);
      for (int rank = 1; rank < meeting_.ranks; ++rank) {
        right = fold(op, right, pattern.at(rank, channel, step, index));
      }
      const uint64_t bits = right == 0 ? 0 : encode(type, right);
      if (std::memcmp(&bytes[index * width], &bits, width) != 0) {
        throw std::runtime_error("a wrong value in call " + std::to_string(pattern.call));
      }
    }
  };
  return {steps, chunk, type, op, write, read};
}

void Host::sum_all_types() {
  for (int type = 0; type <= static_cast<int>(Type::kE5m2); ++type) {
    for (const Op op : {Op::kSum, Op::kProd, Op::kMax, Op::kMin}) {
      int is_supported = 0;
      must(comm_->collnet()->reduce_support(Type{type}, op, &is_supported), "reduceSupport");
      if (is_supported != 0) {
        proxy_->run(checked_call(2, kLeastChunk, Type{type}, op));
      } else {
        std::cout << "lacks " << type << ' ' << static_cast<int>(op) << '\n';
      }
    }
  }
}

void Host::print_costs(std::istream& words) {
  size_t hosts = 0;
  int collective = 0;
  size_t bytes = 0;
  words >> hosts >> collective >> bytes;
  std::vector<float> costs;
  for (float cost = 0; words >> cost;) costs.push_back(cost);
  comm_->tune(hosts, nccl::Collective{collective}, bytes, costs);
  std::cout << "costs";
  for (const float cost : costs) std::cout << ' ' << cost;
  std::cout << '\n';
}

void Host::connect(bool reverses_handles) {
  const bool is_connected =
      comm_->collnet() != nullptr &&
      proxy_.emplace(library_, *comm_, channels_, kMostChunk).connect(meeting_, reverses_handles);
  std::cout << (is_connected ? "has CollNet" : "has no CollNet") << " beside " << comm_->net().name
            << '\n';
}

// A head GPU with two devices has two jobs on one buffer, which NCCL frees after the first deregMr.
void Host::abort_two_jobs() {
  const nccl::CollNet& collnet = *comm_->collnet();
  std::vector<float> buffer(2 * kMostChunk);
  std::array<void*, 2> jobs{};
  void* region = nullptr;
  for (void*& job : jobs) {
    Meeting::Handle own{};
    void* listener = nullptr;
    must(collnet.listen(comm_->collnet_context(), 0, own.data(), &listener), "listen");
    std::vector<Meeting::Handle> all = meeting_.gather(own);
    std::vector<void*> handles;
    for (Meeting::Handle& each : all) handles.push_back(each.data());
    must(collnet.connect(handles.data(), meeting_.ranks, meeting_.rank, listener, &job), "connect");
    must(collnet.close_listen(listener), "closeListen");
    must(collnet.reg_mr(job, buffer.data(), buffer.size() * 4, nccl::kHostMemory, &region),
         "regMr");
  }
  meeting_.gather({});
  if (meeting_.rank == 0) {
    void* request = nullptr;
    must(collnet.iallreduce(jobs[1], buffer.data(), &buffer[kMostChunk], kMostChunk, Type::kF32,
                            Op::kSum, region, region, &request),
         "iallreduce");
    must(collnet.dereg_mr(jobs[0], region), "deregMr");
    int is_done = 0;
    for (int repeats = 0; repeats < 3; ++repeats) {  // As NCCL does before 2.26.
      const nccl::Result result = collnet.test(request, &is_done, nullptr);
      std::cout << "test gave " << static_cast<int>(result) << '\n';
    }
  }
  meeting_.gather({});
  for (void* job : jobs) must(collnet.close_coll(job), "closeColl");
}

void Host::obey(const std::string& order, std::istream& words) {
  if (order == "connect" || order == "connect-reversed") {
    connect(order != "connect");
  } else if (order == "sums") {
    proxy_->run(checked_call(1, kLeastChunk, Type::kF32, Op::kSum, sizeof(float)));
    proxy_->run(checked_call(19, kLeastChunk));
    proxy_->run(checked_call(9, kMostChunk));
  } else if (order == "types") {
    sum_all_types();
  } else if (order == "long" || order == "abort") {
    // While another host makes no call, all eight steps stay in flight.
    StockProxy::Allreduce call = checked_call(64, kLeastChunk);
    call.must_stop = [&, has_told = false](size_t written) mutable {
      if (has_told || written < StockProxy::kSlots * channels_) return false;
      std::cout << "in flight\n";
      return (has_told = true) && order == "abort";
    };
    proxy_->run(call);
  } else if (order == "abort-two-jobs") {
    abort_two_jobs();
  } else if (order == "allgather") {
    must(comm_->collnet()->iallgather(nullptr, nullptr, 0, nullptr, 0, 0, 0, nullptr, nullptr),
         "iallgather");
  } else if (order == "free") {
    proxy_.reset();
  } else if (order == "reload") {
    comm_.reset();
    comm_.emplace(library_);
  } else if (order == "tune") {
    print_costs(words);
  } else {
    throw std::runtime_error("no such order: " + order);
  }
}

}  // namespace
}  // namespace weir::test

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("usage: proxy_rank NCCL_FOLDER MEETING_FOLDER CHANNELS");
  std::cout << std::unitbuf;
  weir::test::Host host(argv[1], argv[2], std::stoul(argv[3]));
  for (std::string line, order; std::getline(std::cin, line);) {
    std::istringstream words(line);
    words >> order;
    host.obey(order, words);
    std::cout << "did " << order << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
