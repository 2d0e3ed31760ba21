find_package(PkgConfig REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis>=1.0)

hcompress_add_sources()
target_link_libraries(hcompress_layers PRIVATE PkgConfig::hiredis)
