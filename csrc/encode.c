/* Encode objects: copy, compute parity and checksum, one block of every shard at a time. */
#include "fragment.h"

/* P is the XOR of the data blocks, so its CRC is the XOR of their CRCs and a constant. */
static uint32_t crc32c_of_p(const shard_block *data, int k) {
    uint32_t crc = k % 2 ? 0 : crc32c_of_zero_block;
    for (int i = 0; i < k; i++) crc ^= data[i].crc32c;
    return crc;
}

/* Where a sub-block is written, and how many of its blocks are borrowed instead. */
typedef struct {
    uint8_t *at;
    size_t borrowed;
} target;

static void locate_targets(const header *h, layout l, const span *fragments, bool borrow,
                           target *targets) {
    for (int index = 0, i = 0; index < h->k + h->m; index++) {
        uint8_t *at = fragments[index].at + sizeof *h;
        for (int s = 0; s < l.sub_blocks; s++, i++) {
            targets[i] = (target){at, borrow ? borrowed_blocks(l, h->length, i) : 0};
            at += owned_size(l, targets[i].borrowed);
        }
    }
}

/* NULL if the block is borrowed. */
static uint8_t *payload_at(target t, size_t block) {
    if (block < t.borrowed) return NULL;
    return t.at + (block - t.borrowed) * SP_BLOCK_SIZE + block * SP_CHECKSUM_SIZE;
}

static uint8_t *checksum_at(target t, size_t block, size_t size) {
    return block < t.borrowed ? t.at + block * SP_CHECKSUM_SIZE : payload_at(t, block) + size;
}

/* Write the payloads with unsalted checksums, and return the digest of the data. */
static uint64_t encode_payloads(const sp_plan *plan, span object, layout l, const target *targets) {
    int k = plan->k, width = k + plan->outputs;
    bool has_p = plan->method == SP_XOR_FIRST || plan->method == SP_RAID6;
    shard_block blocks[width];
    uint64_t digest = 0;
    for (size_t block = 0; block < l.blocks; block++) {
        size_t size = block_size(l, block);
        for (int i = 0; i < width; i++)
            blocks[i] = (shard_block){payload_at(targets[i], block), .checks = CRC32C};
        for (int i = 0; i < k; i++) {
            shard_block *data = &blocks[i];
            size_t start = i * l.size + block * SP_BLOCK_SIZE;
            size_t real = inside(object.size, start, size);
            read_from_object(data, object, start, size, data->at);
            if (real == size)
                data->checks |= CRC32;
            else /* The second CRC leaves the padding out. */
                data->crc32 = isal.crc32_gzip_refl(0, data->at, real);
        }
        if (has_p && size == SP_BLOCK_SIZE) blocks[k].checks = 0;
        process_blocks(plan, blocks, size, object.size);
        if (!blocks[k].checks) blocks[k].crc32c = crc32c_of_p(blocks, k);
        for (int i = 0; i < width; i++)
            store32(checksum_at(targets[i], block, size), blocks[i].crc32c);
        /* The two polynomials share no factor, so together they act as one 64-bit CRC. */
        for (int i = 0; i < k; i++)
            digest = mix(digest ^ ((uint64_t)blocks[i].crc32 << 32 | blocks[i].crc32c));
    }
    return digest;
}

/* Compute the stripe's identity, write the headers and salt the checksums. */
static uint64_t write_headers(header h, layout l, const span *fragments, const target *targets,
                              uint64_t digest) {
    uint64_t shape = h.matrix | h.k << 8 | h.m << 16 | h.last << 24 | (uint64_t)h.sub_blocks << 32 |
                     (uint64_t)h.generator << 40;
    uint64_t identity = mix(mix(mix(mix(digest ^ shape) ^ h.length) ^ h.number) ^ h.previous);
    h.identity = identity ? identity : 1;
    for (int i = 0; i < h.k + h.m; i++) write_header(fragments[i], h, i);
    for (int i = 0; i < (h.k + h.m) * l.sub_blocks; i++) {
        for (size_t block = 0; block < l.blocks; block++) {
            uint8_t *checksum = checksum_at(targets[i], block, block_size(l, block));
            store32(checksum, load32(checksum) ^ block_salt(&h, l, i, block));
        }
    }
    return h.identity;
}

/* Streams call the two steps separately: payloads on any thread, and headers in stripe order. */
uint64_t sp_encode_payloads(const sp_scheme *scheme, const sp_plan *plan,
                            sp_spans object_then_fragments, bool borrow) {
    const span *spans = object_then_fragments;
    header h = header_of(scheme, spans[0].size);
    layout l = layout_of(&h);
    target targets[MAX_SHARDS];
    locate_targets(&h, l, spans + 1, borrow, targets);
    return encode_payloads(plan, spans[0], l, targets);
}

uint64_t sp_write_headers(const sp_scheme *scheme, sp_spans fragments, uint64_t length,
                          uint64_t digest, uint64_t number, uint64_t previous, bool last,
                          bool borrow) {
    header h = header_of(scheme, length);
    layout l = layout_of(&h);
    target targets[MAX_SHARDS];
    h.number = number, h.previous = previous, h.last = last;
    locate_targets(&h, l, fragments, borrow, targets);
    return write_headers(h, l, fragments, targets, digest);
}

void sp_encode(const sp_scheme *scheme, const sp_plan *plan, sp_spans objects_then_fragments,
               size_t count, bool borrow) {
    const span *objects = objects_then_fragments, *fragments = objects + count;
    target targets[MAX_SHARDS];
    for (size_t i = 0; i < count; i++, fragments += scheme->k + scheme->m) {
        header h = header_of(scheme, objects[i].size);
        layout l = layout_of(&h);
        h.last = true;
        locate_targets(&h, l, fragments, borrow, targets);
        write_headers(h, l, fragments, targets, encode_payloads(plan, objects[i], l, targets));
    }
}
