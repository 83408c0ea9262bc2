cmake_minimum_required(VERSION 4.4)
project(scheduler CXX)

if(NOT TARGET hostwave::core)
  find_package(hostwave 0.1 REQUIRED COMPONENTS core)
endif()

add_executable(scheduler datacenter.cc main.cc)
target_link_libraries(scheduler PRIVATE hostwave::core)
