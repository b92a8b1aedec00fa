// Max and average pooling: a thread for each element that is written.
#include "spans.h"

namespace {

// A size of 0 stands for adaptive windows.
DG_INLINE Span span_of(const Windows& g, int axis, i64 index, bool count_padding) {
    if (g.size[axis] == 0) return adaptive_span(index, g.input[axis], g.output[axis]);
    return sliding_span(index, g.input[axis], g.size[axis], g.stride[axis], g.padding[axis], g.dilation[axis],
                        count_padding);
}

struct Window {
    Span spans[3];
    i64 plane;  // the offset of its input plane

    DG_INLINE Window(const Windows& g, i64 index, bool count_padding) {
#pragma unroll
        for (int axis = 2; axis >= 0; axis--)
            spans[axis] = span_of(g, axis, split(index, g.output[axis]), count_padding);
        plane = index * g.input[0] * g.input[1] * g.input[2];
    }

    template <class Visit>
    DG_INLINE void for_each_tap(const Windows& g, Visit visit) const {
        for (i64 d = spans[0].begin; d < spans[0].end; d += g.dilation[0])
            for (i64 h = spans[1].begin; h < spans[1].end; h += g.dilation[1])
                for (i64 w = spans[2].begin; w < spans[2].end; w += g.dilation[2])
                    visit((d * g.input[1] + h) * g.input[2] + w);
    }
};

// The windows along an axis that cover an input element. None is dilated.
DG_INLINE Span covering(const Windows& g, int axis, i64 index) {
    if (g.size[axis] == 0) return adaptive_span(index, g.output[axis], g.input[axis]);
    i64 last = index + g.padding[axis], first = math::at_least<i64>(last - g.size[axis] + g.stride[axis], 0);
    split(first, g.stride[axis]);
    split(last, g.stride[axis]);
    return {first, math::at_most(last + 1, g.output[axis]), 0};
}

// Calls `visit(index of the window, its three coordinates)` for each window that covers an input element.
template <class Visit>
DG_INLINE void for_each_window(const Windows& g, i64 element, Visit visit) {
    Span windows[3];
#pragma unroll
    for (int axis = 2; axis >= 0; axis--) windows[axis] = covering(g, axis, split(element, g.input[axis]));
    for (i64 d = windows[0].begin; d < windows[0].end; d++)
        for (i64 h = windows[1].begin; h < windows[1].end; h++)
            for (i64 w = windows[2].begin; w < windows[2].end; w++)
                visit(((element * g.output[0] + d) * g.output[1] + h) * g.output[2] + w, d, h, w);
}

}  // namespace

DG_KERNEL max_pool(E* out, i64* positions, const E* x, const DG_CONSTANT Windows g, i64 count) {
    DG_EACH(i, count) {
        const Window window(g, i, false);
        T best = -math::INF;
        i64 where = (window.spans[0].begin * g.input[1] + window.spans[1].begin) * g.input[2] + window.spans[2].begin;
        window.for_each_tap(g, [&](i64 tap) {
            T value = widen(x[window.plane + tap]);
            if (value > best || value != value) {
                best = value;
                where = tap;
            }
        });
        assign(out[i], best);
        positions[i] = where;
    }
}

DG_KERNEL max_unpool(E* out, const E* pooled, const i64* positions, const DG_CONSTANT Windows g, i64 count) {
    DG_EACH(i, count) {
        i64 plane = i;
        const i64 own = split(plane, g.input[0] * g.input[1] * g.input[2]);
        double total = 0;
        for_each_window(g, i, [&](i64 window, i64, i64, i64) {
            if (positions[window] == own) total += widen(pooled[window]);
        });
        assign(out[i], T(total));
    }
}

DG_KERNEL average_pool(E* out, const E* x, const DG_CONSTANT Windows g, i64 count, i64 count_padding, double divisor) {
    DG_EACH(i, count) {
        const Window window(g, i, count_padding);
        double total = 0;
        window.for_each_tap(g, [&](i64 tap) { total += widen(x[window.plane + tap]); });
        const i64 counted = window.spans[0].counted * window.spans[1].counted * window.spans[2].counted;
        assign(out[i], T(total / (divisor ? divisor : counted)));
    }
}

DG_KERNEL average_unpool(E* out, const E* pooled, const DG_CONSTANT Windows g, i64 count, i64 count_padding,
                         double divisor) {
    DG_EACH(i, count) {
        T total = 0;
        for_each_window(g, i, [&](i64 window, i64 d, i64 h, i64 w) {
            const i64 counted = span_of(g, 0, d, count_padding).counted * span_of(g, 1, h, count_padding).counted *
                                span_of(g, 2, w, count_padding).counted;
            total += widen(pooled[window]) / T(divisor ? divisor : counted);
        });
        assign(out[i], total);
    }
}
