! Recovers a rod's diffusivity from its final temperatures, by gradient descent. See rod.py.
program main
  use, intrinsic :: iso_c_binding
  use rod
  implicit none
  integer(c_int8_t), allocatable, target :: memory(:)
  type(c_ptr) :: work
  real(c_double) :: start(50) = 0, observed(50), y(50), nu = 0.1d0, slope
  integer :: step

  allocate (memory(rod_work_bytes()))
  work = c_loc(memory)
  start(21:30) = 1
  call check(rod_forward(work, observed, start, 0.3d0))

  do step = 1, 100
    call check(rod_forward(work, y, start, nu))
    call check(rod_pullback(work, y, start, nu, y - observed, slope, zero_nu=1))
    nu = nu - 0.05d0*slope
  end do
  print "(a, f6.4)", "nu = ", nu
  print "(a)", rod_message(rod_forward(work, y, start, 0.7d0))
  deallocate (memory)

contains

  subroutine check(status)
    integer(c_int64_t), intent(in) :: status

    if (status == rod_ok) return
    print "(a)", rod_message(status)
    error stop
  end subroutine
end program
