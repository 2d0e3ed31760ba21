set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS built_in_model.json)
file(READ built_in_model.json built_in_model)
configure_file(built_in_model.cpp.in built_in_model.cpp @ONLY)
target_sources(hcompress_layers PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/built_in_model.cpp)

if(HCOMPRESS_FILTER_ONLY)
  target_sources(hcompress_layers PRIVATE environment.cpp fork.cpp log.cpp words.cpp)
  return()
endif()

hcompress_add_sources()
# The target gained its namespace in yaml-cpp 0.8.
if(TARGET yaml-cpp::yaml-cpp)
  target_link_libraries(hcompress_layers PRIVATE yaml-cpp::yaml-cpp)
else()
  target_link_libraries(hcompress_layers PRIVATE yaml-cpp)
endif()
