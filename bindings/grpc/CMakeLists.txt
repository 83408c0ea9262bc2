hostwave_sources(sources .)
add_library(hostwave_grpc STATIC ${sources})
add_library(hostwave::grpc ALIAS hostwave_grpc)
hostwave_defaults(hostwave_grpc)
target_include_directories(hostwave_grpc PRIVATE ..)
hostwave_unity(hostwave_grpc)
hostwave_protos(hostwave_grpc service)

set(stubs ${HOSTWAVE_GENERATED}/hostwave/v1/service.grpc.pb)
hostwave_protoc(
  OUTPUT ${stubs}.cc ${stubs}.h
  PROTOS ${PROJECT_SOURCE_DIR}/proto/hostwave/v1/service.proto
  ARGUMENTS --grpc_out=${HOSTWAVE_GENERATED}
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
target_sources(hostwave_grpc PRIVATE ${stubs}.cc)
add_custom_target(hostwave_grpc_stubs DEPENDS ${stubs}.h)
add_dependencies(hostwave_grpc_stubs hostwave_grpc_headers)
add_dependencies(hostwave_grpc hostwave_grpc_stubs)

target_link_libraries(hostwave_grpc
  PUBLIC hostwave::core gRPC::grpc++
  PRIVATE gRPC::grpc++_reflection)
