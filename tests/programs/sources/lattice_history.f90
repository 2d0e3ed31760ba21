! lattice_history STAGE: a contiguous state and an extendible history, through HDF5's Fortran library.
program lattice_history
  use hdf5
  implicit none
  integer(hsize_t), parameter :: n = 256, frame(3) = [n, n, 1_hsize_t]
  character(*), parameter :: path = "lattice.h5"
  character(16) :: stage
  integer(hid_t) :: file, state, history, space, properties
  integer(hsize_t) :: extent(3), limits(3), step
  integer :: status
  double precision :: values(n, n)

  call get_command_argument(1, stage)
  call h5open_f(status); call check()
  if (stage == "write") then
    call create()
  else
    call h5fopen_f(path, merge(H5F_ACC_RDONLY_F, H5F_ACC_RDWR_F, stage == "read"), file, status); call check()
    call h5dopen_f(file, "state", state, status); call check()
    call h5dopen_f(file, "history", history, status); call check()
  end if
  call h5dget_space_f(history, space, status); call check()
  call h5sget_simple_extent_dims_f(space, extent, limits, status); call check()

  select case (stage)
  case ("write", "append")
    call h5dset_extent_f(history, [n, n, extent(3) + 4], status); call check()
    do step = extent(3), extent(3) + 3
      call save(step, lattice(int(step)))
    end do
  case ("overwrite")
    call save(2_hsize_t, lattice(99))
  case ("read")
    call h5dread_f(state, H5T_NATIVE_DOUBLE, values, frame, status); call check()
    print *, extent, sum(values), values(7, 9)
  end select
  ! As many Fortran programs do, it leaves its dataspaces and property lists to the library.
  call h5dclose_f(state, status); call check()
  call h5dclose_f(history, status); call check()
  call h5fclose_f(file, status); call check()
  call h5close_f(status); call check()

contains

  subroutine create()
    call h5fcreate_f(path, H5F_ACC_TRUNC_F, file, status); call check()
    call h5screate_simple_f(2, frame(1:2), space, status); call check()
    call h5dcreate_f(file, "state", H5T_NATIVE_DOUBLE, space, state, status); call check()
    call h5screate_simple_f(3, [n, n, 0_hsize_t], space, status, [n, n, H5S_UNLIMITED_F]); call check()
    call h5pcreate_f(H5P_DATASET_CREATE_F, properties, status); call check()
    call h5pset_chunk_f(properties, 3, [n, n / 2, 3_hsize_t], status); call check()
    call h5dcreate_f(file, "history", H5T_IEEE_F32BE, space, history, status, properties); call check()
  end subroutine

  subroutine save(place, sites)
    integer(hsize_t), intent(in) :: place
    double precision, intent(in) :: sites(n, n)
    integer(hid_t) :: memory
    call h5dwrite_f(state, H5T_NATIVE_DOUBLE, sites, frame, status); call check()
    call h5screate_simple_f(3, frame, memory, status); call check()
    call h5dget_space_f(history, space, status); call check()
    call h5sselect_hyperslab_f(space, H5S_SELECT_SET_F, [0_hsize_t, 0_hsize_t, place], frame, status); call check()
    call h5dwrite_f(history, H5T_NATIVE_DOUBLE, sites, frame, status, memory, space); call check()
  end subroutine

  function lattice(time)
    integer, intent(in) :: time
    double precision :: lattice(n, n)
    integer :: i, j
    do concurrent(i=1:n, j=1:n)
      lattice(i, j) = anint(300 * (1 + sin(0.04d0 * i + time) * sin(0.02d0 * j))) / 64
    end do
  end function

  subroutine check()
    if (status < 0) error stop "an HDF5 call failed"
  end subroutine

end program
