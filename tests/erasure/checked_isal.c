/* AddressSanitizer cannot see into ISA-L's assembly. This library stands in front of the real one
 * (REAL_ISAL) and checks each call's buffers, and pq_gen's rules on alignment, before passing it
 * on. */
#include <assert.h>
#include <dlfcn.h>
#include <sanitizer/asan_interface.h>
#include <stdint.h>

static void *library;

__attribute__((constructor)) static void load(void) { library = dlopen(REAL_ISAL, RTLD_NOW); }

#define REAL(name) ((__typeof__(&name))dlsym(library, #name))

static void check(void *at, int64_t size) {
    assert(size >= 0 && !__asan_region_is_poisoned(at, size));
}

static void check_all(void **buffers, int count, int size) {
    assert(count > 0);
    for (int i = 0; i < count; i++) check(buffers[i], size);
}

void ec_init_tables(int k, int rows, void *matrix, void *tables) {
    check(matrix, k * rows), check(tables, 32 * k * rows);
    REAL(ec_init_tables)(k, rows, matrix, tables);
}

void ec_encode_data(int size, int k, int rows, void *tables, void **sources, void **outputs) {
    check(tables, 32 * k * rows), check_all(sources, k, size), check_all(outputs, rows, size);
    REAL(ec_encode_data)(size, k, rows, tables, sources, outputs);
}

void ec_encode_data_update(int size, int k, int rows, int column, void *tables, void *source,
                           void **outputs) {
    check(tables, 32 * k * rows), check(source, size), check_all(outputs, rows, size);
    REAL(ec_encode_data_update)(size, k, rows, column, tables, source, outputs);
}

int pq_gen(int count, int size, void **buffers) {
    assert(count >= 4 && size % 32 == 0);
    for (int i = 0; i < count; i++) assert((uintptr_t)buffers[i] % 32 == 0);
    check_all(buffers, count, size);
    return REAL(pq_gen)(count, size, buffers);
}

int gf_invert_matrix(void *matrix, void *inverse, int order) {
    check(matrix, order * order), check(inverse, order * order);
    return REAL(gf_invert_matrix)(matrix, inverse, order);
}

uint32_t crc32_iscsi(void *data, int size, uint32_t state) {
    check(data, size);
    return REAL(crc32_iscsi)(data, size, state);
}

uint32_t crc32_gzip_refl(uint32_t crc, void *data, uint64_t size) {
    check(data, size);
    return REAL(crc32_gzip_refl)(crc, data, size);
}
