# What `cmake --install` puts in place: the components "programs" and "dev".
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/klplan)
set(header_dir ${CMAKE_INSTALL_INCLUDEDIR}/klplan)

# Installs `library` as klplan::NAME, with the further libraries that it links.
function(klplan_export name library)
  add_library(klplan::${name} ALIAS ${library})
  set_target_properties(${library} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(${library} PUBLIC cxx_std_20) # For the public headers.
  foreach(target ${library} ${ARGN})
    # A robot's controller is often a plug-in, and so a shared object.
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  endforeach()
  install(TARGETS ${library} ${ARGN} EXPORT ${name}-targets COMPONENT dev
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${name}-targets NAMESPACE klplan:: DESTINATION ${package_dir} COMPONENT dev)
  install(FILES cmake/${name}-dependencies.cmake DESTINATION ${package_dir} COMPONENT dev)
endfunction()

write_basic_package_version_file(klplan-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/klplan-config.cmake cmake/check-compiler.cmake
  ${PROJECT_BINARY_DIR}/klplan-config-version.cmake DESTINATION ${package_dir} COMPONENT dev)

klplan_export(policy klplan_onboard klplan_policy klplan_space klplan_expression klplan_messages)
# On arm64 GCC would fuse multiplications and additions, so that a robot's answers would differ from
# those that the server validated.
target_compile_options(klplan_policy PRIVATE -ffp-contract=off)
install(FILES client/include/klplan/answer.h client/include/klplan/local_policy.h
  DESTINATION ${header_dir} COMPONENT dev)
install(DIRECTORY cmake/system_headers DESTINATION ${header_dir} COMPONENT dev)
target_include_directories(klplan_messages SYSTEM INTERFACE
  $<INSTALL_INTERFACE:${header_dir}/system_headers>)
if(KLPLAN_POLICY_ONLY)
  return()
endif()

klplan_export(client klplan_client klplan_preprocessing klplan_services)
install(FILES client/include/klplan/api.h client/include/klplan/control_loop.h
  DESTINATION ${header_dir} COMPONENT dev)
install(DIRECTORY ${PROJECT_BINARY_DIR}/proto/klplan/v1 proto/klplan/v1
  DESTINATION ${header_dir} COMPONENT dev FILES_MATCHING PATTERN *.h PATTERN *.proto)
install(DIRECTORY ${PROJECT_BINARY_DIR}/proto/grpc DESTINATION ${header_dir}/api COMPONENT dev
  FILES_MATCHING PATTERN *.h)
# What api.h includes, by its path in this tree.
target_include_directories(klplan_client INTERFACE $<INSTALL_INTERFACE:${header_dir}/api>)
foreach(header client/client.h client/endpoint.h client/files/csv.h client/files/yaml.h
               core/base/status.h)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${header_dir}/api/${folder} COMPONENT dev)
endforeach()
if(KLPLAN_LIBRARIES_ONLY)
  return()
endif()

install(TARGETS klplan klplan-server COMPONENT programs)
