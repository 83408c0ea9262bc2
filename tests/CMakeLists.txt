find_package(GTest REQUIRED)
include(GoogleTest)

hostwave_sources(sources support)
add_library(hostwave_test_support STATIC ${sources})
hostwave_defaults(hostwave_test_support)
hostwave_unity(hostwave_test_support)
target_include_directories(hostwave_test_support PUBLIC .)
target_link_libraries(hostwave_test_support PUBLIC hostwave::core)
set_source_files_properties(support/paths.cc PROPERTIES
  COMPILE_DEFINITIONS HOSTWAVE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# What several directories' tests share, and benchmarks do not use.
hostwave_sources(sources fixtures)
add_library(hostwave_test_fixtures STATIC ${sources})
hostwave_defaults(hostwave_test_fixtures)
target_compile_options(hostwave_test_fixtures PRIVATE -O0)
target_link_libraries(hostwave_test_fixtures PUBLIC hostwave_test_support GTest::gmock_main)

# Makes NAME_test from the sources in tests/NAME, linked with any further
# arguments.
function(hostwave_test name)
  hostwave_sources(sources ${name})
  add_executable(${name}_test ${sources})
  hostwave_defaults(${name}_test)
  hostwave_unity(${name}_test)
  # Optimising test bodies doubles their compile time and gains nothing.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE hostwave_test_fixtures ${ARGN})
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST)
endfunction()

foreach(name base model codec selector policy workload disruption planner verifier
             runner controller simulator driver diagnose report)
  hostwave_test(${name})
endforeach()
if(HOSTWAVE_GKE)
  foreach(name net kubernetes gke)
    hostwave_test(${name} hostwave::gke nlohmann_json::nlohmann_json)
  endforeach()
  add_executable(google_driver cluster/google_driver.cc)
  hostwave_defaults(google_driver)
  target_compile_options(google_driver PRIVATE -O0)
  target_link_libraries(google_driver PRIVATE
    hostwave::gke nlohmann_json::nlohmann_json)
  add_executable(apply_action cluster/apply.cc)
  hostwave_defaults(apply_action)
  target_link_libraries(apply_action PRIVATE hostwave::gke)
endif()
add_subdirectory(fuzz)
if(HOSTWAVE_GRPC)
  hostwave_test(grpc hostwave::grpc)
endif()
