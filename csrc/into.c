/* Compute into the caller's buffers. Each function is one call from Python, because a memoryview
 * for each buffer, as `pin` makes, would cost more than allocating the result does. */
#include "buffers.h"
#include "fragment.h"

/* The buffers of a list. `spans` has room for a second copy of its `count` entries. */
typedef struct {
    Py_ssize_t count;
    Py_buffer *buffers;
    span *spans;
} held_list;

/* The first `optional` items may be None. */
static bool hold_list(PyObject *list, Py_ssize_t optional, held_list *held) {
    Py_ssize_t count = PyList_Size(list);
    *held = (held_list){0, PyMem_Malloc(count * (sizeof(Py_buffer) + 2 * sizeof(span)))};
    if (!held->buffers) return PyErr_NoMemory();
    held->spans = (span *)(held->buffers + count);
    for (Py_ssize_t i = 0; i < count; held->count = ++i) {
        PyObject *item = PyList_GetItem(list, i);
        if (i < optional && item == Py_None)
            held->buffers[i].obj = NULL, held->spans[i] = (span){0};
        else if (!hold(item, &held->buffers[i], &held->spans[i]))
            return false;
    }
    return true;
}

static void release(held_list *held) {
    for (Py_ssize_t i = 0; i < held->count; i++) PyBuffer_Release(&held->buffers[i]);
    PyMem_Free(held->buffers);
}

#define RELEASED_ON_RETURN __attribute__((cleanup(release)))

/* encode_into(scheme, plan, [object, *outputs]) -> the size of a fragment. */
static PyObject *encode_into(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    const sp_scheme *scheme = address_of(args[0]);
    const sp_plan *plan = address_of(args[1]);
    held_list held RELEASED_ON_RETURN;
    if (!hold_list(args[2], 0, &held)) return NULL;
    header h = header_of(scheme, held.spans[0].size);
    size_t size = fragment_size(layout_of(&h));
    if (!outputs_fit(held.spans, 1, held.count, size)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    sp_encode(scheme, plan, held.spans, 1, false);
    PyEval_RestoreThread(thread);
    return PyLong_FromSize_t(size);
}

/* decode_into(scheme, plan_for, identity, [*fragments, output]) -> the object's length, or None if
 * sp_select or sp_decode failed. `plan_for(indices)` gives the decoding plan. */
static PyObject *decode_into(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    const sp_scheme *scheme = address_of(args[0]);
    PyObject *plan_for = args[1], *list = args[3];
    uint64_t identity = PyLong_AsUnsignedLongLong(args[2]);
    Py_ssize_t inputs = PyList_Size(list) - 1;
    held_list held RELEASED_ON_RETURN;
    if (!hold_list(list, inputs, &held)) return NULL;
    span *chosen = memcpy(held.spans + held.count, held.spans, inputs * sizeof(span));
    char indices[MAX_SHARDS];
    header h;
    int64_t length = sp_select(scheme, chosen, inputs, identity, indices, &h);
    if (length < 0) return Py_NewRef(Py_None);
    if (!outputs_fit(held.spans, inputs, held.count, length)) return NULL;
    PyObject *sources = PyBytes_FromStringAndSize(indices, scheme->k);
    PyObject *plan = sources ? PyObject_CallFunctionObjArgs(plan_for, sources, NULL) : NULL;
    Py_XDECREF(sources);
    if (!plan) return NULL;
    const sp_plan *tables = address_of(plan);
    PyThreadState *thread = PyEval_SaveThread();
    bool valid = sp_decode(tables, chosen, &h, held.spans[inputs].at, false);
    PyEval_RestoreThread(thread);
    Py_DECREF(plan);
    return valid ? PyLong_FromLongLong(length) : Py_NewRef(Py_None);
}

/* combine_into(plan_for, wanted, sub_blocks, [*shards, *outputs]) computes an output for each index
 * in the tuple `wanted`. Lost shards are None. `plan_for(present, wanted)` gives the plan. */
static PyObject *combine_into(PyObject *module, PyObject *const *args, Py_ssize_t nargs) {
    PyObject *plan_for = args[0], *wanted = args[1], *list = args[3];
    Py_ssize_t given = 0, outputs = PyTuple_Size(wanted);
    int sub_blocks = PyLong_AsLong(args[2]), width = PyList_Size(list) - outputs;
    held_list held RELEASED_ON_RETURN;
    if (!hold_list(list, width, &held)) return NULL;
    char present[MAX_SHARDS];
    for (int i = 0; i < width; i++) {
        if (PyList_GetItem(list, i) == Py_None) continue;
        held.spans[given] = held.spans[i];
        present[given++] = i;
    }
    memmove(held.spans + given, held.spans + width, outputs * sizeof(span));
    PyObject *plan = PyObject_CallFunction(plan_for, "y#O", present, given, wanted);
    bool fit = plan && shards_fit(held.spans, given, sub_blocks) &&
               outputs_fit(held.spans, given, given + outputs, held.spans[0].size);
    if (fit) {
        const sp_plan *tables = address_of(plan);
        memmove(held.spans + tables->k / sub_blocks, held.spans + given, outputs * sizeof(span));
        PyThreadState *thread = PyEval_SaveThread();
        sp_combine(tables, held.spans, sub_blocks);
        PyEval_RestoreThread(thread);
    }
    Py_XDECREF(plan);
    return fit ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef into_functions[] = {
    {"combine_into", (PyCFunction)(void *)combine_into, METH_FASTCALL},
    {"encode_into", (PyCFunction)(void *)encode_into, METH_FASTCALL},
    {"decode_into", (PyCFunction)(void *)decode_into, METH_FASTCALL},
    {NULL},
};
