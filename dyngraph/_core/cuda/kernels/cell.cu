// All of a recurrent step but its matrix product, with a thread for each hidden unit of each sequence.
// The step's `size` rows begin at row `first` of the arrays that hold all steps. Kinds follow backend.pxd.
#include "folds.h"
#include "functions.h"

namespace {

enum { TANH, RELU, GRU, LSTM };

struct Unit {
    const Cells& job;
    i64 row, column, state, at;  // the last two index the states, and the arrays of all steps

    DG_INLINE Unit(const Cells& job, i64 index, i64 first) : job(job), row(index), state(index) {
        column = split(row, job.width);
        at = first * job.width + index;
    }

    // Within the step's rows.
    DG_INLINE i64 gate(int number) const { return (row * job.gate_count + number) * job.width + column; }
    // Within all rows.
    DG_INLINE i64 stored_gate(int number) const { return (at - state) * job.gate_count + gate(number); }
};

DG_INLINE T get(const char* array, i64 index) { return widen(((const E*)array)[index]); }
DG_INLINE void put(char* array, i64 index, T value) { assign(((E*)array)[index], value); }

}  // namespace

// `products` are those of the hidden state with the weight.
DG_KERNEL cell_forward(const DG_CONSTANT Cells job, const T* products, i64 first, i64 size) {
    DG_EACH(i, size * job.width) {
        const Unit unit(job, i, first);
        auto input = [&](int number) { return get(job.gates, unit.stored_gate(number)); };
        auto sum = [&](int number) { return input(number) + products[unit.gate(number)]; };
        auto saved = [&](int number, T value) { return put(job.gates, unit.stored_gate(number), value), value; };
        const T previous = get(job.hidden, i);
        T hidden;
        if (job.kind == LSTM) {
            const T write = saved(0, math::sigmoid(sum(0))), keep = saved(1, math::sigmoid(sum(1)));
            const T fresh = saved(2, math::tanh(sum(2))), read = saved(3, math::sigmoid(sum(3)));
            const T memory = get(job.cell, i), cell = keep * memory + write * fresh;
            put(job.memory, unit.at, memory);
            put(job.cell, i, cell);
            hidden = read * math::tanh(cell);
        } else if (job.kind == GRU) {
            const T reset = saved(0, math::sigmoid(sum(0))), keep = saved(1, math::sigmoid(sum(1)));
            const T memory = products[unit.gate(2)] + (job.bias ? get(job.bias, unit.column) : T(0));
            const T fresh = saved(2, math::tanh(reset * memory + input(2)));
            put(job.memory, unit.at, memory);
            hidden = fresh + keep * (previous - fresh);
        } else {
            hidden = saved(0, job.kind == TANH ? math::tanh(sum(0)) : math::at_least(sum(0), T(0)));
        }
        put(job.previous, unit.at, previous);
        put(job.outputs, unit.at, hidden);
        put(job.hidden, i, hidden);
    }
}

// `sent` gets the gradient of this step's products. `returned` is that of the later step, `later_sent`, times the
// weight: it has `later` rows. `hidden` keeps the part of the gradient that bypasses the product.
DG_KERNEL cell_backward(const DG_CONSTANT Cells job, E* sent, const E* later_sent, const T* returned, i64 first,
                        i64 size, i64 later) {
    const i64 depth = job.gate_count * job.width;
    DG_EACH(i, math::at_least(size, later) * job.width) {
        const Unit unit(job, i, first);
        T g = unit.row < later ? returned[i] : T(0);
        if (g != g) {
            // As `mend` would, without its launch.
            g = 0;
            for (i64 k = 0; k < depth && g == g; k++)
                g += chained(widen(later_sent[unit.row * depth + k]), get(job.weight, k * job.width + unit.column));
        }
        g += get(job.hidden, i);
        if (unit.row >= size) {
            put(job.hidden, i, g);
            continue;
        }
        g += get(job.outputs, unit.at);
        auto gate = [&](int number) { return get(job.gates, unit.stored_gate(number)); };
        auto send = [&](int number, T gradient) {
            put(job.gates_gradient, unit.stored_gate(number), gradient);
            assign(sent[unit.gate(number)], gradient);
        };
        T bypass = 0;
        if (job.kind == LSTM) {
            const T write = gate(0), keep = gate(1), fresh = gate(2), read = gate(3), memory = get(job.memory, unit.at);
            const T shown = math::tanh(keep * memory + write * fresh);
            const T d_cell = get(job.cell, i) + chained(g, read * (1 - shown * shown));
            send(0, chained(d_cell, fresh * write * (1 - write)));
            send(1, chained(d_cell, memory * keep * (1 - keep)));
            send(2, chained(d_cell, write * (1 - fresh * fresh)));
            send(3, chained(g, shown * read * (1 - read)));
            put(job.cell, i, chained(d_cell, keep));
        } else if (job.kind == GRU) {
            const T reset = gate(0), keep = gate(1), fresh = gate(2);
            const T d_fresh = chained(chained(g, 1 - keep), 1 - fresh * fresh), d_memory = chained(d_fresh, reset);
            send(0, chained(d_fresh, get(job.memory, unit.at) * reset * (1 - reset)));
            send(1, chained(g, (get(job.previous, unit.at) - fresh) * keep * (1 - keep)));
            put(job.gates_gradient, unit.stored_gate(2), d_fresh);
            put(job.memory_gradient, unit.at, d_memory);
            assign(sent[unit.gate(2)], d_memory);
            bypass = chained(g, keep);
        } else {
            const T y = gate(0);
            send(0, job.kind == TANH ? chained(g, 1 - y * y) : y <= 0 ? T(0) : g);
        }
        put(job.hidden, i, bypass);
    }
}
