set(fuzzed klplan_tools klplan_control klplan_finite)
if(KLPLAN_FUZZ)
  klplan_program(klplan-fuzz SOURCES *.cc USES ${fuzzed})
  target_link_options(klplan-fuzz PRIVATE -fsanitize=fuzzer)
  foreach(target klplan_space klplan_policy klplan_onboard klplan_client klplan_tools
                 klplan_expression klplan_finite_problem)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
else() # Only compiled, so that it keeps up with the code.
  klplan_library(klplan-fuzz SOURCES *.cc USES ${fuzzed})
endif()
target_compile_options(klplan-fuzz PRIVATE -O0)
