// A freelist for a collected type whose instances end in long arrays. Cython's own would clear all of each instance.
#pragma once
#include <Python.h>

#include <cstddef>
#include <cstring>
#include <type_traits>

template <class Object, size_t CLEARED>
struct DgFreelist {
    // Long, since memory that goes back to the system after each step must be faulted in again.
    static constexpr int CAPACITY = 1 << 17;
    static inline PyObject* objects[CAPACITY];
    static inline int count = 0;

    static PyObject* allocate(PyTypeObject* type, Py_ssize_t items) {
        // A subclass in Cython inherits these functions.
        if (type->tp_basicsize != sizeof(Object)) return PyType_GenericAlloc(type, items);
        PyObject* object = count ? PyObject_Init(objects[--count], type) : PyObject_GC_New(PyObject, type);
        if (!object) return nullptr;
        // In pieces that are short enough for the compiler to write out.
#pragma GCC unroll 16
        for (size_t start = sizeof(PyObject); start < CLEARED; start += 16)
            std::memset((char*)object + start, 0, CLEARED - start < 16 ? CLEARED - start : 16);
        PyObject_GC_Track(object);
        return object;
    }

    static void release(void* object) {
        if (count < CAPACITY && Py_TYPE(object)->tp_basicsize == sizeof(Object)) objects[count++] = (PyObject*)object;
        else PyObject_GC_Del(object);
    }
};

// A function that gives the type of its argument a freelist. New instances are zero up to `field`, and not from there.
#define DG_USE_FREELIST(field)                                    \
    [](auto* instance) {                                          \
        using Object = std::remove_pointer_t<decltype(instance)>; \
        using List = DgFreelist<Object, offsetof(Object, field)>; \
        Py_TYPE(instance)->tp_alloc = List::allocate;             \
        Py_TYPE(instance)->tp_free = List::release;               \
    }
