// The pointwise part of a recurrent step. The gates hold their products on the way in, and their values afterwards.
// Backward, `hidden` comes with the gradient from later steps and leaves with the part that bypasses the product.
#pragma once
#include <initializer_list>

#include "../../scalar/functions.h"
#include "table.h"
#include "vector.h"

namespace {

template <class T>
struct Cell {
    T *gates, *previous, *memory, *outputs, *hidden, *cell, *d_gates, *d_memory;
    int64_t width, columns;

    DG_INLINE Cell(const CellRow* row)
        : gates((T*)row->gates), previous((T*)row->previous), memory((T*)row->memory), outputs((T*)row->outputs),
          hidden((T*)row->hidden), cell((T*)row->cell), d_gates((T*)row->gates_gradient),
          d_memory((T*)row->memory_gradient), width(row->width), columns(row->columns) {}

    template <class Body>
    DG_INLINE void each(Body body) const {
        DG_INDEPENDENT
        for (int64_t j = 0; j < columns; j++) body(j);
    }
    DG_INLINE T& gate(int number, int64_t j) const { return gates[number * width + j]; }
    DG_INLINE T& d_gate(int number, int64_t j) const { return d_gates[number * width + j]; }
    DG_INLINE void squash(int number) const {
        each([&](int64_t j) DG_LAMBDA { gate(number, j) = math::sigmoid(gate(number, j)); });
    }
    DG_INLINE void emit(int64_t j, T value) const { outputs[j] = hidden[j] = value; }
};

template <class T>
struct Tanh {
    static DG_INLINE void forward(const Cell<T> c) {
        c.each([&](int64_t j) DG_LAMBDA { c.emit(j, c.gates[j] = math::tanh(c.gates[j])); });
    }
    static DG_INLINE void backward(const Cell<T> c) {
        c.each([&](int64_t j) DG_LAMBDA {
            c.d_gates[j] = (c.hidden[j] + c.outputs[j]) * (1 - c.gates[j] * c.gates[j]);
            c.hidden[j] = 0;
        });
    }
};

template <class T>
struct Relu {
    static DG_INLINE void forward(const Cell<T> c) {
        c.each([&](int64_t j) DG_LAMBDA { c.emit(j, c.gates[j] = math::at_least(c.gates[j], T(0))); });
    }
    static DG_INLINE void backward(const Cell<T> c) {
        c.each([&](int64_t j) DG_LAMBDA {
            c.d_gates[j] = choose(c.gates[j] <= 0, T(0), c.hidden[j] + c.outputs[j]);
            c.hidden[j] = 0;
        });
    }
};

template <class T>
struct Gru {
    static DG_INLINE void forward(const Cell<T> c) {
        c.squash(0);
        c.squash(1);
        c.each([&](int64_t j) DG_LAMBDA {
            const T fresh = c.gate(2, j) = math::tanh(c.gate(0, j) * c.memory[j] + c.gate(2, j));
            c.emit(j, fresh + c.gate(1, j) * (c.previous[j] - fresh));
        });
    }
    static DG_INLINE void backward(const Cell<T> c) {
        c.each([&](int64_t j) DG_LAMBDA {
            const T g = c.hidden[j] + c.outputs[j], reset = c.gate(0, j), keep = c.gate(1, j), fresh = c.gate(2, j);
            const T d_fresh = g * (1 - keep) * (1 - fresh * fresh);
            c.d_gate(0, j) = d_fresh * c.memory[j] * reset * (1 - reset);
            c.d_gate(1, j) = g * (c.previous[j] - fresh) * keep * (1 - keep);
            c.d_gate(2, j) = d_fresh;
            c.d_memory[j] = d_fresh * reset;
            c.hidden[j] = g * keep;
        });
    }
};

template <class T>
struct Lstm {
    static DG_INLINE void forward(const Cell<T> c) {
        for (int number : {0, 1, 3}) c.squash(number);
        c.each([&](int64_t j) DG_LAMBDA {
            c.memory[j] = c.cell[j];
            c.gate(2, j) = math::tanh(c.gate(2, j));
            c.cell[j] = c.gate(1, j) * c.memory[j] + c.gate(0, j) * c.gate(2, j);
        });
        c.each([&](int64_t j) DG_LAMBDA { c.emit(j, c.gate(3, j) * math::tanh(c.cell[j])); });
    }
    static DG_INLINE void backward(const Cell<T> c) {
        c.each([&](int64_t j) DG_LAMBDA {
            const T write = c.gate(0, j), keep = c.gate(1, j), fresh = c.gate(2, j), read = c.gate(3, j);
            const T g = c.hidden[j] + c.outputs[j], shown = math::tanh(keep * c.memory[j] + write * fresh);
            const T d_cell = c.cell[j] + g * read * (1 - shown * shown);
            c.d_gate(0, j) = d_cell * fresh * write * (1 - write);
            c.d_gate(1, j) = d_cell * c.memory[j] * keep * (1 - keep);
            c.d_gate(2, j) = d_cell * write * (1 - fresh * fresh);
            c.d_gate(3, j) = g * shown * read * (1 - read);
            c.cell[j] = d_cell * keep;
            c.hidden[j] = 0;
        });
    }
};

// In the order of `CellKind` in backend.pxd.
template <class T, template <class> class... Kinds>
void install_cells(Loops* loops) {
    int kind = 0;
    ((loops->cell_forward[kind] = [](const CellRow* row) { Kinds<T>::forward(row); },
      loops->cell_backward[kind++] = [](const CellRow* row) { Kinds<T>::backward(row); }), ...);
}

}  // namespace
