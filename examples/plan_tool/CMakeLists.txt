cmake_minimum_required(VERSION 4.4)
project(plan_tool CXX)

if(NOT TARGET hostwave::core)
  find_package(hostwave 0.1 REQUIRED COMPONENTS core)
endif()

add_executable(plan_tool main.cc)
target_link_libraries(plan_tool PRIVATE hostwave::core)
