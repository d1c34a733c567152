# Cross-compiles with conda-forge's gxx_impl_linux-aarch64, which must be on the PATH. Give the robot's
# libraries in -DCMAKE_SYSROOT.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-conda-linux-gnu-g++)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)

# This compiler does not search Debian's multiarch directories by itself.
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)
set(library_directory ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu)
set(CMAKE_C_FLAGS_INIT "-idirafter ${CMAKE_SYSROOT}/usr/include/aarch64-linux-gnu -B${library_directory}")
set(CMAKE_CXX_FLAGS_INIT ${CMAKE_C_FLAGS_INIT})
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wl,-rpath-link,${library_directory}:${CMAKE_SYSROOT}/lib/aarch64-linux-gnu")
