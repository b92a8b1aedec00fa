// Loops that go through one line of elements in order: searching, sorting, running sums and scattered sums.
#pragma once
#include "fold.h"

namespace {

// The position of the first NaN or, without one, of the first extreme.
template <class T>
int64_t find_extreme(const char* source, int64_t n, bool largest) {
    const T* x = (const T*)source;
    auto term = [&](int64_t i) { return x[i]; };
    T best = largest ? fold_terms<Maximum>(n, term) : fold_terms<Minimum>(n, term);
    int64_t i = 0;
    while (i < n - 1 && x[i] != best && x[i] == x[i]) i++;
    return i;
}

// A stable merge sort. The scratch holds 32 bytes an element.
template <class T>
void argsort(int64_t* order, const char* source, int64_t n, bool descending, char* scratch) {
    struct Item {
        T key;
        int64_t position;
    };
    Item* from = (Item*)scratch;
    Item* to = from + n;
    for (int64_t i = 0; i < n; i++) from[i] = {((const T*)source)[i], i};
    for (int64_t run = 1; run < n; run *= 2) {
        for (int64_t begin = 0; begin < n; begin += 2 * run) {
            const int64_t middle = math::at_most(begin + run, n), end = math::at_most(begin + 2 * run, n);
            int64_t left = begin, right = middle, next = begin;
            while (left < middle && right < end) {
                bool overtakes = descending ? before(from[left].key, from[right].key) : before(from[right].key, from[left].key);
                to[next++] = from[overtakes ? right : left];
                right += overtakes;
                left += !overtakes;
            }
            while (left < middle) to[next++] = from[left++];
            while (right < end) to[next++] = from[right++];
        }
        Item* merged = to;
        to = from;
        from = merged;
    }
    for (int64_t i = 0; i < n; i++) order[i] = from[i].position;
}

template <class T>
void cumsum(char* out, const char* source, int64_t n) {
    typename TotalOf<T>::type total = 0;
    for (int64_t i = 0; i < n; i++) ((T*)out)[i] = T(total += ((const T*)source)[i]);
}

template <class T>
void search(int64_t* out, const char* sorted, int64_t length, const char* values, int64_t n, bool right) {
    for (int64_t i = 0; i < n; i++) out[i] = insertion_point((const T*)sorted, length, ((const T*)values)[i], right);
}

// Adds n runs of `width` elements to the places that their indices name.
template <class T>
void scatter_add(char* out, int64_t out_step, const int64_t* index, int64_t index_step, const char* source,
                 int64_t source_step, int64_t n, int64_t width) {
    T* __restrict y = (T*)out;
    const T* __restrict x = (const T*)source;
    if (width == 1) {
        for (int64_t i = 0; i < n; i++) y[index[i * index_step] * out_step] += x[i * source_step];
        return;
    }
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j < width; j++) y[index[i * index_step] * out_step + j] += x[i * source_step + j];
}

}  // namespace
