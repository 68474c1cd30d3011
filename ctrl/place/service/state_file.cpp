#include "ctrl/place/service/state_file.hpp"

#include <fcntl.h>
#include <sodium.h>

#include <fstream>

#include "ctrl/config/spelling.hpp"
#include "dataplane/base/descriptor.hpp"
#include "dataplane/base/system_call.hpp"
#include "dataplane/base/text.hpp"

namespace weir::place {
namespace {

constexpr uint64_t kFileMagic = 0x3174'5372'6965'57;  // "WeirSt1"
constexpr size_t kMaxStateBytes = size_t{1} << 30;

struct FileHeader {
  uint64_t checksum = 0;  // Covers the rest of the file.
  uint64_t magic = kFileMagic;
  uint64_t fingerprint = 0;
  int64_t needed_until_ns = 0;
};

uint64_t checksum_of(wire::Bytes file) {
  const wire::Bytes rest = file.subspan(sizeof(FileHeader::checksum));
  std::array<uint8_t, crypto_generichash_BYTES_MIN> hash{};
  crypto_generichash(hash.data(), hash.size(), reinterpret_cast<const uint8_t*>(rest.data()),
                     rest.size(), nullptr, 0);
  return wire::load<uint64_t>(hash.data());
}

Time needed_until(const Saved& saved) {
  Time last{};
  for (const Lease& lease : saved.leases) last = std::max(last, lease.until);
  for (const SubmittedJob& job : saved.jobs)
    last = std::max(last, job.is_placed ? job.until : kNever);
  return last;
}

}  // namespace

StateFile::StateFile(const std::filesystem::path& folder, const Cluster& cluster, AgentId self)
    : path_(folder / (config::lower(cluster.name(self)) + ".leases")),
      cluster_(cluster),
      self_(self) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw std::system_error(error, "cannot make the folder " + folder.string());
}

Saved StateFile::load(Time now) const {
  if (!std::filesystem::exists(path_)) return {};
  const size_t size = std::filesystem::file_size(path_);
  std::ifstream file(path_, std::ios::binary);
  const auto read_start = [&](size_t count) {
    Buffer start(count);
    if (!file.seekg(0).read(reinterpret_cast<char*>(start.data()), std::ssize(start))) {
      checked(-1, "read " + path_.string());
    }
    return start;
  };
  const FileHeader header = size < sizeof header || size > kMaxStateBytes
                                ? FileHeader{.magic = 0}
                                : wire::load<FileHeader>(read_start(sizeof header).data());
  const Buffer bytes = read_start(header.magic == kFileMagic ? size : 0);
  if (header.magic == kFileMagic && header.checksum == checksum_of(bytes)) {
    if (header.fingerprint != cluster_.fingerprint()) {
      if (Time(Duration(header.needed_until_ns)) <= now) return {};
      throw Error(
          fmt::format("{} has jobs or leases for a fabric with other nodes or links. Release them "
                      "under the old fabric file, or remove this one",
                      path_.string()));
    }
    if (auto saved = decode_saved(wire::Bytes(bytes).subspan(sizeof header), cluster_, self_)) {
      return std::move(*saved);
    }
  }
  throw Error(path_.string() + " is damaged. Release the jobs that use this agent, and remove it");
}

void StateFile::save(const Saved& saved) const {
  const Buffer body = encode(saved);
  Buffer bytes(sizeof(FileHeader) + body.size());
  wire::store(bytes.data(),
              FileHeader{.fingerprint = cluster_.fingerprint(),
                         .needed_until_ns = needed_until(saved).time_since_epoch().count()});
  std::ranges::copy(body, bytes.begin() + sizeof(FileHeader));
  wire::store(bytes.data(), checksum_of(bytes));

  const std::string draft = path_.string() + ".new";
  const std::string action = "write " + draft;
  const Descriptor file(
      checked(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), action));
  for (wire::Bytes rest = bytes; !rest.empty();) {
    rest = rest.subspan(checked(write(file.get(), rest.data(), rest.size()), action));
  }
  checked(fsync(file.get()), action);
  checked(rename(draft.c_str(), path_.c_str()), action);
  const Descriptor folder(
      checked(open(path_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), action));
  checked(fsync(folder.get()), action);
}

}  // namespace weir::place
