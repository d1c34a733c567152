# Sets `error_variable` to a message if GCC is too old, and to "" otherwise. find_package(klplan) reads
# this too, because the static libraries need the C++ runtime of the compiler that built them.
function(klplan_check_compiler policy_only error_variable)
  set(minimum_version 16)
  if(CMAKE_CROSSCOMPILING AND policy_only)
    set(minimum_version 15) # The newest cross compiler for arm64 that klplan is tested with.
  endif()
  set(error "")
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS minimum_version)
    string(CONCAT error "klplan requires GCC ${minimum_version}, but ${CMAKE_CXX_COMPILER} is version "
      "${CMAKE_CXX_COMPILER_VERSION}. Install it as klplan's docs/install.md describes, then delete "
      "${CMAKE_BINARY_DIR}/CMakeCache.txt, which stores the compiler's path.")
  endif()
  set(${error_variable} "${error}" PARENT_SCOPE)
endfunction()
