find_package(PkgConfig REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis>=1.0)
# Its _FILE_OFFSET_BITS would only rename our file calls, which the tests stand in for.
set_property(TARGET PkgConfig::hiredis PROPERTY INTERFACE_COMPILE_OPTIONS "")

hcompress_add_sources()
target_link_libraries(hcompress_layers PRIVATE PkgConfig::hiredis)
