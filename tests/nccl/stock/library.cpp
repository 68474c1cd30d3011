#include "tests/nccl/stock/library.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <stdexcept>

namespace weir::test {
namespace {

constexpr size_t kPageBytes = 4096;

std::map<void*, size_t> pinned;

int cuda_host_alloc(void** memory, size_t bytes, unsigned) {
  *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  pinned[*memory] = bytes;
  return *memory == MAP_FAILED ? 2 : 0;
}

int cuda_free_host(void* memory) {
  return memory == nullptr ? 0 : mprotect(memory, pinned.at(memory), PROT_NONE);
}

int cuda_get_device(int* device) { return *device = 0; }
int cuda_nothing(void*) { return 0; }

int number_in(const char* variable) {
  const char* const text = std::getenv(variable);
  return std::stoi(text != nullptr ? text : "");
}

}  // namespace

void must(nccl::Result result, const char* call) {
  if (result == nccl::Result::kSuccess) return;
  throw std::runtime_error(std::string(call) + " gave " + std::to_string(static_cast<int>(result)));
}

StockLibrary::StockLibrary(const std::filesystem::path& folder) {
  std::ifstream file(folder / "layout");
  for (std::string name, number, rest; file >> name >> number && std::getline(file, rest);) {
    layout_[name] = std::stoul(number, nullptr, 0);
  }
  void* const library = dlopen((folder / "libnccl.so.2").c_str(), RTLD_NOW | RTLD_LOCAL);
  link_map* map = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) {
    throw std::runtime_error(dlerror());
  }
  base_ = reinterpret_cast<std::byte*>(map->l_addr);
  replace("cudaHostAlloc", cuda_host_alloc);
  replace("cudaFreeHost", cuda_free_host);
  replace("cudaGetDevice", cuda_get_device);
  replace("cudaFree", cuda_nothing);
  replace("cudaThreadExchangeStreamCaptureMode", cuda_nothing);
  setenv("NCCL_CUMEM_ENABLE", "0", 1);
}

size_t StockLibrary::operator[](const std::string& name) const {
  const auto found = layout_.find(name);
  if (found == layout_.end()) throw std::runtime_error("NCCL's layout lacks " + name);
  return found->second;
}

// CUDA's runtime is linked in statically, so only a jump at its entry can replace a function.
template <typename Function>
void StockLibrary::replace(const std::string& name, Function* replacement) {
  constexpr std::array<uint8_t, 6> kJumpThroughNextWord{0xff, 0x25};  // On x86-64.
  auto* const code = symbol<std::byte>(name);
  std::byte* const page = code - reinterpret_cast<uintptr_t>(code) % kPageBytes;
  if (mprotect(page, 2 * kPageBytes, PROT_READ | PROT_WRITE) != 0) throw std::runtime_error(name);
  std::memcpy(code, kJumpThroughNextWord.data(), kJumpThroughNextWord.size());
  std::memcpy(code + kJumpThroughNextWord.size(), static_cast<void*>(&replacement), sizeof(void*));
  mprotect(page, 2 * kPageBytes, PROT_READ | PROT_EXEC);
}

Struct Struct::zeroed(const StockLibrary& library, const std::string& type, size_t count) {
  return {library, type, std::calloc(count, library[type])};
}

StockComm::StockComm(const StockLibrary& library)
    : library_(library), comm_(Struct::zeroed(library, "ncclComm")) {
  must(library_.symbol<nccl::Result(void*)>("_Z11ncclNetInitP8ncclComm")(comm_.address()),
       "ncclNetInit");
}

StockComm::~StockComm() {
  library_.symbol<nccl::Result(void*)>("_Z15ncclNetFinalizeP8ncclComm")(comm_.address());
  std::free(comm_.address());
}

void StockComm::tune(size_t hosts, nccl::Collective collective, size_t bytes,
                     std::vector<float>& costs) {
  using nccl::Entry;
  must(library_.symbol<nccl::Result(void*)>("_Z19ncclTunerPluginLoadP8ncclComm")(comm_.address()),
       "ncclTunerPluginLoad");
  const Struct tuner = comm_.pointee("tuner", "ncclTuner_v5_t");
  if (tuner.address() == nullptr) throw std::runtime_error("NCCL found no tuner");
  const auto logger = library_.symbol<std::remove_pointer_t<nccl::Logger>>(
      "_Z12ncclDebugLog17ncclDebugLogLevelmPKciS1_z");
  void* context = nullptr;
  must(tuner.field<Entry<void**, uint64_t, size_t, size_t, nccl::Logger, void*, void*>>("init")(
           &context, 0, hosts, hosts, logger, nullptr, nullptr),
       "the tuner's init");
  int channels = 0;
  must(tuner.field<decltype(nccl::TunerTable<4>::get_coll_info)>("getCollInfo")(
           context, collective, bytes, 1, costs.data(), static_cast<int>(costs.size() / 3), 3, 0,
           &channels),
       "getCollInfo");
  must(tuner.field<Entry<void*>>("finalize")(context), "the tuner's finalize");
}

Meeting::Meeting(std::filesystem::path folder)
    : rank(number_in("WEIR_RANK")),
      ranks(number_in("WEIR_WORLD_SIZE")),
      folder_(std::move(folder)) {}

std::vector<Meeting::Handle> Meeting::gather(const Handle& own) {
  const auto file_of = [&, round = round_++](int each) {
    return folder_ / (std::to_string(round) + "-" + std::to_string(each));
  };
  std::ofstream(file_of(rank)).write(own.data(), sizeof own);
  std::vector<Handle> all(static_cast<size_t>(ranks));
  for (int each = 0; each < ranks; ++each) {
    char* const handle = all[static_cast<size_t>(each)].data();
    while (!std::ifstream(file_of(each)).read(handle, sizeof own)) usleep(2000);
  }
  return all;
}

}  // namespace weir::test
