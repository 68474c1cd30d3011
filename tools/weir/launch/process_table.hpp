// Reads /proc with only async-signal-safe calls.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <string_view>

#include "dataplane/base/descriptor.hpp"

namespace weir::launch {

struct ProcessStatus {
  char state = 'X';  // As ps shows it. A process that has gone is dead, and has no parent.
  pid_t parent = 0;
};

inline ProcessStatus status_of(pid_t pid) {
  constexpr std::string_view kFile = "/stat";
  std::array<char, 32> path{"/proc/"};
  kFile.copy(std::to_chars(&path[6], &path[20], pid).ptr, kFile.size());
  const Descriptor file(open(path.data(), O_RDONLY | O_CLOEXEC));
  std::array<char, 256> bytes{};
  const ssize_t size = read(file.get(), bytes.data(), bytes.size());
  const std::string_view line(bytes.data(), size < 0 ? 0 : size);
  const size_t name_end = line.rfind(')');  // The line starts "PID (NAME) STATE PARENT".
  if (name_end == std::string_view::npos || name_end + 4 >= line.size()) return {};
  ProcessStatus status{line[name_end + 2]};
  std::from_chars(line.begin() + name_end + 4, line.end(), status.parent);
  return status;
}

template <typename Visit>
void for_each_process(Visit visit) {
  const Descriptor folder(open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  alignas(dirent64) std::array<char, 8192> entries{};
  for (ssize_t size = 0; (size = getdents64(folder.get(), entries.data(), entries.size())) > 0;) {
    for (ssize_t offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[offset]);
      offset += entry->d_reclen;
      const std::string_view name = entry->d_name;
      pid_t pid = 0;
      std::from_chars(name.begin(), name.end(), pid);
      if (pid > 0) visit(pid);
    }
  }
}

}  // namespace weir::launch
