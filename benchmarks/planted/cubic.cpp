// A cubic of each element: done well, with a scalar loop, and on one thread.
#include <Python.h>

static void vector_row(const float* x, float* y, long width) {
  for (long i = 0; i < width; ++i) y[i] = (0.5f * x[i] * x[i] + x[i]) * x[i] + 1;
}

__attribute__((noipa)) static float cubic(float x) { return (0.5f * x * x + x) * x + 1; }

static void scalar_row(const float* x, float* y, long width) {
  for (long i = 0; i < width; ++i) y[i] = cubic(x[i]);
}

template <void row(const float*, float*, long), bool parallel>
static PyObject* each_row(PyObject*, PyObject* arguments) {
  long x, y, rows, width;
  if (!PyArg_ParseTuple(arguments, "llll", &x, &y, &rows, &width)) return nullptr;
#pragma omp parallel for if (parallel)
  for (long r = 0; r < rows; ++r) {
    row((float*)x + r * width, (float*)y + r * width, width);
  }
  Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"good", each_row<vector_row, true>, METH_VARARGS},
    {"scalar", each_row<scalar_row, true>, METH_VARARGS},
    {"serial", each_row<vector_row, false>, METH_VARARGS},
    {},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "cubic", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_cubic() { return PyModule_Create(&definition); }
