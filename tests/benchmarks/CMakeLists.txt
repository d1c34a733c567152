klplan_program(klplan-bench SOURCES *.cc USES klplan_finite_solvers klplan_test_support)
