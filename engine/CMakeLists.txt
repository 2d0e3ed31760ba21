find_package(Eigen3 REQUIRED NO_MODULE)
find_package(nlohmann_json 3 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
target_sources(hcompress PRIVATE ${sources})
target_link_libraries(hcompress PRIVATE Eigen3::Eigen nlohmann_json::nlohmann_json)

file(GLOB public_headers CONFIGURE_DEPENDS hcompress*.h)
install(FILES ${public_headers} TYPE INCLUDE)
