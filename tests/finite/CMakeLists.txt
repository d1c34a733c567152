klplan_program(finite_tests SOURCES *.cc USES klplan_finite klplan_test_support GTest::gmock_main)
add_dependencies(finite_tests klplan klplan-server)
target_compile_options(finite_tests PRIVATE -O1) # Quicker to build.
gtest_discover_tests(finite_tests PROPERTIES TIMEOUT 300)
