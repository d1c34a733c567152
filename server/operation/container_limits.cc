#include "server/operation/container_limits.h"

#include <fstream>

#include <unistd.h>

#include "core/base/parallel.h"

namespace klplan {

ContainerLimits ContainerLimits::Detect(const std::filesystem::path& cgroup) {
  ContainerLimits limits{GetWorkerCount(), static_cast<double>(sysconf(_SC_PHYS_PAGES)) *
                                               static_cast<double>(sysconf(_SC_PAGESIZE))};
  // Without a limit, each file begins with the word "max".
  if (double quota = 0, period = 0; std::ifstream(cgroup / "cpu.max") >> quota >> period) {
    limits.core_count = std::min(limits.core_count, static_cast<int>(std::ceil(quota / period)));
  }
  if (double limit = 0; std::ifstream(cgroup / "memory.max") >> limit)
    limits.memory_bytes = std::min(limits.memory_bytes, limit);
  return limits;
}

// The cache and each of two solves use at most a quarter of the memory.
void ContainerLimits::ApplyDefaults(BackendOptions& options) const {
  const auto quarter_mb = static_cast<uint32_t>(memory_bytes / 4 / (1U << 20U));
  options.query_threads = std::clamp(core_count / 2, 1, 4);
  options.cache_mb = std::min(options.cache_mb, quarter_mb);
  options.solve_memory_mb = std::min(options.solve_memory_mb, quarter_mb);
}

}  // namespace klplan
