klplan_library(klplan_expression
  SOURCES expression/*.cc
  USES Eigen3::Eigen absl::statusor absl::strings fmt::fmt)
target_link_libraries(klplan_expression PRIVATE $<BUILD_INTERFACE:taocpp::pegtl>)

klplan_library(klplan_space
  SOURCES base/statistics.cc data/*.cc space/*.cc
  USES klplan_expression klplan_messages absl::time)

# What a query needs. It links no BLAS, threads or gRPC, so that it can run on a robot.
klplan_library(klplan_policy
  SOURCES embedding/dynamics.cc embedding/kernel.cc policy/*.cc task/*.cc
  USES klplan_space hwy::hwy)
set_source_files_properties(embedding/kernel.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(KLPLAN_POLICY_ONLY)
  return()
endif()

klplan_library(klplan_preprocessing SOURCES preprocessing/*.cc USES klplan_space absl::flat_hash_set)

if(KLPLAN_LIBRARIES_ONLY)
  return()
endif()

klplan_library(klplan_parallel SOURCES base/parallel.cc USES klplan_space TBB::tbb)

file(GLOB fitting CONFIGURE_DEPENDS embedding/*.cc)
list(FILTER fitting EXCLUDE REGEX "/(dynamics|kernel).cc$")
klplan_library(klplan_embedding
  SOURCES base/blas.cc ${fitting} identification/*.cc
  USES klplan_parallel klplan_policy klplan_preprocessing PkgConfig::OpenBLAS)
target_compile_definitions(klplan_embedding PUBLIC EIGEN_USE_BLAS)

add_subdirectory(finite)

# The command line draws rollouts, and links neither BLAS nor threads.
klplan_library(klplan_closed_loop SOURCES simulation/closed_loop.cc USES klplan_policy)
klplan_library(klplan_simulation
  SOURCES simulation/*.cc
  EXCEPT simulation/closed_loop.cc
  USES klplan_closed_loop klplan_embedding klplan_iteration)

klplan_library(klplan_solver_support SOURCES solvers/*.cc USES klplan_simulation)
klplan_library(klplan_lattice SOURCES solvers/lattice/*.cc USES klplan_solver_support)
# It is instantiated for each dimension, and takes as long to compile as the rest together.
set_source_files_properties(solvers/lattice/lattice_backup.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
klplan_library(klplan_control SOURCES methods/*.cc USES klplan_lattice)

klplan_library(klplan_systems
  SOURCES systems/library.cc systems/plant.cc
  USES klplan_space)
