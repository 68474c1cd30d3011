// Runs the inside of a stock libnccl with no GPU, from the folder that tools/scripts/nccl gives.
#pragma once

#include <cstring>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "nic/nccl/abi.hpp"

namespace weir::test {

// Throws unless NCCL reports success.
void must(nccl::Result result, const char* call);

// The five CUDA calls that its transports make are replaced. Pinned memory becomes plain memory,
// and any use of it after it is freed is a segmentation fault.
class StockLibrary {
 public:
  explicit StockLibrary(const std::filesystem::path& folder);

  // A size, an offset or an enumerator.
  size_t operator[](const std::string& name) const;
  template <typename T>
  T* symbol(const std::string& name) const {
    return reinterpret_cast<T*>(base_ + (*this)["&" + name]);
  }

 private:
  template <typename Function>
  void replace(const std::string& name, Function* replacement);

  std::map<std::string, size_t> layout_;
  std::byte* base_ = nullptr;
};

// One of NCCL's structures. It owns nothing, since NCCL frees some of them itself.
class Struct {
 public:
  Struct(const StockLibrary& library, std::string type, void* address)
      : library_(&library), type_(std::move(type)), address_(static_cast<std::byte*>(address)) {}
  static Struct zeroed(const StockLibrary& library, const std::string& type, size_t count = 1);

  void* address() const { return address_; }
  template <typename T>
  T& field(const std::string& name) const {
    return *reinterpret_cast<T*>(address_ + (*library_)[type_ + "." + name]);
  }
  Struct inner(const std::string& name, const std::string& type) const {
    return {*library_, type, &field<std::byte>(name)};
  }
  Struct pointee(const std::string& name, const std::string& type) const {
    return {*library_, type, field<void*>(name)};
  }
  Struct operator[](size_t index) const {
    return {*library_, type_, address_ + index * (*library_)[type_]};
  }

 private:
  const StockLibrary* library_;
  std::string type_;
  std::byte* address_;
};

// A communicator in which NCCL's own loader has found and started the plugins.
class StockComm {
 public:
  explicit StockComm(const StockLibrary& library);
  StockComm(const StockComm&) = delete;
  ~StockComm();

  const nccl::Net& net() const { return *comm_.field<nccl::Net*>("ncclNet"); }
  void* net_context() const { return comm_.field<void*>("netContext"); }
  const nccl::CollNet* collnet() const { return comm_.field<nccl::CollNet*>("ncclCollNet"); }
  void* collnet_context() const { return comm_.field<void*>("collNetContext"); }
  // Has the tuner that NCCL finds change the costs, which have three protocols for each algorithm.
  void tune(size_t hosts, nccl::Collective collective, size_t bytes, std::vector<float>& costs);

 private:
  const StockLibrary& library_;
  Struct comm_;
};

// Stands in for NCCL's bootstrap, through files. The rank is WEIR_RANK of WEIR_WORLD_SIZE.
class Meeting {
 public:
  using Handle = std::array<char, nccl::kHandleBytes>;

  explicit Meeting(std::filesystem::path folder);

  std::vector<Handle> gather(const Handle& own);

  const int rank;
  const int ranks;

 private:
  std::filesystem::path folder_;
  int round_ = 0;
};

}  // namespace weir::test
