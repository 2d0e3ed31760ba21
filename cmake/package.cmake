# What find_package(hcompress) reads.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/hcompress)
set(plugin_dir ${CMAKE_INSTALL_LIBDIR}/${HCOMPRESS_PLUGIN_DIR})
configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/hcompressConfig.cmake.in hcompressConfig.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS plugin_dir)
write_basic_package_version_file(hcompressConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/hcompressConfig.cmake ${PROJECT_BINARY_DIR}/hcompressConfigVersion.cmake
  DESTINATION ${package_dir})
install(EXPORT hcompressTargets NAMESPACE hcompress:: DESTINATION ${package_dir})
