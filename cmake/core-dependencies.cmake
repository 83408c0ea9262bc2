# What hostwave::core links. The build and the installed package both read this;
# each sets `hostwave_need` to the arguments that its searches take.

# A parent project's own Abseil and protobuf are reused, since two copies of
# either cannot share a process.
if(NOT TARGET absl::status)
  find_package(absl ${hostwave_need})
endif()
if(NOT TARGET protobuf::libprotobuf)
  # From version 22, only protobuf's own package file says what it links.
  find_package(Protobuf CONFIG QUIET)
  if(NOT Protobuf_FOUND)
    find_package(Protobuf MODULE ${hostwave_need})
  endif()
endif()
if(NOT TARGET simdjson::simdjson)
  find_package(simdjson ${hostwave_need})
endif()
find_package(SQLite3 ${hostwave_need})
find_package(Threads ${hostwave_need})
find_package(PkgConfig ${hostwave_need})
if(PKG_CONFIG_FOUND)
  pkg_check_modules(yaml ${hostwave_need} IMPORTED_TARGET yaml-0.1)
endif()
