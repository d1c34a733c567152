#pragma once

#include <filesystem>

#include "server/backend.h"

namespace klplan {

// The cores and the memory that this process may use.
struct ContainerLimits {
  // Returns the minimum of the host's resources and the limits of `cgroup` (version 2).
  static ContainerLimits Detect(const std::filesystem::path& cgroup = "/sys/fs/cgroup");

  // Sets the thread count and the memory limits of `options` from these limits.
  void ApplyDefaults(BackendOptions& options) const;

  int core_count = 1;
  double memory_bytes = 0;
};

}  // namespace klplan
