# Debian 12's C++ runtime is older than the compiler's, so the programs load a private copy of the
# compiler's. Static linking does not work: Debian's libraries would load a second runtime.
set(runtime_directory lib/klplan)
set(CMAKE_BUILD_RPATH ${PROJECT_BINARY_DIR}/${runtime_directory})
cmake_path(RELATIVE_PATH runtime_directory BASE_DIRECTORY ${CMAKE_INSTALL_BINDIR}
  OUTPUT_VARIABLE relative_runtime_directory)
set(CMAKE_INSTALL_RPATH $ORIGIN/${relative_runtime_directory})
set(CMAKE_INSTALL_REMOVE_ENVIRONMENT_RPATH ON) # conda-forge's GCC adds its own prefix.
# Unlike RUNPATH, RPATH also applies to the dependencies of Debian's libraries.
add_link_options(LINKER:--disable-new-dtags)

file(MAKE_DIRECTORY ${CMAKE_BUILD_RPATH})
foreach(library libstdc++.so.6 libgcc_s.so.1)
  find_file(path_of_${library} ${library} PATHS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES}
    NO_DEFAULT_PATH NO_CACHE REQUIRED)
  # Replaced by renaming, because a running program may have the previous copy mapped.
  set(copy ${CMAKE_BUILD_RPATH}/${library})
  execute_process(COMMAND ${CMAKE_STRIP} --strip-unneeded -o ${copy}.tmp ${path_of_${library}}
    COMMAND_ERROR_IS_FATAL ANY)
  file(RENAME ${copy}.tmp ${copy})
  install(FILES ${copy} DESTINATION ${runtime_directory} COMPONENT programs)
endforeach()
