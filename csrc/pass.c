/* Copy, checksum and combine one block of every shard, in the order that suits the caches. */
#include "core.h"

#define PIECE 2048              /* The mixed CRC kernels take multiples of this. */
#define CACHED_OBJECT (8 << 20) /* A larger object is taken to come from memory. */
#define WIDE 12                 /* This many blocks are far more than the first cache holds. */

/* Copy a piece, then checksum it: the stores drain while the CRC runs. */
static inline void visit(lane *shard, size_t start, size_t size, bool cached) {
    const struct isal *crcs = cached || shard->copy ? &isal_in_cache : &isal;
    uint8_t *trusted = shard->may_change ? shard->copy : shard->at;
    size_t step = shard->copy && shard->checks ? PIECE : size;
    for (size_t at = start; at < start + size; at += step) {
        size_t piece = smaller(step, start + size - at);
        if (shard->copy) memcpy(shard->copy + at, shard->at + at, piece);
        if (shard->checks & CRC32C)
            shard->crc32c = ~crcs->crc32_iscsi(trusted + at, (int)piece, ~shard->crc32c);
        if (shard->checks & CRC32)
            shard->crc32 = crcs->crc32_gzip_refl(shard->crc32, trusted + at, piece);
    }
}

/* Multiplying is slow enough to hide the wait for memory, so as a rule it comes before the copies
 * and checksums of its sources. But cached shards of a round size would push each other out. */
static bool combines_first(const sp_plan *plan, const lane *lanes, size_t length) {
    if (lanes[0].may_change) return false; /* If any lane may, the first may. */
    if (!multiplied_rows(plan)) return false;
    return plan->method == SP_RAID6 || length > CACHED_OBJECT || length % (plan->k * 4096);
}

void run_pass(const sp_plan *plan, lane *lanes, size_t size, size_t length) {
    int k = plan->k, width = k + plan->outputs;
    int visited_first = combines_first(plan, lanes, length) ? 0 : k;
    /* Short tiles stay in the first cache, but memory delivers long runs faster. */
    bool tiled = width >= WIDE && length <= CACHED_OBJECT && multiplied_rows(plan) &&
                 plan->method != SP_RAID6;
    size_t tile = tiled ? PIECE : size;
    uint8_t *tiles[width];
    for (size_t at = 0; at < size; at += tile) {
        size_t run = smaller(tile, size - at);
        for (int i = 0; i < visited_first; i++) visit(&lanes[i], at, run, false);
        for (int i = 0; i < width; i++)
            tiles[i] = (lanes[i].may_change ? lanes[i].copy : lanes[i].at) + at;
        combine(plan, tiles, run);
        for (int i = visited_first; i < width; i++) visit(&lanes[i], at, run, true);
    }
}

void read_from_object(lane *shard, span object, size_t start, size_t size, uint8_t *payload) {
    size_t real = inside(object.size, start, size);
    bool whole = real == size;
    shard->at = whole ? object.at + start : payload;
    shard->copy = whole ? payload : NULL;
    shard->may_change = whole && !object.immutable;
    if (whole) return;
    if (real) memcpy(payload, object.at + start, real);
    memset(payload + real, 0, size - real);
}

void assemble(const sp_plan *plan, lane *lanes, span object, size_t offset, size_t size) {
    /* For blocks that run past the object's end: one real block, and under k bytes of padding. */
    uint8_t overhang[SP_BLOCK_SIZE + MAX_SHARDS], *spare = overhang;
    int k = plan->k;
    size_t shard = shard_size(object.size, k);
    for (int i = 0; i < k && plan->source_index[i] < k; i++) {
        size_t start = plan->source_index[i] * shard + offset;
        size_t real = inside(object.size, start, size);
        lanes[i].copy = real == size ? object.at + start : NULL;
        if (real && real < size) memcpy(object.at + start, lanes[i].at, real);
    }
    for (int i = 0; i < plan->outputs; i++) {
        size_t start = plan->output_index[i] * shard + offset;
        if (inside(object.size, start, size) == size)
            lanes[k + i] = (lane){object.at + start};
        else
            lanes[k + i] = (lane){spare}, spare += size;
    }
    run_pass(plan, lanes, size, object.size);
    for (int i = 0; i < plan->outputs; i++) {
        size_t start = plan->output_index[i] * shard + offset;
        size_t real = inside(object.size, start, size);
        if (real && real < size) memcpy(object.at + start, lanes[k + i].at, real);
    }
}
