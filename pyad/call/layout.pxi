# What an array must look like, where it lies in memory, and numbers as 0-d arrays.

cdef object shares_memory = np.shares_memory


# For a borrowed pointer, whose cast to an object would count references.
cdef extern from *:
    ctypedef struct Fields "PyArrayObject_fields":
        char* data
        int nd, flags
        cnp.npy_intp* dimensions
        void* descr

    bint is_exact_array "PyArray_CheckExact"(PyObject*)


@cython.final
cdef class Layout:
    """A shape and a dtype, with or without strides."""

    cdef readonly tuple shape
    cdef readonly cnp.dtype dtype
    cdef int rank
    cdef bint strided
    cdef void* plain_dtype  # `dtype`, or null if the strides are not those of C order
    cdef size_t size  # in bytes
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
        self.plain_dtype, self.size = <void*>self.dtype, self.dtype.itemsize
        for k in reversed(range(self.rank)):
            if self.strided and self.extents[k] > 1 and self.strides[k] != <Py_ssize_t>self.size:
                self.plain_dtype = NULL
            self.size *= self.extents[k]

    def __dealloc__(self):
        PyMem_Free(self.extents)

    cdef inline bint describe_plain(self, PyObject* given, pyad_array* to) noexcept:
        """As `fits` and `describe` at once, but only for a dense, aligned and writable ndarray."""
        cdef Fields* array = <Fields*>given
        cdef int k
        if not is_exact_array(given) or array.descr != self.plain_dtype or array.nd != self.rank:
            return False
        if array.flags & cnp.NPY_ARRAY_CARRAY != cnp.NPY_ARRAY_CARRAY:
            return False
        for k in range(self.rank):
            if array.dimensions[k] != self.extents[k]:
                return False
        to.data, to.identity, to.is_absent, to.strides = array.data, given, False, NULL
        to.low, to.high = <uintptr_t>array.data, <uintptr_t>array.data + self.size
        return True

    cdef inline bint fits(self, cnp.ndarray array) noexcept:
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
        if dtype == <PyObject*>self.dtype:
            return True
        return cnp.PyArray_EquivTypes(<cnp.dtype>dtype, self.dtype)


cdef inline void describe(cnp.ndarray array, pyad_array* to) noexcept:
    """Fill in the core's description of an array, which borrows from it."""
    cdef const cnp.npy_intp* shape = cnp.PyArray_DIMS(array)
    cdef const cnp.npy_intp* strides = cnp.PyArray_STRIDES(array)
    cdef uintptr_t low = <uintptr_t>cnp.PyArray_DATA(array), size = cnp.PyArray_ITEMSIZE(array)
    cdef cnp.npy_intp reach
    cdef int k, rank = cnp.PyArray_NDIM(array)
    if cnp.PyArray_IS_C_CONTIGUOUS(array):  # as every empty array is
        strides = NULL
        for k in range(rank):
            size *= shape[k]
    else:
        for k in range(rank):
            reach = (shape[k] - 1) * strides[k]
            low += min(reach, 0)
            size += max(reach, -reach)
    # One member at a time: the copy of a whole struct would wait for the stores that built it.
    to.data, to.identity, to.is_absent = cnp.PyArray_DATA(array), <void*>array, False
    to.strides, to.shape, to.rank = <const intptr_t*>strides, <const intptr_t*>shape, rank
    to.low, to.high = low, low + size


cdef inline void describe_no_array(pyad_array* to, bint is_absent) noexcept:
    to[0] = pyad_array(NULL, NULL, NULL, 0, is_absent, 0, 0, NULL)


cdef int shares(const pyad_array* a, const pyad_array* b) except -1:
    return <bint>shares_memory(<object>a.identity, <object>b.identity)


cdef inline bint repeats_elements(cnp.ndarray array) noexcept:
    cdef int k
    if cnp.PyArray_IS_C_CONTIGUOUS(array):
        return False
    for k in range(cnp.PyArray_NDIM(array)):
        if cnp.PyArray_STRIDE(array, k) == 0 and cnp.PyArray_DIM(array, k) > 1:
            return True
    return False


cdef inline object empty(Layout layout):
    return cnp.PyArray_EMPTY(layout.rank, layout.extents, layout.dtype.type_num, False)


cdef inline int store_number(cnp.ndarray cell, value) except -1:
    cdef int kind = cnp.PyArray_TYPE(cell)
    if kind == cnp.NPY_FLOAT64 and isinstance(value, float):
        (<double*>cnp.PyArray_DATA(cell))[0] = PyFloat_AS_DOUBLE(value)
    elif kind == cnp.NPY_INT64 and type(value) is int:
        (<int64_t*>cnp.PyArray_DATA(cell))[0] = value
    else:
        cell[()] = value
    return 0


cdef inline object number(cnp.ndarray cell, kind):
    if kind is float and cnp.PyArray_TYPE(cell) == cnp.NPY_FLOAT64:
        return (<double*>cnp.PyArray_DATA(cell))[0]
    value = cnp.PyArray_ToScalar(cnp.PyArray_DATA(cell), cell)
    return value if type(value) is kind else kind(value)


cdef void* allocate(size_t count, size_t size) except NULL:
    cdef void* memory = PyMem_Calloc(count + 1, size)
    if memory == NULL:
        raise MemoryError()
    return memory
