hcompress_add_sources()
target_link_libraries(hcompress_layers PRIVATE Eigen3::Eigen nlohmann_json::nlohmann_json)

file(GLOB public_headers CONFIGURE_DEPENDS api/hcompress*.h)
install(FILES ${public_headers} TYPE INCLUDE)
