set(store_test_sources *.cc ../support/postgres.cc ../support/fault_injection_proxy.cc)
klplan_program(store_tests SOURCES ${store_test_sources} USES klplan_backend GTest::gmock_main)

# The same, with the backend under ThreadSanitizer. check-races runs it.
get_target_property(store_sources klplan_store SOURCES)
get_target_property(store_uses klplan_store LINK_LIBRARIES)
get_target_property(backend_sources klplan_backend SOURCES)
get_target_property(backend_uses klplan_backend LINK_LIBRARIES)
list(REMOVE_ITEM backend_uses klplan_store)
klplan_program(store_race_tests
  SOURCES ${store_sources} ${backend_sources} ${store_test_sources}
  USES ${store_uses} ${backend_uses} GTest::gmock_main)
set_target_properties(store_race_tests PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
# Protobuf's maps have another layout if they see the sanitizer, which the packaged library does not.
# The standard library must still be told.
target_compile_options(store_race_tests PRIVATE
  -fsanitize=thread -g1 -U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1)
target_link_options(store_race_tests PRIVATE -fsanitize=thread)

klplan_program(crash_tests SOURCES processes/*.cc USES klplan_test_support GTest::gmock_main)
add_dependencies(crash_tests klplan klplan-server)

foreach(tests store_tests store_race_tests crash_tests)
  target_compile_definitions(${tests} PRIVATE KLPLAN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_compile_options(${tests} PRIVATE -O0) # Quicker to build.
endforeach()
gtest_discover_tests(store_tests PROPERTIES TIMEOUT 300)
gtest_discover_tests(crash_tests PROPERTIES TIMEOUT 300)

# Once more on PostgreSQL, but for the tests that choose their own store.
foreach(tests store_tests crash_tests service_tests)
  gtest_discover_tests(${tests} TEST_PREFIX postgresql. TEST_FILTER "-Sqlite*:Replica*"
    DISCOVERY_MODE PRE_TEST
    PROPERTIES TIMEOUT 300 ENVIRONMENT KLPLAN_TEST_STORE=postgresql)
endforeach()
