add_library(fault_injector MODULE injector.cpp)
target_link_libraries(fault_injector PRIVATE ${CMAKE_DL_LIBS})

if(TARGET hcompress_parallel_program)
  add_executable(fault_workload workload.c)
  add_library(fault_workload_module MODULE workload.c)  # for forks.py
  foreach(target fault_workload fault_workload_module)
    target_link_libraries(${target} PRIVATE hcompress_parallel_program)
  endforeach()
endif()
