/* Objects into fragments: copy, parity and checksums, one block of every shard at a time. */
#include "fragment.h"

/* A CRC is linear but for a constant, so that of P, the XOR of the data, follows from theirs. */
static uint32_t crc32c_of_p(const lane *data, int k) {
    uint32_t crc = k % 2 ? 0 : crc32c_of_zero_block;
    for (int i = 0; i < k; i++) crc ^= data[i].crc32c;
    return crc;
}

/* Write the payloads with unsalted checksums, and return the digest of the data. */
static uint64_t fill(const sp_plan *plan, span object, const span *fragments) {
    int k = plan->k, width = k + plan->outputs;
    lane lanes[width];
    size_t shard = shard_size(object.size, k);
    uint64_t digest = 0;
    for (size_t block = 0; block < block_count(shard); block++) {
        size_t size = block_size(shard, block);
        for (int i = 0; i < width; i++)
            lanes[i] = (lane){block_at(fragments[i], block), .checks = CRC32C};
        for (int i = 0; i < k; i++) {
            lane *data = &lanes[i];
            size_t start = i * shard + block * SP_BLOCK_SIZE;
            size_t real = inside(object.size, start, size);
            read_from_object(data, object, start, size, data->at);
            if (real == size)
                data->checks |= CRC32;
            else /* The second CRC leaves the padding out. */
                data->crc32 = isal.crc32_gzip_refl(0, data->at, real);
        }
        if (plan->method != SP_MULTIPLY && size == SP_BLOCK_SIZE) lanes[k].checks = 0;
        run_pass(plan, lanes, size, object.size);
        if (!lanes[k].checks) lanes[k].crc32c = crc32c_of_p(lanes, k);
        for (int i = 0; i < width; i++)
            store32(block_at(fragments[i], block) + size, lanes[i].crc32c);
        /* The two polynomials share no factor, so together they act as one 64-bit CRC. */
        for (int i = 0; i < k; i++)
            digest = mix(digest ^ ((uint64_t)lanes[i].crc32 << 32 | lanes[i].crc32c));
    }
    return digest;
}

/* Give filled fragments their identity: write the headers and salt the checksums. */
static uint64_t seal(header h, const span *fragments, uint64_t digest) {
    sp_scheme s = h.scheme;
    uint64_t shape = s.matrix | s.k << 8 | s.m << 16 | h.last << 24;
    uint64_t identity = mix(mix(mix(mix(digest ^ shape) ^ h.length) ^ h.number) ^ h.previous);
    size_t shard = shard_size(h.length, s.k);
    memcpy(h.magic, MAGIC, sizeof h.magic);
    h.version = VERSION;
    h.identity = identity ? identity : 1;
    for (int i = 0; i < s.k + s.m; i++) {
        write_header(fragments[i], h, i);
        for (size_t block = 0; block < block_count(shard); block++) {
            uint8_t *checksum = block_at(fragments[i], block) + block_size(shard, block);
            store32(checksum, load32(checksum) ^ salt(&h, i, block));
        }
    }
    return h.identity;
}

/* The two halves are apart for streams, whose stripes can be filled at once but are sealed in
 * order. */
uint64_t sp_fill(const sp_plan *plan, sp_spans object_then_fragments) {
    const span *spans = object_then_fragments;
    return fill(plan, spans[0], spans + 1);
}

uint64_t sp_seal(const sp_scheme *scheme, sp_spans fragments, uint64_t length, uint64_t digest,
                 uint64_t number, uint64_t previous, bool last) {
    header h = {
        .scheme = *scheme, .length = length, .number = number, .previous = previous, .last = last};
    return seal(h, fragments, digest);
}

void sp_encode(const sp_scheme *scheme, const sp_plan *plan, sp_spans objects_then_fragments,
               size_t count) {
    const span *objects = objects_then_fragments, *fragments = objects + count;
    for (size_t i = 0; i < count; i++, fragments += scheme->k + scheme->m) {
        header h = {.scheme = *scheme, .length = objects[i].size, .last = true};
        seal(h, fragments, fill(plan, objects[i], fragments));
    }
}
