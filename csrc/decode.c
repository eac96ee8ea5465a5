/* Fragments that sp_survey chose into the object, or into other fragments. Each block is verified
 * as it is used, and a call returns false at the first bad one. */
#include "fragment.h"

static void gather(const span *fragments, int k, size_t block, bool verify, lane *lanes) {
    for (int i = 0; i < k; i++)
        lanes[i] = (lane){block_at(fragments[i], block), .checks = verify ? CRC32C : 0};
}

static bool were_sound(const sp_plan *plan, const lane *lanes, const header *h, size_t block,
                       size_t size) {
    for (int i = 0; i < plan->k; i++)
        if (load32(lanes[i].at + size) != (lanes[i].crc32c ^ salt(h, plan->source_index[i], block)))
            return false;
    return true;
}

bool sp_decode(const sp_plan *plan, sp_spans table, size_t length, void *object, bool verify) {
    const span *fragments = table;
    lane lanes[plan->k + plan->outputs];
    header h = header_of(fragments[0]);
    size_t shard = shard_size(length, plan->k);
    for (size_t block = 0; block < block_count(shard); block++) {
        size_t size = block_size(shard, block);
        gather(fragments, plan->k, block, verify, lanes);
        assemble(plan, lanes, (span){object, length}, block * SP_BLOCK_SIZE, size);
        if (verify && !were_sound(plan, lanes, &h, block, size)) {
            memset(object, 0, length); /* It may be the caller's buffer: leave no bad bytes. */
            return false;
        }
    }
    return true;
}

void sp_decode_many(const sp_plan **plans, sp_spans table, const size_t *counts, size_t stripes,
                    sp_spans outputs, void *failed) {
    span *fragments = table, *objects = outputs;
    for (size_t i = 0; i < stripes; fragments += counts[i++])
        ((bool *)failed)[i] =
            !plans[i] || !sp_decode(plans[i], fragments, objects[i].size, objects[i].at, true);
}

bool sp_rebuild(const sp_plan *plan, sp_spans table, size_t length, sp_spans outputs) {
    const span *fragments = table, *rebuilt = outputs;
    lane lanes[plan->k + plan->outputs], *fresh = lanes + plan->k;
    header h = header_of(fragments[0]);
    size_t shard = shard_size(length, plan->k);
    for (size_t block = 0; block < block_count(shard); block++) {
        size_t size = block_size(shard, block);
        gather(fragments, plan->k, block, true, lanes);
        gather(rebuilt, plan->outputs, block, true, fresh);
        run_pass(plan, lanes, size, length);
        if (!were_sound(plan, lanes, &h, block, size)) return false;
        for (int i = 0; i < plan->outputs; i++)
            store32(fresh[i].at + size, fresh[i].crc32c ^ salt(&h, plan->output_index[i], block));
    }
    for (int i = 0; i < plan->outputs; i++) write_header(rebuilt[i], h, plan->output_index[i]);
    return true;
}
