/* Loops over the columns of a tree. columns.pyi says what each does. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdint.h>

typedef struct {
    int64_t *rows;
    Py_ssize_t count;
    PyObject *array;
} Column;

/* No Python code runs while a column is in use, so its array cannot change size. */
static int as_column(PyObject *array, void *column)
{
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_FORMAT | PyBUF_ND) < 0)
        return 0;
    int fits = !strcmp(view.format, "q");
    *(Column *)column = (Column){view.buf, view.len / 8, array};
    PyBuffer_Release(&view);
    if (!fits)
        PyErr_SetString(PyExc_TypeError, "a column is an array of type q");
    return fits;
}

static int as_parents(PyObject *array, void *column)
{
    const Column *parents = column;
    if (!as_column(array, column))
        return 0;
    for (Py_ssize_t node = 0; node < parents->count; node++)
        if (parents->rows[node] < -1 || parents->rows[node] >= node) {
            PyErr_SetString(PyExc_ValueError, "a node comes before its parent");
            return 0;
        }
    return 1;
}

/* Each interpreter has an array type of its own, so this takes it from an argument. */
static PyObject *zeros(PyObject *like, Py_ssize_t count, Column *column)
{
    PyObject *one = PyObject_CallFunction((PyObject *)Py_TYPE(like), "s[i]", "q", 0);
    PyObject *array = one ? PySequence_Repeat(one, count) : NULL;
    Py_XDECREF(one);
    if (array && !as_column(array, column))
        Py_CLEAR(array);
    return array;
}

static PyObject *subtree_sums(PyObject *module, PyObject *args)
{
    Column parents, values, sums;
    if (!PyArg_ParseTuple(args, "O&O&", as_parents, &parents, as_column, &values))
        return NULL;
    if (parents.count != values.count)
        return PyErr_Format(PyExc_ValueError, "the columns differ in length");
    PyObject *result = zeros(values.array, values.count, &sums);
    if (result && values.count)
        memcpy(sums.rows, values.rows, values.count * 8);
    for (Py_ssize_t node = values.count; result && node--;) {
        int64_t parent = parents.rows[node], more = sums.rows[node];
        if (parent < 0)
            continue;
        if (more > 0 ? sums.rows[parent] > INT64_MAX - more : sums.rows[parent] < INT64_MIN - more) {
            Py_DECREF(result);
            return PyErr_Format(PyExc_OverflowError, "the times add up to more than 64 bits hold");
        }
        sums.rows[parent] += more;
    }
    return result;
}

static PyObject *preorder(PyObject *module, PyObject *array)
{
    Column parents, order, depths;
    if (!as_parents(array, &parents))
        return NULL;
    /* `free_row` holds a node's size, until the node has its row. The first is the roots' parent. */
    struct { int64_t free_row, depth; } *all = PyMem_Calloc(parents.count + 1, sizeof *all), *nodes;
    PyObject *rows = all ? zeros(array, parents.count, &order) : PyErr_NoMemory();
    PyObject *levels = rows ? zeros(array, parents.count, &depths) : NULL;
    if (levels) {
        nodes = all + 1;
        for (Py_ssize_t node = parents.count; node--;)
            nodes[parents.rows[node]].free_row += ++nodes[node].free_row;
        all->free_row = 0;
        all->depth = -1;
        for (Py_ssize_t node = 0; node < parents.count; node++) {
            int64_t parent = parents.rows[node], row = nodes[parent].free_row;
            nodes[parent].free_row += nodes[node].free_row;
            nodes[node].free_row = row + 1;
            order.rows[row] = node;
            depths.rows[row] = nodes[node].depth = nodes[parent].depth + 1;
        }
    }
    PyMem_Free(all);
    return Py_BuildValue("NN", rows, levels);
}

static PyObject *gathered(PyObject *module, PyObject *args)
{
    Column values, order, out;
    if (!PyArg_ParseTuple(args, "O&O&", as_column, &values, as_column, &order))
        return NULL;
    PyObject *result = zeros(order.array, order.count, &out);
    for (Py_ssize_t row = 0; result && row < order.count; row++) {
        if ((uint64_t)order.rows[row] >= (uint64_t)values.count) {
            Py_DECREF(result);
            return PyErr_Format(PyExc_IndexError, "a row is not in its column");
        }
        out.rows[row] = values.rows[order.rows[row]];
    }
    return result;
}

static PyObject *scatter(PyObject *module, PyObject *args)
{
    Column column, rows, values;
    if (!PyArg_ParseTuple(args, "O&O&O&", as_column, &column, as_column, &rows, as_column, &values))
        return NULL;
    for (Py_ssize_t i = 0; i < rows.count; i++) {
        if ((uint64_t)rows.rows[i] >= (uint64_t)column.count || i >= values.count)
            return PyErr_Format(PyExc_IndexError, "a row is not in its column");
        column.rows[rows.rows[i]] = values.rows[i];
    }
    Py_RETURN_NONE;
}

static PyObject *count_of(PyObject *module, PyObject *args)
{
    Column column;
    long long value;
    Py_ssize_t count = 0;
    if (!PyArg_ParseTuple(args, "O&L", as_column, &column, &value))
        return NULL;
    for (Py_ssize_t row = 0; row < column.count; row++)
        count += column.rows[row] == value;
    return PyLong_FromSsize_t(count);
}

static PyObject *mapped_once(PyObject *module, PyObject *args)
{
    PyObject *function, *sequence, *items;
    if (!PyArg_ParseTuple(args, "OO", &function, &sequence) || !(items = PySequence_Tuple(sequence)))
        return NULL;
    size_t count = PyTuple_GET_SIZE(items), size = 2;
    while (size < 2 * count)
        size *= 2;
    /* A hash table by address, of the row where an object first stands, counted from 1. */
    size_t *firsts = PyMem_Calloc(size, sizeof *firsts);
    PyObject *results = firsts ? PyList_New(0) : PyErr_NoMemory();
    for (size_t row = 0; results && row < count; row++) {
        PyObject *item = PyTuple_GET_ITEM(items, row), *result;
        size_t slot = (size_t)((uintptr_t)item * 0x9E3779B97F4A7C15u >> 32) & (size - 1);
        while (firsts[slot] && PyTuple_GET_ITEM(items, firsts[slot] - 1) != item)
            slot = (slot + 1) & (size - 1);
        if (firsts[slot])
            result = Py_XNewRef(PyList_GetItem(results, firsts[slot] - 1));
        else {
            firsts[slot] = row + 1;
            result = PyObject_CallOneArg(function, item);
        }
        if (!result || PyList_Append(results, result) < 0)
            Py_CLEAR(results);
        Py_XDECREF(result);
    }
    PyMem_Free(firsts);
    Py_DECREF(items);
    return results;
}

static PyMethodDef methods[] = {
    {"subtree_sums", subtree_sums, METH_VARARGS},
    {"preorder", preorder, METH_O},
    {"gathered", gathered, METH_VARARGS},
    {"scatter", scatter, METH_VARARGS},
    {"count_of", count_of, METH_VARARGS},
    {"mapped_once", mapped_once, METH_VARARGS},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "formats.model.columns", NULL, -1, methods};

PyMODINIT_FUNC PyInit_columns(void)
{
    return PyModule_Create(&definition);
}
