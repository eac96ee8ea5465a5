/* Two things cffi cannot do at the speed that small objects need: take the addresses of a whole
 * list of buffers, and make `bytes` objects for C to fill. These run with the GIL held. */
#include <Python.h>
#include <sys/mman.h>

#include "core.h"

/* Python 3.10's stable ABI has no Py_buffer. It has this, which later headers leave out. */
PyAPI_FUNC(int) PyObject_AsReadBuffer(PyObject *, const void **, Py_ssize_t *);
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define MIB ((size_t)1 << 20)

/* A memoryview takes the item's place in the list, so that it can be neither freed nor resized. */
static int pin_item(PyObject *list, Py_ssize_t i, span *pinned) {
    PyObject *item = PyList_GetItem(list, i);
    Py_ssize_t size;
    if (!item) return -1;
    if (PyBytes_CheckExact(item)) {
        PyBytes_AsStringAndSize(item, (char **)&pinned->at, &size);
    } else {
        PyObject *view = PyMemoryView_FromObject(item);
        if (!view || PyList_SetItem(list, i, view) < 0) return -1;
        if (PyObject_AsReadBuffer(view, (const void **)&pinned->at, &size) < 0) {
            PyErr_SetString(PyExc_TypeError, "the buffer is not contiguous; copy it with bytes() first");
            return -1;
        }
    }
    pinned->size = size;
    return 0;
}

/* pin(list) -> the table of its buffers' spans, valid for as long as the list is left alone. */
static PyObject *pin(PyObject *module, PyObject *list) {
    Py_ssize_t count = PyList_Size(list);
    PyObject *table = count < 0 ? NULL : PyBytes_FromStringAndSize(NULL, count * sizeof(span));
    if (!table) return NULL;
    span *spans = (span *)PyBytes_AsString(table);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (pin_item(list, i, &spans[i]) < 0) {
            Py_DECREF(table);
            return NULL;
        }
    }
    return table;
}

/* Page faults cost more than the coding does. glibc returns freed memory to the kernel once it
 * exceeds twice the largest block yet freed (counting those under 32 MiB), so a stripe allocated
 * as k+m pieces would be faulted in afresh by every call. Show it the stripe as one block. */
static void keep_heap_for(size_t total) {
    static size_t largest = MIB / 8;
    total = smaller(total, 31 * MIB);
    if (total > largest) {
        void *volatile untouched = malloc(largest = total);
        free(untouched);
    }
}

static PyObject *new_bytes(Py_ssize_t size) {
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, size);
#ifdef MADV_HUGEPAGE
    if (bytes && (size_t)size >= 4 * MIB) {
        uintptr_t at = (uintptr_t)PyBytes_AsString(bytes), skip = -at % (2 * MIB);
        madvise((void *)(at + skip), (size - skip) / (2 * MIB) * (2 * MIB), MADV_HUGEPAGE);
    }
#endif
    return bytes;
}

/* blank(size) -> uninitialised bytes, which nobody may see before C has filled them. */
static PyObject *blank(PyObject *module, PyObject *argument) {
    Py_ssize_t size = PyLong_AsSsize_t(argument);
    return size == -1 && PyErr_Occurred() ? NULL : new_bytes(size);
}

/* blanks(sizes) -> a list of such bytes. */
static PyObject *blanks(PyObject *module, PyObject *sizes) {
    Py_ssize_t count = PyList_Size(sizes);
    PyObject *list = count < 0 ? NULL : PyList_New(count);
    if (!list) return NULL;
    size_t total = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *bytes = blank(module, PyList_GetItem(sizes, i));
        if (!bytes) {
            Py_DECREF(list);
            return NULL;
        }
        total += PyBytes_Size(bytes);
        PyList_SetItem(list, i, bytes);
    }
    keep_heap_for(total);
    return list;
}

int sp_add_buffer_functions(uintptr_t module) {
    static PyMethodDef functions[] = {
        {"pin", pin, METH_O}, {"blank", blank, METH_O}, {"blanks", blanks, METH_O}, {NULL}};
    PyGILState_STATE gil = PyGILState_Ensure();
    int status = PyModule_AddFunctions((PyObject *)module, functions);
    PyGILState_Release(gil);
    return status;
}

/* Whether any span from `first_output` on shares a byte with one before it. */
bool sp_overlap(sp_spans table, size_t count, size_t first_output) {
    const span *spans = table;
    for (const span *a = spans + first_output; a < spans + count; a++)
        for (const span *b = spans; b < a; b++)
            if (a->size && b->size && (uintptr_t)a->at < (uintptr_t)b->at + b->size &&
                (uintptr_t)b->at < (uintptr_t)a->at + a->size)
                return true;
    return false;
}
