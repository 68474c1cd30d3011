// Where an agent keeps its leases and jobs, so that a restart breaks no promise.
#pragma once

#include <filesystem>

#include "ctrl/place/codec.hpp"

namespace weir::place {

class StateFile {
 public:
  // It makes the folder, if need be.
  StateFile(const std::filesystem::path& folder, const Cluster& cluster, AgentId self);

  const std::filesystem::path& path() const { return path_; }
  // Nothing if there is no file. Throws Error if it is damaged, or has promises for another fabric.
  Saved load(Time now) const;
  // The old or the new state survives any crash. Throws if it cannot write.
  void save(const Saved& saved) const;

 private:
  std::filesystem::path path_;
  const Cluster& cluster_;
  AgentId self_;
};

}  // namespace weir::place
