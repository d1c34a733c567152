klplan_library(klplan_onboard
  SOURCES onboard/*.cc files/text.cc
  USES klplan_policy absl::inlined_vector)
target_include_directories(klplan_onboard PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
if(KLPLAN_POLICY_ONLY)
  return()
endif()

klplan_library(klplan_client
  SOURCES *.cc files/*.cc loop/*.cc
  EXCEPT files/text.cc
  USES klplan_onboard klplan_preprocessing klplan_services absl::random_random LibLZMA::LibLZMA
       Threads::Threads yaml-cpp ZLIB::ZLIB ${CSV_LIBRARY} ${UTF8PROC_LIBRARY})
if(KLPLAN_LIBRARIES_ONLY)
  return()
endif()

# What the command line's larger verbs do.
klplan_library(klplan_tools
  SOURCES draft/*.cc loadtest/*.cc replay/*.cc report/*.cc
  USES klplan_client klplan_closed_loop absl::cleanup)

set(plotly ${CMAKE_CURRENT_BINARY_DIR}/plotly.min.js)
set(page ${CMAKE_CURRENT_BINARY_DIR}/report_template.cc)
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed-report.cmake)
add_custom_command(OUTPUT ${plotly}
  COMMAND ${ESBUILD} ${PLOTLY_JS} --minify --log-level=error --outfile=${plotly}
  DEPENDS ${PLOTLY_JS})
add_custom_command(OUTPUT ${page}
  COMMAND ${CMAKE_COMMAND} -DLIBRARY_FILE=${plotly} -DREPORT_DIR=${CMAKE_CURRENT_SOURCE_DIR}/report
          -DOUTPUT=${page} -P ${embed}
  DEPENDS ${plotly} ${embed} report/page.html report/page.js)
target_sources(klplan_tools PRIVATE ${page})
set_source_files_properties(${page} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

klplan_program(klplan
  SOURCES cli/*.cc
  USES klplan_tools klplan_systems CLI11::CLI11)
target_compile_definitions(klplan PRIVATE KLPLAN_VERSION="${PROJECT_VERSION}")
