add_library(fault_injector MODULE injector.cpp)

find_library(NETCDF_LIBRARY netcdf)
find_path(NETCDF_INCLUDE_DIR netcdf.h)
if(TARGET hcompress_parallel_program AND NETCDF_LIBRARY AND NETCDF_INCLUDE_DIR)
  add_executable(fault_workload workload.c)
  add_library(fault_workload_module MODULE workload.c)  # for forks.py
  foreach(target fault_workload fault_workload_module)
    target_include_directories(${target} SYSTEM PRIVATE ${NETCDF_INCLUDE_DIR})
    target_link_libraries(${target} PRIVATE hcompress_parallel_program ${NETCDF_LIBRARY})
  endforeach()
endif()
