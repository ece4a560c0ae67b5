# What an array must look like, and where it lies in memory.

cdef enum:
    MAX_RANK = 64

cdef object shares_memory = np.shares_memory


@cython.final
cdef class Layout:
    """A shape and a dtype, with or without strides."""

    cdef readonly tuple shape
    cdef readonly cnp.dtype dtype
    cdef int rank
    cdef bint strided
    cdef cnp.npy_intp* extents
    cdef cnp.npy_intp* strides

    def __cinit__(self, shape, dtype, byte_strides=None):
        self.shape = tuple(shape)
        self.dtype = np.dtype(dtype)
        self.rank = len(self.shape)
        self.strided = byte_strides is not None and 0 not in self.shape
        self.extents = <cnp.npy_intp*>allocate(2 * self.rank, sizeof(cnp.npy_intp))
        self.strides = self.extents + self.rank
        for k in range(self.rank):
            self.extents[k] = self.shape[k]
            self.strides[k] = byte_strides[k] if self.strided else 0

    def __dealloc__(self):
        PyMem_Free(self.extents)

    cdef bint fits(self, cnp.ndarray array) noexcept:
        cdef int k
        if cnp.PyArray_NDIM(array) != self.rank:
            return False
        for k in range(self.rank):
            if cnp.PyArray_DIM(array, k) != self.extents[k]:
                return False
            if self.strided and self.extents[k] > 1:
                if cnp.PyArray_STRIDE(array, k) != self.strides[k]:
                    return False
        cdef PyObject* dtype = <PyObject*>cnp.PyArray_DESCR(array)
        return dtype == <PyObject*>self.dtype or cnp.PyArray_EquivTypes(<cnp.dtype>dtype, self.dtype)


cdef struct Span:
    uintptr_t low
    uintptr_t high


cdef Span span_of(cnp.ndarray array) noexcept:
    """The addresses that the elements lie between."""
    cdef uintptr_t start = <uintptr_t>cnp.PyArray_DATA(array)
    cdef Span span = Span(start, start + cnp.PyArray_ITEMSIZE(array))
    cdef cnp.npy_intp reach
    cdef int k
    for k in range(cnp.PyArray_NDIM(array)):
        if cnp.PyArray_DIM(array, k) == 0:
            return Span(0, 0)
        reach = (cnp.PyArray_DIM(array, k) - 1) * cnp.PyArray_STRIDE(array, k)
        if reach < 0:
            span.low += reach
        else:
            span.high += reach
    return span


cdef inline bint meet(Span a, Span b) noexcept:
    """Whether two arrays may share elements. Only `shares_memory` can tell that they do."""
    return a.low < b.high and b.low < a.high


cdef bint repeats_elements(cnp.ndarray array) noexcept:
    cdef int k
    if cnp.PyArray_IS_C_CONTIGUOUS(array):
        return False
    for k in range(cnp.PyArray_NDIM(array)):
        if cnp.PyArray_STRIDE(array, k) == 0 and cnp.PyArray_DIM(array, k) > 1:
            return True
    return False


cdef void* allocate(size_t count, size_t size) except NULL:
    cdef void* memory = PyMem_Calloc(count + 1, size)
    if memory == NULL:
        raise MemoryError()
    return memory
