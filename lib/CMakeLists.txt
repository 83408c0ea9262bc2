# Adds the library hostwave::`name`, made of one object library for each of
# DIRECTORIES. docs/architecture.md says which directory may include which.
function(hostwave_library name)
  cmake_parse_arguments(library "" "" "DIRECTORIES;PUBLIC;PRIVATE" ${ARGN})
  add_library(hostwave_${name} STATIC)
  add_library(hostwave::${name} ALIAS hostwave_${name})
  hostwave_defaults(hostwave_${name})
  target_include_directories(hostwave_${name} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_include_directories(hostwave_${name} SYSTEM PUBLIC
    $<BUILD_INTERFACE:${HOSTWAVE_GENERATED}>)
  target_link_libraries(hostwave_${name}
    PUBLIC ${library_PUBLIC} PRIVATE ${library_PRIVATE})
  foreach(directory IN LISTS library_DIRECTORIES)
    string(MAKE_C_IDENTIFIER hostwave_lib_${directory} objects)
    hostwave_sources(sources ${directory})
    add_library(${objects} OBJECT ${sources})
    hostwave_defaults(${objects})
    hostwave_unity(${objects})
    target_include_directories(${objects} PRIVATE ${PROJECT_SOURCE_DIR}/include)
    target_include_directories(${objects} SYSTEM PRIVATE ${HOSTWAVE_GENERATED})
    target_link_libraries(${objects} PRIVATE ${library_PUBLIC} ${library_PRIVATE})
    add_dependencies(${objects} hostwave_core_headers)
    target_sources(hostwave_${name} PRIVATE $<TARGET_OBJECTS:${objects}>)
  endforeach()
endfunction()

hostwave_library(core
  DIRECTORIES base model codec selector policy workload placement budget disruption
              solver planner verifier runner runner/workflows controller simulator
              driver diagnose report
  PUBLIC absl::function_ref absl::span absl::status absl::statusor
         absl::strings absl::time protobuf::libprotobuf
  PRIVATE absl::btree absl::cleanup absl::flat_hash_map absl::flat_hash_set
          absl::inlined_vector absl::node_hash_map absl::str_format
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
          PkgConfig::yaml simdjson::simdjson SQLite3::SQLite3 Threads::Threads)
hostwave_protos(hostwave_core action budget findings nodes plan policy run)

if(HOSTWAVE_GKE)
  hostwave_library(gke
    DIRECTORIES net kubernetes gke
    PUBLIC hostwave::core
    PRIVATE absl::btree absl::cleanup absl::flat_hash_map absl::flat_hash_set
            absl::str_format CURL::libcurl $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
            OpenSSL::Crypto PkgConfig::httplib simdjson::simdjson Threads::Threads)
endif()
