# Ordinary MPI programs, which know nothing of hcompress.
if(NOT TARGET hcompress_parallel_program)
  return()
endif()

add_library(particles STATIC job.c particles.c)
target_link_libraries(particles PUBLIC hcompress_parallel_program)
foreach(example vpic_io bdcats_io)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE particles)
endforeach()
