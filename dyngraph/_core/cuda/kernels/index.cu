// Gather, and the scattered write and sum. Tensors are (outer, length or count, inner); `index` has the shape of `picked`.
#include "folds.h"

namespace {

DG_INLINE i64 index_at(const DeviceStream& index, i64 position) {
    return ((const i64*)index.data)[offset_of(index, position)];
}

// A null source stands for zero.
DG_INLINE void move(char* out, const char* source, i64 width) {
    if (width == 4) *(i32*)out = source ? *(const i32*)source : 0;
    else if (width == 8) *(i64*)out = source ? *(const i64*)source : 0;
    else if (width == 16) *(Complex<double>*)out = source ? *(const Complex<double>*)source : Complex<double>(0);
    else if (width == 2) *(short*)out = source ? *(const short*)source : 0;
    else *out = source ? *source : 0;
}

}  // namespace

// `slabs`, `indexed` and `columns` are the table's dimensions before, in and after the indexed ones.
DG_KERNEL gather(char* picked, const DG_CONSTANT DeviceStream slabs, const DG_CONSTANT DeviceStream indexed,
                 const DG_CONSTANT DeviceStream columns, i64 width, i64 outer, i64 count, i64 inner,
                 const DG_CONSTANT DeviceStream index, i64 length, Fault* fault, i64 op) {
    DG_EACH(i, outer * count * inner) {
        const i64 chosen = index_at(index, i);
        const i64 row = offset_of(slabs, i / (count * inner)) + offset_of(columns, i % inner);
        const bool valid = check_index(fault, op, chosen, length);
        move(picked + i * width, valid ? slabs.data + (row + offset_of(indexed, chosen)) * width : nullptr, width);
    }
}

// The other way, with the keys and order of `add_sorted`. The last of equal keys writes.
DG_KERNEL put_sorted(const char* picked, const DG_CONSTANT DeviceStream slabs, const DG_CONSTANT DeviceStream indexed,
                     const DG_CONSTANT DeviceStream columns, i64 width, i64 outer, i64 count, i64 inner,
                     const i64* all_keys, const i64* all_orders, i64 key_step, i64 spread) {
    const i64 places = count * spread, shared = inner / spread;
    DG_EACH(i, outer * count * inner) {
        const i64 slab = i / (count * inner), place = i / shared % places, column = i % shared;
        const i64 *keys = all_keys + slab * key_step, *order = all_orders + slab * key_step;
        const i64 key = keys[order[place]];
        if (key < 0 || (place + 1 < places && keys[order[place + 1]] == key)) continue;
        const i64 row = offset_of(slabs, slab) + offset_of(columns, key % spread + column);
        const char* source = picked + ((slab * places + order[place]) * shared + column) * width;
        move(slabs.data + (row + offset_of(indexed, key / spread)) * width, source, width);
    }
}

// Where each picked element goes within its slab of the table; -1 for a bad index.
DG_KERNEL destinations(i64* keys, const DG_CONSTANT DeviceStream index, i64 elements, i64 length, i64 inner,
                       Fault* fault, i64 op) {
    DG_EACH(i, elements) {
        const i64 chosen = index_at(index, i);
        keys[i] = check_index(fault, op, chosen, length) ? chosen * inner + i % inner : -1;
    }
}

// `order` sorts the keys of each slab stably. The first of equal keys adds them all, so no atomics are needed, and the
// sum runs in the CPU's order. With a `key_step` of 0 all slabs share one set of keys.
DG_KERNEL add_sorted(T* table, const T* picked, const i64* all_keys, const i64* all_orders, i64 key_step, i64 outer,
                     i64 length, i64 count, i64 inner, i64 wide) {
    DG_EACH(i, outer * count * inner) {
        const i64 slab = i / (count * inner), column = i % inner;
        const i64 *keys = all_keys + slab * key_step, *order = all_orders + slab * key_step;
        i64 place = i / inner % count;
        const i64 key = keys[order[place]];
        if (key < 0 || (place > 0 && keys[order[place - 1]] == key)) continue;
        T* target = table + (slab * length + key) * inner + column;
        typename TotalOf<T>::type total = *target;
        for (; place < count && keys[order[place]] == key; place++) {
            const T term = picked[(slab * count + order[place]) * inner + column];
            total = wide ? total + term : T(total) + term;
        }
        *target = T(total);
    }
}

DG_KERNEL wrap_indices(i64* out, const i64* index, const i64* earlier, i64 count, i64 length, Fault* fault, i64 op) {
    DG_EACH(i, count) {
        const i64 wrapped = index[i] < 0 && index[i] >= -length ? index[i] + length : index[i];
        const i64 row = earlier ? earlier[i] : 0;
        out[i] = check_index(fault, op, wrapped, length) && row >= 0 ? row * length + wrapped : -1;
    }
}

DG_KERNEL require(const Bool* condition, Fault* fault, i64 op) { check_index(fault, op, !condition->value(), 1); }
