cmake_minimum_required(VERSION 3.25)
project(hostwave VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Plans and runs host maintenance of GPU and TPU nodes on GKE")

# A parent project gets hostwave::core alone unless it asks for more.
option(HOSTWAVE_GKE "Build hostwave::gke and the CLI" ${PROJECT_IS_TOP_LEVEL})
option(HOSTWAVE_GRPC "Build hostwave::grpc" ${PROJECT_IS_TOP_LEVEL})
option(HOSTWAVE_PYTHON "Build the Python package" ${PROJECT_IS_TOP_LEVEL})
option(HOSTWAVE_TESTS "Build tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(HOSTWAVE_INSTALL "Install the C++ package" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(lib)
if(HOSTWAVE_GRPC)
  add_subdirectory(bindings/grpc)
endif()
if(HOSTWAVE_GKE)
  add_subdirectory(bindings/cli)
endif()
if(HOSTWAVE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
if(HOSTWAVE_INSTALL)
  include(cmake/install.cmake)
endif()
