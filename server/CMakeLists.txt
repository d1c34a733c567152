find_package(OpenSSL 3 REQUIRED)
pkg_check_modules(Libpq REQUIRED IMPORTED_TARGET GLOBAL libpq)
pkg_check_modules(Prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-pull prometheus-cpp-core)

# The store, caches and jobs are free of gRPC, so that ThreadSanitizer can check them.
klplan_library(klplan_store
  SOURCES operation/log.cc store/*.cc
  USES klplan_messages absl::cleanup absl::statusor absl::strings PkgConfig::Libpq PkgConfig::xxHash
       spdlog::spdlog SQLite3::SQLite3 Threads::Threads)

klplan_library(klplan_backend
  SOURCES backend.cc jobs/*.cc models/*.cc
  USES klplan_control klplan_finite klplan_preprocessing klplan_store absl::flat_hash_map)

klplan_library(klplan_operation
  SOURCES access/*.cc operation/metrics.cc operation/container_limits.cc
  USES klplan_backend OpenSSL::Crypto PkgConfig::Prometheus)

klplan_library(klplan_rpc
  SOURCES rpc/*.cc server.cc
  USES klplan_operation klplan_services gRPC::grpc++_reflection)

klplan_program(klplan-server SOURCES main.cc USES klplan_rpc CLI11::CLI11)
target_compile_definitions(klplan-server PRIVATE KLPLAN_VERSION="${PROJECT_VERSION}")
