find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

# The package as it can be imported from the build: PYTHONPATH=build/release/python
set(package ${PROJECT_BINARY_DIR}/python/hostwave)
file(MAKE_DIRECTORY ${package}/v1)

Python_add_library(hostwave_python MODULE WITH_SOABI convert.cc module.cc running.cc)
hostwave_defaults(hostwave_python)
hostwave_unity(hostwave_python)
target_include_directories(hostwave_python PRIVATE ..)
target_link_libraries(hostwave_python PRIVATE hostwave::gke pybind11::headers)
# Only the module's entry point is exported, so that nothing else in the process
# can meet our symbols.
target_link_options(hostwave_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(hostwave_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} CXX_VISIBILITY_PRESET hidden)
target_compile_definitions(hostwave_python PRIVATE HOSTWAVE_VERSION="${PROJECT_VERSION}")

add_executable(hostwave_generate_types generate_types.cc)
hostwave_defaults(hostwave_generate_types)
target_link_libraries(hostwave_generate_types PRIVATE absl::strings protobuf::libprotobuf)
set_target_properties(hostwave_generate_types PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Adds `name` to the package, as a copy of `source`.
macro(hostwave_copy source name)
  add_custom_command(
    OUTPUT ${package}/${name}
    COMMAND ${CMAKE_COMMAND} -E copy ${source} ${package}/${name}
    DEPENDS ${source})
  list(APPEND modules ${package}/${name})
endmacro()

set(modules ${package}/v1/__init__.py)
file(GLOB sources CONFIGURE_DEPENDS hostwave/*.py hostwave/*.pyi hostwave/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  hostwave_copy(${source} ${name})
endforeach()

# The dataclasses of hostwave.v1.
file(GLOB protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/hostwave/v1/*.proto)
set(service ${PROJECT_SOURCE_DIR}/proto/hostwave/v1/service.proto)
set(messages ${protos})
list(REMOVE_ITEM messages ${service})
set(descriptors ${CMAKE_CURRENT_BINARY_DIR}/descriptors.binpb)
hostwave_protoc(
  OUTPUT ${descriptors}
  PROTOS ${messages}
  ARGUMENTS --descriptor_set_out=${descriptors} --include_imports --include_source_info)
add_custom_command(
  OUTPUT ${package}/v1/__init__.py
  COMMAND hostwave_generate_types ${descriptors} ${package}/v1/__init__.py
  DEPENDS hostwave_generate_types ${descriptors})

# hostwave.v1.service_pb2 and the rest, for gRPC clients and plug-ins. The
# package would hide any that a user generated, and never imports these itself.
if(HOSTWAVE_GRPC)
  list(TRANSFORM protos REPLACE ".*/(.*)\\.proto" "v1/\\1_pb2.py" OUTPUT_VARIABLE stubs)
  list(APPEND stubs v1/service_pb2_grpc.py)
  foreach(stub IN LISTS stubs)
    hostwave_copy(${CMAKE_CURRENT_SOURCE_DIR}/protoc_module.pyi ${stub}i)
  endforeach()
  list(TRANSFORM stubs PREPEND ${package}/)
  list(APPEND modules ${stubs})
  list(POP_BACK stubs service_stub)
  hostwave_protoc(OUTPUT ${stubs} PROTOS ${protos} ARGUMENTS --python_out=${package}/..)
  hostwave_protoc(
    OUTPUT ${service_stub}
    PROTOS ${service}
    ARGUMENTS --grpc_out=${package}/..
              --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_python_plugin>)
endif()

add_custom_target(hostwave_python_modules DEPENDS ${modules})
add_dependencies(hostwave_python hostwave_python_modules)

if(SKBUILD)
  install(DIRECTORY ${package} DESTINATION . PATTERN __pycache__ EXCLUDE PATTERN *.so EXCLUDE)
  install(TARGETS hostwave_python DESTINATION hostwave)
  install(TARGETS hostwave DESTINATION ${SKBUILD_SCRIPTS_DIR})
  if(HOSTWAVE_GRPC)
    install(TARGETS hostwave-grpc DESTINATION ${SKBUILD_SCRIPTS_DIR})
  endif()
endif()
