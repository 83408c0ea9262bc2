include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/hostwave)

# One file of targets each, so that using hostwave::core takes neither curl nor
# gRPC.
foreach(part core gke grpc)
  if(TARGET hostwave_${part})
    set_target_properties(hostwave_${part} PROPERTIES EXPORT_NAME ${part})
    install(TARGETS hostwave_${part} EXPORT hostwave-${part}
            INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    install(EXPORT hostwave-${part} NAMESPACE hostwave::
            DESTINATION ${package_directory})
  endif()
endforeach()

if(TARGET hostwave)
  install(TARGETS hostwave)
  install(PROGRAMS $<TARGET_FILE_DIR:hostwave>/kubectl-hostwave TYPE BIN)
endif()

if(TARGET hostwave-grpc)
  install(TARGETS hostwave-grpc)
endif()

# The protos lie beside the headers, for clients and plug-ins in any language.
install(DIRECTORY include/hostwave proto/hostwave ${HOSTWAVE_GENERATED}/hostwave
        TYPE INCLUDE FILES_MATCHING PATTERN *.h PATTERN *.proto)

write_basic_package_version_file(hostwave-config-version.cmake
  COMPATIBILITY SameMinorVersion)
install(FILES cmake/hostwave-config.cmake cmake/core-dependencies.cmake
              ${PROJECT_BINARY_DIR}/hostwave-config-version.cmake
        DESTINATION ${package_directory})
