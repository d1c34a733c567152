#pragma once

#include <sys/resource.h>

namespace klplan {

// Each robot has a socket, and the usual soft limit is 1,024 open files.
inline void RaiseFileLimit() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace klplan
