find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

klplan_library(klplan_test_support
  SOURCES support/*.cc
  EXCEPT support/allocations.cc
  USES klplan_tools klplan_control klplan_systems GTest::gmock)
target_compile_definitions(klplan_test_support PUBLIC
  KLPLAN_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" KLPLAN_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  $<$<BOOL:${KLPLAN_SANITIZE}>:KLPLAN_SANITIZE>)

klplan_program(core_tests
  SOURCES core/*.cc support/allocations.cc
  USES klplan_test_support GTest::gmock_main)

klplan_program(service_tests
  SOURCES server/*.cc
  USES klplan_test_support klplan_rpc GTest::gmock_main)
add_dependencies(service_tests klplan-server)

klplan_program(client_tests
  SOURCES client/*.cc end_to_end/*.cc support/allocations.cc
  USES klplan_test_support GTest::gmock_main)
add_dependencies(client_tests klplan klplan-server swing-up-offline train)

add_subdirectory(${PROJECT_SOURCE_DIR}/examples/cpp examples)
# The public headers must compile as C++20.
set_target_properties(swing-up swing-up-offline train PROPERTIES CXX_STANDARD 20)

foreach(tests core_tests service_tests client_tests)
  target_compile_options(${tests} PRIVATE -O1) # Quicker to build.
  gtest_discover_tests(${tests} PROPERTIES TIMEOUT 300)
endforeach()

add_subdirectory(finite)
add_subdirectory(fuzz)
add_subdirectory(benchmarks)
add_subdirectory(store)

klplan_program(klplan-loop-timing SOURCES timing/*.cc USES klplan_test_support)
add_dependencies(klplan-loop-timing klplan klplan-server)
