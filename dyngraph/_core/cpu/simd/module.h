// The loops of one instruction set, apart from those of maps.h.
#pragma once
#include "extension.h"

#include "cast.h"
#include "cell.h"
#include "complex_tile.h"
#include "distance.h"
#include "draw.h"
#include "fourier.h"
#include "norm.h"
#include "order.h"
#include "pool.h"
#include "softmax.h"
#include "sort.h"
#include "sparse.h"
#include "tile.h"
#include "winograd.h"

namespace {

template <class T>
void install_products(Loops* loops) {
    loops->vector_lanes = VECTOR_BYTES / sizeof(T);
    loops->tile_rows = TILE_ROWS;
    loops->tile_columns = TILE_VECTORS * loops->vector_lanes;
    loops->tile = multiply_tiles<T>;
    if constexpr (std::is_floating_point_v<T>) loops->lanewise_tile = multiply_rows<T, LANEWISE>;
    if constexpr (std::is_floating_point_v<T>) loops->fourier = fourier<T>;
    loops->sweep = multiply_sweep<T>;
    loops->dots = multiply_dots<T>;
    loops->sparse_multiply = sparse_multiply<T>;
    loops->sampled_multiply = sampled_multiply<T>;
    loops->copy_matrix = copy_matrix<T>;
}

template <class T>
void install_numbers(Loops* loops) {
    install_products<T>(loops);
    install_folds<T, Sum, SumOfSquares, SumOfMagnitudes, Product, Maximum, Minimum>(loops);
    loops->extreme = find_extreme<T>;
    loops->argsort = argsort<T>;
    loops->scatter_add = scatter_add<T>;
    loops->scatter_lines = scatter_lines<T>;
}

template <class T>
void install_floats(Loops* loops) {
    install_numbers<T>(loops);
    loops->all_finite = all_finite<T>;
    loops->softmax = softmax_rows<T>;
    loops->softmax_gradient = softmax_gradient_row<T>;
    loops->softmax_columns = softmax_columns<T>;
    loops->attention_weights = attention_weights<T>;
    loops->attention_gradient = attention_gradient<T>;
    install_cells<T, Tanh, Relu, Gru, Lstm>(loops);
    loops->cross_entropy = cross_entropy_rows<T>;
    loops->cross_entropy_gradient = cross_entropy_gradient_rows<T>;
    loops->moments = moments<T>;
    loops->layer_norm = layer_norm_row<T>;
    loops->layer_norm_gradient = layer_norm_gradient_row<T>;
    loops->batch_norm = batch_norm_channel<T>;
    loops->batch_norm_gradient = batch_norm_gradient_channel<T>;
    loops->max_pool = max_pool<T>;
    loops->average_pool = average_pool<T>;
    loops->draw[0] = draw_uniform<T>;
    loops->draw[1] = draw_normal<T>;
    loops->draw[2] = draw_exponential<T>;
    loops->draw[3] = draw_truncated_normal<T>;
    loops->dropout = dropout<T>;
    loops->pair_panel = pair_panel<T>;
}

// For all else, operations take complex numbers apart.
template <class R>
void install_complex(Loops* loops) {
    using T = Complex<R>;
    loops->vector_lanes = VECTOR_BYTES / sizeof(T);
    loops->tile_rows = TILE_ROWS;
    loops->tile_columns = TILE_VECTORS * loops->vector_lanes;
    loops->tile = multiply_by_parts<R, multiply_tiles<R>>;
    loops->sweep = multiply_by_parts<R, multiply_sweep<R>>;
    loops->dots = multiply_complex_dots<R>;
    loops->all_finite = [](const char* x, int64_t n) { return all_finite<R>(x, 2 * n); };
    loops->copy_matrix = copy_elements<T>;
}

// `Bits` is any type of that size with loops for copies.
template <class T, class Bits, class Counting = void>
void install_small(Loops* loops) {
    loops->copy_matrix = copy_matrix<Bits>;
    if constexpr (std::is_integral_v<T>) install_folds<T, Counting, void, void, void, Maximum, Minimum>(loops);
}

void install(Loops* tables) {
#define DG_INSTALL(dtype, Element) install_casts<Element>(tables + dtype);
    DG_EACH_DTYPE(DG_INSTALL)
#undef DG_INSTALL
    install_small<unsigned char, unsigned char, Count>(tables + DG_BOOL);
    install_small<unsigned char, unsigned char>(tables + DG_UINT8);
    install_small<signed char, unsigned char>(tables + DG_INT8);
    install_small<short, short>(tables + DG_INT16);
    install_small<i32, float>(tables + DG_INT32);
    install_small<Half, short>(tables + DG_FLOAT16);
    install_small<BFloat, short>(tables + DG_BFLOAT16);
    install_complex<float>(tables + DG_COMPLEX64);
    install_complex<double>(tables + DG_COMPLEX128);
    Loops *float32 = tables + DG_FLOAT32, *float64 = tables + DG_FLOAT64, *int64 = tables + DG_INT64;
    install_floats<float>(float32);
    install_transforms(float32);
    install_floats<double>(float64);
    install_numbers<i64>(int64);
    int64->draw[4] = draw_integer;
}

}  // namespace
