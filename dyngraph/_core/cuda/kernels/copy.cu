// Strided copies with a cast, fills, and counting.
#include "packs.h"

DG_KERNEL copy(const DG_CONSTANT DeviceStream out, const DG_CONSTANT DeviceStream source, i64 count, i64 packs) {
    DG_EACH(pack, packs) store_pack<false>(out, pack * PACK, load_pack<false>(source, pack * PACK));
    DG_EACH(rest, count - packs * PACK) store(out, packs * PACK + rest, load(source, packs * PACK + rest));
}

DG_KERNEL count_up(const DG_CONSTANT DeviceStream out, i64 count, i64 first, T start, T step) {
    DG_EACH(i, count) store(out, i, start + T(first + i) * step);
}

// A batch of transpositions through shared memory, so that both the reads and the writes of a warp are adjacent.
// The source's rows and the result's columns lie one element apart. A block has 256 threads.
DG_KERNEL transpose(const DG_CONSTANT DeviceStream out, const DG_CONSTANT DeviceStream source, i64 matrices, i64 rows,
                    i64 columns, i64 out_row, i64 source_column) {
    __shared__ T tile[32][33];
    const i64 down = (rows + 31) / 32, across = (columns + 31) / 32;
    const int lane = threadIdx.x % 32;
    DG_EACH_BLOCK(piece, matrices * down * across) {
        const i64 matrix = piece / (down * across), row = piece / across % down * 32, column = piece % across * 32;
        const i64 from = offset_of(source, matrix), to = offset_of(out, matrix);
        for (int j = threadIdx.x / 32; j < 32; j += 8)
            if (row + lane < rows && column + j < columns)
                tile[j][lane] = load_at(source, from + (column + j) * source_column + row + lane);
        __syncthreads();
        for (int i = threadIdx.x / 32; i < 32; i += 8)
            if (row + i < rows && column + lane < columns)
                store_at(out, to + (row + i) * out_row + column + lane, tile[lane][i]);
        __syncthreads();
    }
}
