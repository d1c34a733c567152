# Gives a target of our own sources its include root, warnings and dependencies.
#
# Its sources compile as one unit, because parsing Eigen and gRPC once is what keeps the build and
# clang-tidy quick. Names in anonymous namespaces must therefore be unique within a target.
function(klplan_configure target)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_include_directories(${target} SYSTEM PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cmake/system_headers>)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow $<$<BOOL:${KLPLAN_WERROR}>:-Werror>)
  target_link_libraries(${target} PUBLIC ${ARGN})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${KLPLAN_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# SOURCES may be patterns, such as rpc/*.cc.
function(klplan_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;EXCEPT;USES")
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  list(TRANSFORM arg_EXCEPT PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  list(REMOVE_ITEM sources ${arg_EXCEPT})
  add_library(${target} STATIC ${sources})
  klplan_configure(${target} ${arg_USES})
endfunction()

function(klplan_program target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  add_executable(${target} ${sources})
  klplan_configure(${target} ${arg_USES})
endfunction()
