# A project of a robot's own. It takes klplan as installed, or from -DKLPLAN_GIT=URL.
cmake_minimum_required(VERSION 4.4)
project(my_robot LANGUAGES C CXX)

if(KLPLAN_GIT)
  include(FetchContent)
  FetchContent_Declare(klplan GIT_REPOSITORY ${KLPLAN_GIT} GIT_TAG ${KLPLAN_GIT_TAG})
  FetchContent_MakeAvailable(klplan)
elseif(KLPLAN_POLICY_ONLY)
  find_package(klplan 0.1 REQUIRED COMPONENTS policy)
elseif(NOT TARGET klplan::policy)
  find_package(klplan 0.1 REQUIRED)
endif()

add_executable(swing-up-offline swing_up_offline.cc)
target_link_libraries(swing-up-offline PRIVATE klplan::policy)

if(NOT KLPLAN_POLICY_ONLY)
  add_executable(swing-up swing_up.cc)
  target_link_libraries(swing-up PRIVATE klplan::client)

  add_executable(train train.cc)
  target_link_libraries(train PRIVATE klplan::client)
endif()
