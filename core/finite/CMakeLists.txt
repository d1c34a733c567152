klplan_library(klplan_iteration SOURCES iteration.cc USES klplan_parallel)

klplan_library(klplan_finite_solvers
  SOURCES sparse/*.cc solvers/*.cc
  USES klplan_iteration PkgConfig::OpenBLAS)
target_compile_definitions(klplan_finite_solvers PUBLIC EIGEN_USE_BLAS)

klplan_library(klplan_finite_problem
  SOURCES problem/*.cc
  USES klplan_finite_solvers absl::flat_hash_map ${UTF8PROC_LIBRARY})
klplan_library(klplan_finite SOURCES methods/*.cc analysis/*.cc USES klplan_finite_problem)
