# Gives one of our targets the project's language level, warnings and private
# include path.
function(hostwave_defaults target)
  target_compile_features(${target} PUBLIC cxx_std_23)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  # -Wno-cpp: Debian's Abseil includes <ciso646>, which libstdc++ warns of.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wno-cpp -Wno-missing-field-initializers -fno-semantic-interposition)
endfunction()

# Sets `variable` to the C++ sources in the given directories.
function(hostwave_sources variable)
  list(TRANSFORM ARGN APPEND "/*.cc" OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# Compiles the sources of `target` as one translation unit, so that the headers
# of Abseil and protobuf are parsed and instantiated once.
function(hostwave_unity target)
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ${HOSTWAVE_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0
    UNITY_BUILD_RELOCATABLE ON)
endfunction()

set(HOSTWAVE_GENERATED ${PROJECT_BINARY_DIR}/generated)

# Adds the rule that runs protoc with ARGUMENTS on PROTOS to make OUTPUT.
function(hostwave_protoc)
  cmake_parse_arguments(rule "" "" "OUTPUT;PROTOS;ARGUMENTS" ${ARGN})
  file(MAKE_DIRECTORY ${HOSTWAVE_GENERATED})
  # A protoc that a parent project builds cannot find timestamp.proto by itself.
  set(builtin $<TARGET_PROPERTY:protobuf::libprotobuf,INTERFACE_INCLUDE_DIRECTORIES>)
  add_custom_command(
    OUTPUT ${rule_OUTPUT}
    COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR}/proto "-I$<JOIN:${builtin},;-I>"
            ${rule_ARGUMENTS} ${rule_PROTOS}
    DEPENDS ${rule_PROTOS} protobuf::protoc
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

# Compiles proto/hostwave/v1/NAME.proto into `target`, for each NAME. The
# target `target`_headers only generates the code.
function(hostwave_protos target)
  foreach(name IN LISTS ARGN)
    set(stem ${HOSTWAVE_GENERATED}/hostwave/v1/${name})
    hostwave_protoc(
      OUTPUT ${stem}.pb.cc ${stem}.pb.h
      PROTOS ${PROJECT_SOURCE_DIR}/proto/hostwave/v1/${name}.proto
      ARGUMENTS --cpp_out=${HOSTWAVE_GENERATED})
    target_sources(${target} PRIVATE ${stem}.pb.cc)
    set_source_files_properties(${stem}.pb.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    list(APPEND headers ${stem}.pb.h)
  endforeach()
  add_custom_target(${target}_headers DEPENDS ${headers})
  add_dependencies(${target} ${target}_headers)
endfunction()
