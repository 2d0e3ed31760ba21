if(HCOMPRESS_FILTER_ONLY)
  file(GLOB sources CONFIGURE_DEPENDS analysis/*.cpp encode/*.cpp model/*.cpp options/*.cpp runtime/*.cpp select/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/(adaptive_slab|model_file|options_text|placement).cpp$")
  target_sources(hcompress_layers PRIVATE ${sources})
  hcompress_use_header(hcompress_layers nlohmann/json.hpp)
  return()
endif()

hcompress_add_sources()
target_link_libraries(hcompress_layers PRIVATE Eigen3::Eigen nlohmann_json::nlohmann_json)

file(GLOB public_headers CONFIGURE_DEPENDS api/hcompress*.h)
install(FILES ${public_headers} TYPE INCLUDE)
