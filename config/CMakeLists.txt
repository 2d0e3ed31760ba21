find_package(yaml-cpp REQUIRED)

target_sources(hcompress PRIVATE
  config.cpp default_tiers.cpp environment.cpp log.cpp paths.cpp requirements.cpp schema.cpp units.cpp words.cpp)
# The target gained its namespace in yaml-cpp 0.8.
if(TARGET yaml-cpp::yaml-cpp)
  target_link_libraries(hcompress PRIVATE yaml-cpp::yaml-cpp)
else()
  target_link_libraries(hcompress PRIVATE yaml-cpp)
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS built_in_model.json)
file(READ built_in_model.json built_in_model)
configure_file(built_in_model.cpp.in built_in_model.cpp @ONLY)
target_sources(hcompress PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/built_in_model.cpp)
