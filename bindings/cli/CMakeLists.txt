# The commands are a library, which both programs link.
hostwave_sources(sources .)
list(FILTER sources EXCLUDE REGEX "main\\.cc$")
add_library(hostwave_cli STATIC ${sources})
hostwave_defaults(hostwave_cli)
hostwave_unity(hostwave_cli)
target_include_directories(hostwave_cli PUBLIC ${PROJECT_SOURCE_DIR}/bindings)
target_link_libraries(hostwave_cli PUBLIC hostwave::gke)

find_package(CLI11 REQUIRED)
target_link_libraries(hostwave_cli PRIVATE CLI11::CLI11)
target_compile_definitions(hostwave_cli PRIVATE HOSTWAVE_VERSION="${PROJECT_VERSION}")

add_executable(hostwave main.cc)
hostwave_defaults(hostwave)
target_link_libraries(hostwave PRIVATE hostwave_cli)
if(HOSTWAVE_GRPC)
  hostwave_protoc(
    OUTPUT health.pb.cc health.pb.h
    PROTOS ${CMAKE_CURRENT_SOURCE_DIR}/health.proto
    ARGUMENTS -I${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=.)
  add_executable(hostwave-grpc grpc_main.cc health.pb.cc)
  hostwave_defaults(hostwave-grpc)
  target_link_libraries(hostwave-grpc PRIVATE hostwave_cli hostwave::grpc)
  add_dependencies(hostwave hostwave-grpc)
endif()

# kubectl runs `kubectl hostwave` through a program of this name on PATH.
add_custom_command(TARGET hostwave POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink
          hostwave $<TARGET_FILE_DIR:hostwave>/kubectl-hostwave)
