# find_package(klplan) gives klplan::client and klplan::policy. With COMPONENTS policy, it gives
# only the second, and does not look for gRPC.
string(COMPARE EQUAL "${klplan_FIND_COMPONENTS}" "policy" klplan_policy_only)
include(${CMAKE_CURRENT_LIST_DIR}/check-compiler.cmake)
klplan_check_compiler(${klplan_policy_only} klplan_NOT_FOUND_MESSAGE)
if(klplan_NOT_FOUND_MESSAGE)
  set(klplan_FOUND FALSE)
  return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/policy-dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/policy-targets.cmake)
if(klplan_policy_only)
  return()
endif()

if(NOT EXISTS ${CMAKE_CURRENT_LIST_DIR}/client-targets.cmake)
  set(klplan_FOUND FALSE)
  set(klplan_NOT_FOUND_MESSAGE "It was built with KLPLAN_POLICY_ONLY. Ask for COMPONENTS policy.")
  return()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/client-dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/client-targets.cmake)
