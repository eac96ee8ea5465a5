/* Decode or rebuild from the fragments that sp_select chose. Each block is verified as it is used,
 * against the header that sp_select copied, and a call returns false at the first bad one. */
#include "fragment.h"

static void locate_sources(const span *fragments, layout l, int count, size_t block, bool verified,
                           shard_block *blocks) {
    for (int i = 0; i < count; i++) {
        bool may_change = !fragments[i / l.sub_blocks].immutable;
        blocks[i] = (shard_block){block_at(fragments, l, i, block), .may_change = may_change,
                                  .checks = verified && !may_change ? 0 : CRC32C};
    }
}

static bool checksums_match(const sp_plan *plan, const shard_block *blocks, const header *h,
                            layout l, size_t block) {
    for (int i = 0; i < plan->k; i++)
        if (blocks[i].checks &&
            load32(blocks[i].at + block_size(l, block)) !=
                (blocks[i].crc32c ^ block_salt(h, l, plan->source_index[i], block)))
            return false;
    return true;
}

/* If the caller has `verified` the fragments, only the mutable ones are checked again. */
bool sp_decode(const sp_plan *plan, sp_spans table, const void *stripe, void *object,
               bool verified) {
    const span *fragments = table;
    shard_block blocks[plan->k + plan->outputs];
    header h = header_at(stripe);
    layout l = layout_of(&h);
    for (size_t block = 0; block < l.blocks; block++) {
        size_t size = block_size(l, block);
        locate_sources(fragments, l, plan->k, block, verified, blocks);
        decode_blocks(plan, blocks, (span){object, h.length}, block * SP_BLOCK_SIZE, size);
        if (!checksums_match(plan, blocks, &h, l, block)) {
            memset(object, 0, h.length); /* It may be the caller's buffer: leave no bad bytes. */
            return false;
        }
    }
    return true;
}

void sp_decode_many(const sp_plan **plans, sp_spans table, const size_t *counts, size_t stripes,
                    const void *headers, sp_spans outputs, void *failed) {
    span *fragments = table, *objects = outputs;
    for (size_t i = 0; i < stripes; fragments += counts[i++]) {
        const void *stripe = (const uint8_t *)headers + i * sizeof(header);
        ((bool *)failed)[i] =
            !plans[i] || !sp_decode(plans[i], fragments, stripe, objects[i].at, false);
    }
}

bool sp_rebuild(const sp_plan *plan, sp_spans table, const void *stripe, sp_spans outputs) {
    const span *fragments = table, *rebuilt = outputs;
    shard_block blocks[plan->k + plan->outputs], *computed = blocks + plan->k;
    header h = header_at(stripe);
    layout l = layout_of(&h);
    for (size_t block = 0; block < l.blocks; block++) {
        size_t size = block_size(l, block);
        locate_sources(fragments, l, plan->k, block, false, blocks);
        for (int i = 0; i < plan->outputs; i++)
            computed[i] = (shard_block){block_at(rebuilt, l, i, block), .checks = CRC32C};
        process_blocks(plan, blocks, size, h.length);
        if (!checksums_match(plan, blocks, &h, l, block)) return false;
        for (int i = 0; i < plan->outputs; i++)
            store32(computed[i].at + size,
                    computed[i].crc32c ^ block_salt(&h, l, plan->output_index[i], block));
    }
    for (int i = 0; i < plan->outputs; i += l.sub_blocks)
        write_header(rebuilt[i / l.sub_blocks], h, plan->output_index[i] / l.sub_blocks);
    return true;
}
