# What klplan::policy links. find_package(klplan) reads this too.
find_package(Protobuf REQUIRED) # Module mode, and before gRPC: Debian ships no config for it.
find_package(absl CONFIG REQUIRED)
find_package(Eigen3 3.4 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
