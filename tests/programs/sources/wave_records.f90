! wave_records STAGE: a model's output through netCDF's Fortran library, in the classic data model.
program wave_records
  use netcdf
  implicit none
  integer, parameter :: nx = 300, ny = 200
  character(*), parameter :: path = "waves.nc"
  character(16) :: stage
  integer :: file, height, depth, dimensions(3), records, record
  real :: values(nx, ny)

  call get_command_argument(1, stage)
  if (stage == "write") then
    call check(nf90_create(path, ior(nf90_netcdf4, nf90_classic_model), file))
    call check(nf90_def_dim(file, "x", nx, dimensions(1)))
    call check(nf90_def_dim(file, "y", ny, dimensions(2)))
    call check(nf90_def_dim(file, "time", nf90_unlimited, dimensions(3)))
    call check(nf90_def_var(file, "height", nf90_float, dimensions, height))
    call check(nf90_def_var(file, "depth", nf90_double, dimensions(1:2), depth))
    call check(nf90_enddef(file))
    call check(nf90_put_var(file, depth, 50 + surface(0)))
  else
    call check(nf90_open(path, merge(nf90_nowrite, nf90_write, stage == "read"), file))
    call check(nf90_inq_varid(file, "height", height))
    call check(nf90_inq_varid(file, "depth", depth))
    call check(nf90_inq_dimid(file, "time", dimensions(3)))
  end if
  call check(nf90_inquire_dimension(file, dimensions(3), len=records))

  select case (stage)
  case ("write", "append")
    do record = records + 1, records + 6
      call check(nf90_put_var(file, height, surface(record), start=[1, 1, record]))
    end do
  case ("overwrite")
    values = surface(99)
    call check(nf90_put_var(file, height, values, start=[1, 1, 3]))
    call check(nf90_put_var(file, height, values(1:40, 1:30), start=[11, 21, 8], stride=[2, 3, 1]))
    call check(nf90_put_var(file, depth, values(:, 1:10), start=[1, 101]))
  case ("read")
    do record = 1, records
      call check(nf90_get_var(file, height, values, start=[1, 1, record]))
      print *, record, sum(dble(values))
    end do
    call check(nf90_get_var(file, depth, values))
    print *, sum(dble(values))
  end select
  call check(nf90_close(file))

contains

  function surface(time)
    integer, intent(in) :: time
    real :: surface(nx, ny)
    integer :: i, j
    do concurrent(i=1:nx, j=1:ny)
      surface(i, j) = anint(500 * sin(0.05 * i + 0.3 * time) * cos(0.03 * j)) / 256
    end do
  end function

  subroutine check(status)
    integer, intent(in) :: status
    if (status /= nf90_noerr) error stop trim(nf90_strerror(status))
  end subroutine

end program
