find_package(yaml-cpp REQUIRED)

target_sources(hcompress PRIVATE config.cpp default_tiers.cpp log.cpp paths.cpp schema.cpp units.cpp words.cpp)
# The target gained its namespace in yaml-cpp 0.8.
target_link_libraries(hcompress PRIVATE $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
